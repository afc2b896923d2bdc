# PV-RCNN (Shi et al., 2020) at its published size.
model:
  name: pv_rcnn
  keypoints:
    sources:
      points:
        - {radius: 0.4, samples: 16, widths: [16, 16]}
        - {radius: 0.8, samples: 16, widths: [16, 16]}
      stage1:
        - {radius: 0.4, samples: 16, widths: [16, 16]}
        - {radius: 0.8, samples: 16, widths: [16, 16]}
      stage2:
        - {radius: 0.8, samples: 16, widths: [32, 32]}
        - {radius: 1.2, samples: 32, widths: [32, 32]}
      stage3:
        - {radius: 1.2, samples: 16, widths: [64, 64]}
        - {radius: 2.4, samples: 32, widths: [64, 64]}
      stage4:
        - {radius: 2.4, samples: 16, widths: [64, 64]}
        - {radius: 4.8, samples: 32, widths: [64, 64]}
  roi:
    balls:
      - {radius: 0.8, samples: 16, widths: [64, 64]}
      - {radius: 1.6, samples: 16, widths: [64, 64]}
train:
  learning_rate: 0.01
