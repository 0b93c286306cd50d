"""Training of the networks, and their export to ONNX. Only this package imports PyTorch."""
