"""A LiDAR simulator: `streets` lays out a scene, `shapes` builds its things, `lidar` scans them, `frames` saves it."""

DEFAULT_FRAMES = 320
DEFAULT_WAYMO_FRAMES = 40
MARKER = "SIMULATED.txt"
