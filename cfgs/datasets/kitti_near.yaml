# KITTI out to 51 m, and a third of the area: for training on a CPU.
base: [kitti.yaml]
data:
  range: [0, -19.2, -3, 51.2, 19.2, 1]
augment:
  paste:
    counts: {Car: 12, Pedestrian: 4, Cyclist: 4}
