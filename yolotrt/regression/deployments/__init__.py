"""What `verify` can check: a detector, a function, saved results, a server or an ONNX file."""
