"""Sparse convolution: features are rows, and a wiring says which input rows feed each output row."""
