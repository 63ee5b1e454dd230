"""All that knows IREE: its tools, devices, flags, and how to compile, run and profile."""
