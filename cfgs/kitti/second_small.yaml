# A small SECOND on all of KITTI's training labels, for a CPU.
base:
  - datasets/kitti_near
  - models/second_small
