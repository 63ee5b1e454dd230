"""TFLite: goldens from the reference kernels, and TOSA for IREE."""
