# The twin study's detector on a few hundred real KITTI scans, which hold enough of Cars only.
base: [datasets/kitti, models/second_iou_tiny]
data:
  classes: [Car]
train:
  epochs: 80
  max_steps: 400
active:
  initial: 8
  per_round: 8
  rounds: 2
study:
  strategies: [random, crb, stone, thrift]
  seeds: [0, 1, 2]
  variants:
    crb_stages_1_2: {active.strategy.name: crb, active.strategy.stages: [1, 2]}
