# Simulated scans in KITTI's layout, ray-cast into the root on first use.
base: [kitti_near.yaml]
data:
  name: simulated
  root: data/simulated
  range: [0, -19.2, -3, 38.4, 19.2, 1]
