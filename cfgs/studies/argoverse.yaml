# The papers' training beside ours, on one real drive of Argoverse 1: 157 sweeps all round, in the vehicle's frame.
# The folder holds points/ID.npy and labels/ID.txt.
base: [datasets/kitti, models/second_iou_tiny]
data:
  name: custom
  root: data/argoverse
  cloud_folder: points
  labelled_by_people: false
  classes: [Vehicle, Pedestrian]
  range: [-32, -16, 0, 32, 16, 2.4]  # As in the preset, it starts 0.3 m above the road.
  val_last: 42
  val_gap: 15  # A second and a half.
  min_points: 5
  iou_thresholds: {Vehicle: 0.7, Pedestrian: 0.5}
augment:
  mirror: [x, y]
  paste:
    counts: {Vehicle: 24, Pedestrian: 12}  # The frame's own included.
model:
  voxels: {max_train: 40000}
  anchors:  # The sizes that `init` guesses with no labels.
    Vehicle: {size: [4.2, 1.75, 1.6], bottom: -0.3, positive_iou: 0.6, negative_iou: 0.45}
    Pedestrian: {size: [0.8, 0.65, 1.73], bottom: -0.3}
train:
  steps: 1200
active:
  initial: 5  # A twentieth of the pool.
  per_round: 3
  rounds: 2
study:
  strategies: [random]
  seeds: [0, 1, 2]
  variants:
    random_efficient: {base: recipes/efficient}
    efficient: {base: recipes/efficient, active.strategy.name: thrift}
  all_labels: {}
