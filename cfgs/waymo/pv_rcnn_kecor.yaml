# KECOR with PV-RCNN on Waymo.
base:
  - waymo/pv_rcnn
  - protocols/waymo
active:
  strategy:
    name: kecor
    entropy_weight: 0.5
