"""Backbones, heads, and the detectors assembled from them."""
