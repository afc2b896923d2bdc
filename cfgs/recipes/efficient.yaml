# Our best way to learn from few labels. Name it last under `base`, after any data set and detector.
augment:
  paste:
    anywhere: true
    default_count: 12
model:
  level_ground: true
  vote_iou: 0.5
train:
  learning_rate: 0.008
  muon_rate: 0.6
  warmup_share: 0.2
  warm_start: true
