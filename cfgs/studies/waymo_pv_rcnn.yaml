# PV-RCNN on Waymo: Table 8 of the CRB paper, with KECOR, STONE and Random beside it.
base:
  - waymo/pv_rcnn
  - protocols/waymo
study:
  strategies: [random, crb, kecor, stone]
  seeds: [0, 1, 2]
  options: {label_entropy: floor}
  variants:
    kecor: {active.strategy.entropy_weight: 0.5}
    stone: {active.strategy.candidates: 2000}
  all_labels:
    data.waymo.train_interval: 5
    model.proposals.keep: 300
    train: {epochs: 30, batch_size: 2}
