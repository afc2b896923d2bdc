# CRB with a small PV-RCNN on KITTI, for a CPU.
base:
  - kitti/pv_rcnn_small
  - protocols/short
active:
  strategy:
    name: crb
    candidates: 100
    prototypes: 60
