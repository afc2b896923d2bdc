# PV-RCNN on all of KITTI's training labels, for 80 epochs: the reference row of the papers' tables.
base: [kitti/pv_rcnn]
study:
  strategies: [all_labels]
