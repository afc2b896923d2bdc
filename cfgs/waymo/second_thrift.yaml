# Thrift with SECOND-IoU on Waymo.
base:
  - waymo/second_iou
  - protocols/waymo
active:
  strategy:
    name: thrift
