# CRB with a small SECOND-IoU on KITTI, for a CPU.
base:
  - kitti/second_iou_small
  - protocols/short
active:
  strategy:
    name: crb
    candidates: 100
    prototypes: 60
