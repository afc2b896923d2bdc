"""Subset selection: arrays in, indices out."""
