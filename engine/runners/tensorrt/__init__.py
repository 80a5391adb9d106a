"""The TensorRT back end. Only `gpu` and `shapes` may be imported before CUDA is known to work."""
