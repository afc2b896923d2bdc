"""KITTI's official AP.

All in NumPy: loading even a cached kernel would take longer than scoring the whole validation split.
"""
