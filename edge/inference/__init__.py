"""One runner contract, with ONNX Runtime and TensorRT behind it."""
