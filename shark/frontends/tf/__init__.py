"""TensorFlow: StableHLO for the static program, and ONNX for the dynamic one."""
