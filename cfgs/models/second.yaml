# SECOND (Yan et al., 2018). The trunk's defaults are its published size.
model:
  name: second
  proposals: {top: 4096, iou: 0.01, keep: 128}
train:
  learning_rate: 0.003
