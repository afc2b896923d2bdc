# The frames that CRB's first two stages keep, after two rounds: Table 3 of its paper.
base: [kitti/pv_rcnn_crb]
active:
  rounds: 2
study:
  seeds: [0, 1, 2]
  options: {label_entropy: floor}
  variants:
    crb_500_400: {active.strategy: {candidates: 500, prototypes: 400}}
    crb_500_300: {active.strategy: {candidates: 500, prototypes: 300}}
    crb_400_300: {active.strategy: {candidates: 400, prototypes: 300}}
    crb_300_200: {active.strategy: {candidates: 300, prototypes: 200}}
