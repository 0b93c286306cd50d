"""The network detectors' inference: inputs, proposals, the ONNX model, and masks. None of it needs PyTorch."""
