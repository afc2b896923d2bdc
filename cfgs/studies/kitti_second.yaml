# SECOND on KITTI: STONE's table at "1%" of the boxes, and Table 4 of the CRB paper at "3%".
base:
  - kitti/second_iou
  - protocols/kitti
active:
  # The papers give no count for "3%", so this is three times their "1%". Six rounds of average frames fall short of it.
  box_budget: 3837
  rounds: 12
study:
  strategies: [random, coreset, llal, badge, bait, crb, kecor, stone]
  seeds: [0, 1, 2]
  options: {label_entropy: floor}
