# CRB with a tiny SECOND-IoU on simulated scans. It needs no download and no GPU.
base:
  - datasets/simulated
  - models/second_iou_tiny
  - recipes/efficient
data:
  range: [0, -16, -1.4, 38.4, 16, 1]
train:
  steps: 250
active:
  initial: 6
  per_round: 8
  rounds: 3
  strategy:
    name: crb
