# Thrift with PV-RCNN on KITTI.
base:
  - kitti/pv_rcnn
  - protocols/kitti
active:
  strategy:
    name: thrift
