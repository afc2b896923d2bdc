# SECOND with a head that scores each proposal's overlap: the "SECOND" of the active-learning papers.
model:
  name: second_iou
  roi: {grid: 7}
  final_nms: {iou: 0.01}
train:
  learning_rate: 0.003
