"""Average precision in 3D and from above, for any classes and with no camera."""
