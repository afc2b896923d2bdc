# A PV-RCNN that trains on a CPU.
base: [pv_rcnn.yaml, narrow.yaml]
model:
  keypoints:
    count: 1024
    width: 48
    foreground_widths: [64, 64]
    sources:
      points:
        - {radius: 0.4, samples: 8, widths: [16, 16]}
        - {radius: 0.8, samples: 8, widths: [16, 16]}
      stage1:
        - {radius: 0.4, samples: 8, widths: [16, 16]}
        - {radius: 0.8, samples: 8, widths: [16, 16]}
      stage2:
        - {radius: 0.8, samples: 8, widths: [32, 32]}
        - {radius: 1.2, samples: 8, widths: [32, 32]}
      stage3:
        - {radius: 1.2, samples: 8, widths: [64, 64]}
        - {radius: 2.4, samples: 8, widths: [64, 64]}
      stage4:
        - {radius: 2.4, samples: 8, widths: [64, 64]}
        - {radius: 4.8, samples: 8, widths: [64, 64]}
  roi:
    grid: 3
    balls:
      - {radius: 0.8, samples: 16, widths: [32, 32]}
      - {radius: 1.6, samples: 16, widths: [32, 32]}
