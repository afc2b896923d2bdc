# The loop of the CRB, KECOR and STONE papers on KITTI: 100 random frames, then six rounds of 100.
train:
  epochs: 40
  batch_size: 6
active:
  initial: 100
  per_round: 100
  rounds: 6
