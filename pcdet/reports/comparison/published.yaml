# The published protocols and their results, in percent. `ap` runs from easy to hard, or from level 1 to level 2.
# Class means are as printed, even where they are not the mean of the printed classes.
#
# CRB: Luo et al., "Exploring Active 3D Object Detection from a Generalization Perspective", ICLR 2023.
# STONE: Mao et al., "A Submodular Optimization Framework for Active 3D Object Detection", NeurIPS 2024.
#
# CRB's authors put "1%" of KITTI's boxes at about 1,279. The papers give no count for "3%", so ours is three times that.

- data: kitti
  model: pv_rcnn
  config: kitti/pv_rcnn_random
  all_labels: {config: kitti/pv_rcnn, frames: 3712}
  splits:
    - {frames: 3712, digest: 540515f008ca}
    - {frames: 3769, digest: e62029a06a8f}
  defaults:
    crb: {candidates: 500, prototypes: 300}
    stone: {candidates: 400, shortlist: 300}
  tables:
    - source: Table 1 of the CRB paper and STONE's slides, at their "1%"
      at: {unit: boxes, amount: 1279}
      rows:
        - strategy: coreset
          ap:
            Car: [87.77, 77.73, 72.95]
            Pedestrian: [47.27, 41.97, 38.19]
            Cyclist: [81.73, 59.72, 55.64]
            Mean 3D: [72.26, 59.81, 55.59]
        - strategy: badge
          ap:
            Car: [89.96, 75.78, 70.54]
            Pedestrian: [51.94, 46.24, 40.98]
            Cyclist: [84.11, 62.29, 58.12]
            Mean 3D: [75.34, 61.44, 56.55]
        - strategy: llal
          ap:
            Car: [89.95, 78.65, 75.32]
            Pedestrian: [56.34, 49.87, 45.97]
            Cyclist: [75.55, 60.35, 55.36]
            Mean 3D: [73.94, 62.95, 58.88]
        - strategy: mc_reg
          ap:
            Car: [88.85, 76.21, 73.47]
            Pedestrian: [35.82, 31.81, 29.79]
            Cyclist: [73.98, 55.23, 51.85]
            Mean 3D: [66.21, 54.41, 51.70]
        - strategy: mc_mi
          ap:
            Car: [86.28, 75.58, 71.56]
            Pedestrian: [41.05, 37.50, 33.83]
            Cyclist: [86.26, 60.22, 56.04]
            Mean 3D: [71.19, 57.77, 53.81]
        - strategy: consensus
          ap:
            Car: [90.14, 78.01, 74.28]
            Pedestrian: [56.43, 49.50, 44.80]
            Cyclist: [78.46, 55.77, 53.73]
            Mean 3D: [75.01, 61.09, 57.60]
        - strategy: ltc
          ap:
            Car: [88.73, 78.12, 73.87]
            Pedestrian: [55.17, 48.37, 43.63]
            Cyclist: [83.72, 63.21, 59.16]
            Mean 3D: [75.88, 63.23, 58.89]
        - strategy: crb
          ap:
            Car: [90.98, 79.02, 74.04]
            Pedestrian: [64.17, 54.80, 50.82]
            Cyclist: [86.96, 67.45, 63.56]
            Mean 3D: [80.70, 67.81, 62.81]
        - strategy: kecor
          ap:
            Car: [91.71, 79.56, 74.05]
            Pedestrian: [65.37, 57.33, 51.56]
            Cyclist: [87.80, 69.13, 64.65]
            Mean 3D: [81.63, 68.67, 63.42]
        - strategy: stone
          ap:
            Car: [92.09, 80.27, 75.44]
            Pedestrian: [66.10, 58.84, 52.70]
            Cyclist: [88.31, 67.14, 64.01]
            Mean 3D: [82.17, 68.75, 64.05]
        - strategy: all_labels
          ap:
            Car: [92.56, 84.36, 82.48]
            Pedestrian: [64.26, 56.67, 51.91]
            Cyclist: [88.88, 71.95, 66.78]
            Mean 3D: [81.75, 70.99, 67.06]
    - source: Table 2 of the CRB paper
      at: {unit: boxes, amount: 1000}
      rows:
        - strategy: random
          ap: {Mean 3D: [70.70, 58.27, 54.69], Mean BEV: [75.37, 64.54, 61.36]}
        - strategy: crb
          options: {stages: [1]}
          ap: {Mean 3D: [77.76, 64.56, 59.54], Mean BEV: [81.07, 69.76, 65.01]}
        - strategy: crb
          options: {stages: [2]}
          ap: {Mean 3D: [74.93, 61.65, 57.70], Mean BEV: [78.85, 67.07, 63.47]}
        - strategy: crb
          options: {stages: [3]}
          ap: {Mean 3D: [69.11, 56.12, 52.85], Mean BEV: [73.57, 62.49, 59.45]}
        - strategy: crb
          options: {stages: [1, 2]}
          ap: {Mean 3D: [76.19, 62.81, 58.03], Mean BEV: [80.73, 68.67, 64.42]}
        - strategy: crb
          options: {stages: [1, 3]}
          ap: {Mean 3D: [76.72, 64.70, 59.68], Mean BEV: [80.71, 70.01, 65.47]}
        - strategy: crb
          ap: {Mean 3D: [79.03, 65.86, 61.06], Mean BEV: [82.60, 70.74, 66.41]}
    - source: Table 3 of the CRB paper, after two rounds
      at: {unit: frames, amount: 200}
      rows:
        - strategy: crb
          options: {prototypes: 400}
          ap: {Mean 3D: [76.50, 64.53, 60.10]}
        - strategy: crb
          ap: {Mean 3D: [80.70, 67.81, 62.81]}
        - strategy: crb
          options: {candidates: 400}
          ap: {Mean 3D: [77.75, 65.13, 60.00]}
        - strategy: crb
          options: {candidates: 300, prototypes: 200}
          ap: {Mean 3D: [80.09, 67.32, 62.05]}

- data: kitti
  model: second_iou
  config: kitti/second_random
  all_labels: {config: kitti/second_iou, frames: 3712}
  splits:
    - {frames: 3712, digest: 540515f008ca}
    - {frames: 3769, digest: e62029a06a8f}
  defaults:
    crb: {candidates: 500, prototypes: 300}
    stone: {candidates: 400, shortlist: 300}
  tables:
    - source: STONE's slides, at their "1%"
      at: {unit: boxes, amount: 1279}
      rows:
        - strategy: random
          ap: {Mean 3D: [66.33, 55.48, 51.53], Mean BEV: [75.66, 63.77, 59.71]}
        - strategy: coreset
          ap: {Mean 3D: [66.86, 53.22, 48.97], Mean BEV: [73.08, 61.03, 56.95]}
        - strategy: llal
          ap: {Mean 3D: [69.19, 55.38, 50.85], Mean BEV: [76.52, 63.25, 59.07]}
        - strategy: badge
          ap: {Mean 3D: [69.92, 55.60, 51.23], Mean BEV: [76.07, 63.39, 59.47]}
        - strategy: bait
          ap: {Mean 3D: [69.45, 55.61, 51.25], Mean BEV: [76.04, 63.49, 53.40]}
        - strategy: crb
          ap: {Mean 3D: [72.33, 58.06, 53.09], Mean BEV: [78.84, 65.82, 61.25]}
        - strategy: kecor
          ap: {Mean 3D: [74.05, 60.38, 55.34], Mean BEV: [80.00, 68.20, 63.20]}
        - strategy: stone
          ap: {Mean 3D: [76.86, 64.04, 58.75], Mean BEV: [82.14, 70.82, 65.68]}
    - source: Table 4 of the CRB paper, at its "3%", taken as three times its "1%"
      at: {unit: boxes, amount: 3837}
      rows:
        - strategy: random
          ap: {Mean 3D: [75.23, 60.83, 56.55], Mean BEV: [80.20, 67.56, 63.30]}
        - strategy: coreset
          ap: {Mean 3D: [74.74, 58.86, 54.61], Mean BEV: [79.71, 65.53, 61.39]}
        - strategy: llal
          ap: {Mean 3D: [72.02, 58.96, 54.21], Mean BEV: [79.50, 66.82, 62.48]}
        - strategy: badge
          ap: {Mean 3D: [75.38, 61.65, 56.72], Mean BEV: [80.81, 68.83, 64.17]}
        - strategy: crb
          ap: {Mean 3D: [78.96, 64.27, 59.60], Mean BEV: [83.28, 70.49, 66.09]}

- data: waymo
  model: pv_rcnn
  config: waymo/pv_rcnn_random
  all_labels: {config: waymo/pv_rcnn, frames: 31600}
  splits:
    - {frames: 15800}
    - {frames: 4000}
  defaults:
    crb: {candidates: 2000, prototypes: 1200}
    stone: {shortlist: 1200}
  options:
    stone: {candidates: 2000}
    kecor: {entropy_weight: 0.5}
  tables:
    - source: Table 8 of the CRB paper, whose budget is approximate
      at: {unit: boxes, amount: 50000}
      rows:
        - strategy: crb
          ap: {Mean AP: [58.60, 52.65]}
        - strategy: all_labels
          ap: {Mean AP: [66.68, 59.83]}
