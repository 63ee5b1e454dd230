"""`shark analyze`: FLOPs and bytes, and the dispatches that lose most time."""
