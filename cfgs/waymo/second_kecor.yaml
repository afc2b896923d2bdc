# KECOR with SECOND-IoU on Waymo.
base:
  - waymo/second_iou
  - protocols/waymo
active:
  strategy:
    name: kecor
    entropy_weight: 0.5
