# Thrift with PV-RCNN on Waymo.
base:
  - waymo/pv_rcnn
  - protocols/waymo
active:
  strategy:
    name: thrift
