"""Fitting INT8: the range of each layer's input, and which layers are too sensitive to round."""
