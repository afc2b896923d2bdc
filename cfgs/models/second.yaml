# SECOND (Yan et al., 2018). The trunk's defaults are its published size.
model:
  name: second
train:
  learning_rate: 0.003
