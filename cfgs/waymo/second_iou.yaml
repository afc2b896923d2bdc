# SECOND-IoU with all the labels of every fifth Waymo frame.
base:
  - datasets/waymo
  - models/second_iou
model:
  proposals: {top: 4096, iou: 0.85, keep: 300}
  final_nms: {iou: 0.7}
train:
  epochs: 30
  batch_size: 4
