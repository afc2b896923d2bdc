"""Frozen values that the parts hand to each other: one frame's in NumPy, a batch's in torch."""
