# PV-RCNN with all the labels of every fifth Waymo frame.
base:
  - datasets/waymo
  - models/pv_rcnn
model:
  keypoints:
    count: 4096
    sources: {stage1: null, stage2: null}
  proposals: {top: 4096, iou: 0.85, keep: 300}
  final_nms: {iou: 0.7}
train:
  epochs: 30
  batch_size: 2
  weight_decay: 0.001
