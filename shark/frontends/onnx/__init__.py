"""ONNX: goldens from ONNX Runtime, and MLIR through IREE's importer."""
