# PV-RCNN on all of KITTI's training labels.
base:
  - datasets/kitti
  - models/pv_rcnn
augment:
  paste:
    counts: {Car: 15, Pedestrian: 10, Cyclist: 10}
    top_up: false
train:
  epochs: 80
  batch_size: 2
