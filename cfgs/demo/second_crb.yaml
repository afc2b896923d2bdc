# CRB with a small SECOND-IoU on simulated scans. It needs no download and no GPU.
base:
  - datasets/simulated
  - models/second_iou_small
model:
  voxels: {size: [0.1, 0.1, 0.16]}
  sparse: {widths: [16, 16, 32, 32], out_width: 64}
augment:
  rotation: [-0.2, 0.2]  # A few hundred steps cannot learn every heading.
train:
  epochs: 20
  learning_rate: 0.005
active:
  initial: 6
  per_round: 8
  rounds: 3
  strategy:
    name: crb
