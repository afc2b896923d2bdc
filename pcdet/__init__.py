"""Active learning for LiDAR 3D detection."""
