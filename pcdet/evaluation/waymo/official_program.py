"""Run by `official` in the environment of Waymo's package, so it imports nothing of pcdet's."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from waymo_open_dataset.label_pb2 import Label
from waymo_open_dataset.metrics.ops import py_metrics_ops
from waymo_open_dataset.metrics.python.config_util_py import get_breakdown_names_from_config
from waymo_open_dataset.protos.breakdown_pb2 import Breakdown
from waymo_open_dataset.protos.metrics_pb2 import Config, MatcherProto, Objects

_SPANS = {"[0, 30)": "_0_30", "[30, 50)": "_30_50", "[50, +inf)": "_50_inf"}


def leaderboard_config() -> Any:
    return Config(
        breakdown_generator_ids=[Breakdown.OBJECT_TYPE, Breakdown.RANGE],
        difficulties=2 * [{"levels": [Label.LEVEL_1, Label.LEVEL_2]}],
        matcher_type=MatcherProto.TYPE_HUNGARIAN,
        iou_thresholds=[0, 0.7, 0.5, 0.5, 0.5],
        box_type=Label.Box.TYPE_3D,
        score_cutoffs=[step * 0.01 for step in range(101)],
    )


def read(path: str, frames: dict[tuple, int]) -> list[tuple[int, Any]]:
    entries = Objects.FromString(Path(path).read_bytes()).objects
    keyed = (((entry.context_name, entry.frame_timestamp_micros), entry) for entry in entries)
    return [(frames[key], entry) for key, entry in keyed if key in frames and entry.object.type]


def shared_inputs(side: str, rows: list[tuple[int, Any]]) -> dict[str, Any]:
    boxes = [entry.object.box for _, entry in rows]
    values = [(b.center_x, b.center_y, b.center_z, b.length, b.width, b.height, b.heading) for b in boxes]
    return {
        f"{side}_bbox": tf.constant(np.array(values, np.float32).reshape(-1, 7)),
        f"{side}_type": tf.constant([entry.object.type for _, entry in rows], tf.uint8),
        f"{side}_frame_id": tf.constant([frame for frame, _ in rows], tf.int64),
    }


def level(label: Any) -> int:
    return label.detection_difficulty_level or (2 if label.num_lidar_points_in_box <= 5 else 1)


def our_key(breakdown: str, figure: str) -> str:
    """From OBJECT_TYPE_TYPE_SIGN_LEVEL_1, or RANGE_TYPE_SIGN_[0, 30)_LEVEL_1."""
    name, *span, _, number = breakdown.rpartition("TYPE_")[2].split("_")
    return f"{name.capitalize()}_L{number}/{figure}{_SPANS[span[0]] if span else ''}"


def main(labels: str, predictions: str, frames: list[list]) -> None:
    numbers = {tuple(frame): number for number, frame in enumerate(frames)}
    truth = [row for row in read(labels, numbers) if row[1].object.num_lidar_points_in_box > 0]
    found, config = read(predictions, numbers), leaderboard_config()
    inputs = shared_inputs("ground_truth", truth) | shared_inputs("prediction", found)
    inputs["ground_truth_difficulty"] = tf.constant([level(entry.object) for _, entry in truth], tf.uint8)
    inputs["prediction_score"] = tf.constant([entry.score for _, entry in found], tf.float32)
    inputs["prediction_overlap_nlz"] = tf.constant([entry.overlap_with_nlz for _, entry in found], tf.bool)
    start = time.process_time()
    ap, aph, *_ = py_metrics_ops.detection_metrics(**inputs, config=config.SerializeToString())
    seconds = time.process_time() - start
    metrics = {
        our_key(breakdown, figure): 100 * float(values[row])
        for row, breakdown in enumerate(get_breakdown_names_from_config(config))
        for figure, values in (("AP", ap), ("APH", aph))
    }
    print(json.dumps({"metrics": metrics, "seconds": seconds}))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
