# Thrift with SECOND-IoU on KITTI.
base:
  - kitti/second_iou
  - protocols/kitti
active:
  strategy:
    name: thrift
