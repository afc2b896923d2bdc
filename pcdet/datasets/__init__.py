"""Scans and their labels, and the augmentation of both."""
