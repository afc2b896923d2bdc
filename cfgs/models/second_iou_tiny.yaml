# A SECOND-IoU that learns KITTI's three classes in a thousand steps, a minute or two on one core.
base: [second_iou_small.yaml]
data:
  range: [0, -16, -1.4, 44.8, 16, 1]  # Most of the road lies below this, and would cost a third of the time.
augment:
  rotation: [-0.2, 0.2]
  paste:
    counts: {Car: 12, Pedestrian: 12, Cyclist: 12}
model:
  sparse: {widths: [16, 16, 32, 32], out_width: 64}
  bev:
    - {width: 48, stride: 1, layers: 1, up_stride: 2, up_width: 32}  # Anchors 0.4 m apart, as in the full size.
  anchors:
    Car: {bottom: -1.6}
    Pedestrian: {bottom: -1.55}
    Cyclist: {bottom: -1.55}
  proposals: {top: 512, iou: 0.3, keep: 32}
  roi:
    grid: 3
    train_proposals: {top: 768, iou: 0.5, keep: 96}
    sampling: {count: 32}
  loss_weights: {anchor_class: 2}
  class_score_share: 0.5
  min_score: 0.3  # Here its detections are about as many as the true boxes. CRB and STONE count them.
train:
  learning_rate: 0.008
  muon_rate: 0.6
  warmup_share: 0.2
