"""Times Waymo's own decoder on a segment. It runs in that package's environment, so it imports nothing of pcdet's."""

import json
import sys
import time

import numpy as np
import tensorflow as tf
from waymo_open_dataset.dataset_pb2 import Frame
from waymo_open_dataset.utils import frame_utils


def decode(record: bytes) -> tuple[np.ndarray, float, float]:
    """Both returns of all lasers as x, y and z; then the CPU seconds of parsing, and of geometry."""
    start = time.process_time()
    frame = Frame.FromString(record)
    images, projections, _, poses = frame_utils.parse_range_image_and_camera_projection(frame)
    parsed = time.process_time()
    clouds = [frame_utils.convert_range_image_to_point_cloud(frame, images, projections, poses, i)[0] for i in (0, 1)]
    points = np.concatenate([cloud for laser in zip(*clouds, strict=True) for cloud in laser])
    return points, parsed - start, time.process_time() - parsed


def main(segment: str, frames: int, first_points: str) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    warm_up, *timed = map(decode, tf.data.TFRecordDataset(segment).take(1 + frames).as_numpy_iterator())
    np.save(first_points, warm_up[0])
    print(json.dumps(np.mean([seconds for _, *seconds in timed], axis=0).tolist()))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
