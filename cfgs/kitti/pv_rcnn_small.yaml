# A small PV-RCNN on all of KITTI's training labels, for a CPU.
base:
  - datasets/kitti_near
  - models/pv_rcnn_small
augment:
  paste: {top_up: false}
