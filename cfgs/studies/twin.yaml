# Strategies compared on a laptop, on the simulated twin of KITTI. First make the twin:
#   pcdet simulate --layouts data/kitti --output data/twin
base: [datasets/kitti, models/second_iou_tiny]
data:
  root: data/twin
  train_frames: 1020
  val_frames: 500
train:
  steps: 2400  # The same in every round, so that a curve shows what the labels add.
active:
  initial: 20
  per_round: 15
  rounds: 3
study:
  strategies: [random, entropy, coreset, badge, crb, stone, thrift]
  seeds: [0, 1, 2]
  variants:
    random_efficient: {base: recipes/efficient}
    efficient:
      base: recipes/efficient
      train.self_training.stages: 1
      active.strategy.name: thrift
      active.unit: boxes
      active.initial: 4
      active.per_round: 48
      active.box_budget: 78  # Just under a quarter of CRB's boxes.
  all_labels: {}
