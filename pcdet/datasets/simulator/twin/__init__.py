"""A twin of a KITTI folder: simulated scans around its real boxes.

`layouts` reads the real frames. `terrain` puts ground under their boxes, `vehicles` and `people` fill them with
`parts`, and `surroundings` adds `clutter`. `velodyne` scans all that by `casting` rays, and `writing` saves it.
"""
