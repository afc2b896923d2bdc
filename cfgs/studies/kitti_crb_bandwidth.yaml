# The bandwidth of CRB's density estimates: Figure 4 of its paper.
base: [kitti/pv_rcnn_crb]
study:
  seeds: [0, 1, 2]
  options: {label_entropy: floor}
  variants:
    crb_bandwidth_3: {active.strategy.bandwidth: 3}
    crb_bandwidth_5: {active.strategy.bandwidth: 5}
    crb_bandwidth_7: {active.strategy.bandwidth: 7}
    crb_bandwidth_9: {active.strategy.bandwidth: 9}
