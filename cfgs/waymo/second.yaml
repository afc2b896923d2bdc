# SECOND with all the labels of every fifth Waymo frame.
base:
  - datasets/waymo
  - models/second
model:
  proposals: {iou: 0.7, keep: 500}
train:
  epochs: 30
  batch_size: 4
