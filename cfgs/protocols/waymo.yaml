# The loop of the CRB, KECOR and STONE papers on Waymo: of every tenth frame, 400 at random, then five rounds of 400.
data:
  waymo: {train_interval: 10, val_interval: 10}
model:
  proposals: {keep: 128}
train:
  epochs: 40
  batch_size: 6
  weight_decay: 0.001
active:
  initial: 400
  per_round: 400
  rounds: 5
