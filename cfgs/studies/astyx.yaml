# The papers' training beside ours, on the 546 real frames of Astyx HiRes2019: a 16-beam sensor, labelled for a radar.
# The folder holds points/ID.npy and labels/ID.txt.
base: [datasets/kitti, models/second_iou_tiny]
data:
  name: custom
  root: data/astyx
  cloud_folder: points
  labelled_by_people: false
  classes: [Car]
  val_last: 182
  val_gap: 4
  min_points: 5  # Half of the boxes hold fewer.
model:
  anchors:
    Car: {size: [4.2, 1.75, 1.6], bottom: -1.5}  # The size that `init` guesses with no labels.
train:
  steps: 1200
active:
  initial: 18  # A twentieth of the pool.
  per_round: 9
  rounds: 2
study:
  strategies: [random]
  seeds: [0, 1, 2]
  variants:
    random_efficient: {base: recipes/efficient}
    efficient: {base: recipes/efficient, active.strategy.name: thrift}
  all_labels: {}
