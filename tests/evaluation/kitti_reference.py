"""KITTI's AP in plain loops, from the rules alone. Objects are lists of a line's fields."""

import math

from shapely import Polygon, box

LIMITS = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
LOOKALIKE = {"Car": "Van", "Pedestrian": "Person_sitting"}


def footprint(fields):
    _, width, length, x, _, z, turn = fields[8:15]
    corners = [(length * u / 2, width * v / 2) for u, v in [(1, 1), (1, -1), (-1, -1), (-1, 1)]]
    cos, sin = math.cos(turn), math.sin(turn)
    return Polygon([(x + u * cos + v * sin, z - u * sin + v * cos) for u, v in corners])


def overlap(kind, a, b):
    shapes = [box(*fields[4:8]) if kind == "image" else footprint(fields) for fields in (a, b)]
    shared, sizes = shapes[0].intersection(shapes[1]).area, [shape.area for shape in shapes]
    if kind == "3d":
        shared *= max(0, min(a[12], b[12]) - max(a[12] - a[8], b[12] - b[8]))
        sizes = [sizes[0] * a[8], sizes[1] * b[8]]
    return shared / (sum(sizes) - shared)


class Frame:
    def __init__(self, labels, detections, name, kind, difficulty):
        height, occlusion, truncation = LIMITS[difficulty]
        needed = 0.7 if name == "Car" else 0.5
        self.labels = [label for label in labels if label[0] in (name, LOOKALIKE.get(name))]
        self.admitted = [
            label[0] == name and label[7] - label[5] > height and label[2] <= occlusion and label[1] <= truncation
            for label in self.labels
        ]
        self.detections = [found for found in detections if found[0] == name or found[7] - found[5] < height]
        self.neutral = [found[7] - found[5] < height for found in self.detections]
        self.fits = [
            {j: iou for j, found in enumerate(self.detections) if (iou := overlap(kind, label, found)) > needed}
            for label in self.labels
        ]
        regions = [box(*label[4:8]) for label in labels if label[0] == "DontCare" and kind == "image"]
        rectangles = [box(*found[4:8]) for found in self.detections]
        self.forgiven = [any(r.intersection(own).area / own.area > needed for r in regions) for own in rectangles]

    def match(self, threshold=None):
        """The true pairs, and the number of false detections. Without a threshold, the first pass."""
        free = [j for j, found in enumerate(self.detections) if threshold is None or found[15] >= threshold]
        true = []
        for label, admitted, fits in zip(self.labels, self.admitted, self.fits, strict=True):
            options = [j for j in free if j in fits]
            if not options:
                continue
            if threshold is None:
                best = max(options, key=lambda j: self.detections[j][15])
            else:
                best = max((j for j in options if not self.neutral[j]), key=fits.get, default=options[0])
            free.remove(best)
            if admitted and not self.neutral[best]:
                true.append((label, self.detections[best]))
        return true, sum(not self.neutral[j] and not self.forgiven[j] for j in free)


def curves(frames):
    count = sum(sum(frame.admitted) for frame in frames)
    scores = sorted((found[15] for frame in frames for _, found in frame.match()[0]), reverse=True)
    precision, similarity, recall = [], [], 0
    for i, score in enumerate(scores):
        if i < len(scores) - 1 and (i + 2) / count - recall < recall - (i + 1) / count:
            continue
        recall += 1 / 40
        outcomes = [frame.match(score) for frame in frames]
        true = [pair for pairs, _ in outcomes for pair in pairs]
        claimed = max(len(true) + sum(false for _, false in outcomes), 1)
        precision.append(len(true) / claimed)
        similarity.append(sum((1 + math.cos(a[3] - b[3])) / 2 for a, b in true) / claimed)
    return [[max(values[step:], default=0) for step in range(41)] for values in (precision, similarity)]


def reference_metrics(labels, detections):
    metrics = {}
    for name in ("Car", "Pedestrian", "Cyclist"):
        for kind in ("image", "bev", "3d"):
            for difficulty in LIMITS:
                frames = [Frame(*pair, name, kind, difficulty) for pair in zip(labels, detections, strict=True)]
                precision, similarity = curves(frames)
                for row, curve in ({kind: precision} | ({"aos": similarity} if kind == "image" else {})).items():
                    key = f"{name}_{row}/{difficulty}"
                    metrics[f"{key}_R40"] = 100 * sum(curve[1:]) / 40
                    metrics[f"{key}_R11"] = metrics[key] = 100 * sum(curve[::4]) / 11
    return metrics
