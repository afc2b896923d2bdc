# The Waymo Open Dataset: every fifth training frame, with voxels and anchors to suit it.
data:
  name: waymo
  root: data/waymo
  classes: [Vehicle, Pedestrian, Cyclist]
  range: [-75.2, -75.2, -2, 75.2, 75.2, 4]
  point_columns: 5
  waymo: {train_interval: 5}
augment:
  paste:
    counts: {Vehicle: 15, Pedestrian: 10, Cyclist: 10}
    top_up: true
    on_ground: false
  mirror: [y, x]
model:
  voxels: {size: [0.1, 0.1, 0.15], max_train: 150000, max_test: 150000}
  anchors:
    Vehicle: {size: [4.7, 2.1, 1.7], bottom: 0, positive_iou: 0.55, negative_iou: 0.4}
    Pedestrian: {size: [0.91, 0.86, 1.73], bottom: 0}
    Cyclist: {size: [1.78, 0.84, 1.78], bottom: 0}
