"""Waymo's files, without TensorFlow.

`catalogue` finds segments in the three layouts (`tfrecord`, `parquet`, `processed`), `preparing` decodes them into
the `cache`, the `shelf` hands frames out of it, and `submission` reads and writes .bin files.
"""
