"""A twin of a KITTI folder: simulated scans around its real boxes.

`layouts` reads the real frames. `terrain` puts ground under their boxes, `vehicles` and `people` fill them with
`parts`, and `surroundings` adds `clutter`. `velodyne` scans that `world` by `casting` rays. `writing` saves the
frames, in the `splits` of the real folder.
"""
