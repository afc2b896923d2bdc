# SECOND-IoU on all of KITTI's training labels.
base:
  - datasets/kitti
  - models/second_iou
train:
  epochs: 80
  batch_size: 4
