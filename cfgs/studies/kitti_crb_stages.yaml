# CRB's stages, alone and together, at 1,000 boxes: Table 2 of its paper. With none of them, it is Random.
base: [kitti/pv_rcnn_crb]
active:
  box_budget: 1000
study:
  strategies: [random, crb]
  seeds: [0, 1, 2]
  options: {label_entropy: floor}
  variants:
    crb_stages_1: {active.strategy.stages: [1]}
    crb_stages_2: {active.strategy.stages: [2]}
    crb_stages_3: {active.strategy.stages: [3]}
    crb_stages_1_2: {active.strategy.stages: [1, 2]}
    crb_stages_1_3: {active.strategy.stages: [1, 3]}
