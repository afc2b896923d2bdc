"""KITTI's files, for the data set, the metric and the simulator alike. Needs no config."""
