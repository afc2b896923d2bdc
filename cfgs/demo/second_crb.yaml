# CRB with a small SECOND-IoU on simulated scans. It needs no download and no GPU.
base:
  - datasets/simulated
  - models/second_iou_small
train:
  epochs: 10
active:
  initial: 8
  per_round: 8
  rounds: 3
  strategy:
    name: crb
    candidates: 40
    prototypes: 24
