# KITTI's object benchmark, with anchors of its classes' mean sizes.
data:
  name: kitti
  root: data/kitti
  classes: [Car, Pedestrian, Cyclist]
  range: [0, -40, -3, 70.4, 40, 1]
augment:
  paste:
    counts: {Car: 20, Pedestrian: 15, Cyclist: 15}
    top_up: true
model:
  anchors:
    Car: {size: [3.9, 1.6, 1.56], bottom: -1.78, positive_iou: 0.6, negative_iou: 0.45}
    Pedestrian: {size: [0.8, 0.6, 1.73], bottom: -0.6}
    Cyclist: {size: [1.76, 0.6, 1.73], bottom: -0.6}
