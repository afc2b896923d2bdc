# What the small presets share: coarse voxels, narrow layers and a short schedule.
model:
  voxels: {size: [0.1, 0.1, 0.1]}
  bev:
    - {width: 64, stride: 1, layers: 2, up_stride: 1, up_width: 48}
    - {width: 96, stride: 2, layers: 2, up_stride: 2, up_width: 48}
  proposals: {top: 1024, keep: 64}
  roi:
    shared_widths: [64, 64]
    confidence_widths: [64, 64]
    box_widths: [64, 64]
    train_proposals: {top: 1024, keep: 256}
    sampling: {count: 64}
train:
  epochs: 30
  batch_size: 2
