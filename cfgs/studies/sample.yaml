# Strategies and training compared on a few hundred real KITTI scans, which hold enough of Cars only.
base: [datasets/kitti, models/second_iou_tiny]
data:
  classes: [Car]
train:
  steps: 1200
active:
  initial: 8
  per_round: 8
  rounds: 2
study:
  strategies: [random, crb, stone, thrift]
  seeds: [0, 1, 2, 3, 4]
  variants:
    crb_stages_1_2: {active.strategy.name: crb, active.strategy.stages: [1, 2]}
    random_efficient: {base: recipes/efficient}
    efficient: {base: recipes/efficient, active.strategy.name: thrift}
  all_labels: {}
