# PV-RCNN on KITTI: Table 1 of the CRB paper, with KECOR's and STONE's rows, and Random to compare with.
base:
  - kitti/pv_rcnn
  - protocols/kitti
study:
  strategies: [random, coreset, badge, llal, mc_reg, mc_mi, consensus, ltc, crb, kecor, stone]
  seeds: [0, 1, 2]
  options: {label_entropy: floor}
  all_labels: {train.epochs: 80, train.batch_size: 2}
