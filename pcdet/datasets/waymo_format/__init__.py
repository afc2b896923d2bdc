"""Waymo's files, without TensorFlow.

`catalogue` finds segments in the three layouts (`tfrecord`, `parquet`, `processed`), `preparing` decodes them into
the `cache`, and `submission` reads and writes .bin files.
"""
