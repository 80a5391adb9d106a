"""The TensorRT back end. Only `gpu` may be imported before CUDA is known to work."""
