# A SECOND-IoU that trains on a CPU.
base: [second_iou.yaml, narrow.yaml]
model:
  roi: {grid: 5}
