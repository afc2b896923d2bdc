"""A LiDAR simulator.

`streets` lays out a scene, `shapes` builds its things and `lidar` scans them. `frames` saves the result as KITTI's
files, and `segments` as Waymo's. `twin` is a finer simulator of its own, around real boxes.
"""

DEFAULT_FRAMES = 320
DEFAULT_WAYMO_FRAMES = 40
