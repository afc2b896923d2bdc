# STONE without each re-weighting, without each stage, and with its paper's equation as the objective.
base: [kitti/pv_rcnn_stone]
study:
  strategies: [stone]
  seeds: [0, 1, 2]
  options: {label_entropy: floor}
  variants:
    stone_plain_regression: {active.strategy.reweight_regression: false}
    stone_plain_classification: {active.strategy.reweight_classification: false}
    stone_stages_2_3: {active.strategy.stages: [2, 3]}
    stone_stages_1_3: {active.strategy.stages: [1, 3]}
    stone_stages_1_2: {active.strategy.stages: [1, 2]}
    stone_rank: {active.strategy.objective: rank}
