"""ONNX graphs: the precisions derived from a bundle, and the rules that TensorRT sets for them."""
