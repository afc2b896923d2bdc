#!/bin/sh
# Creates an environment for Waymo's own package, whose pins of TensorFlow and NumPy rule out sharing pcdet's.
# Usage: tools/scripts/install_waymo_scorer.sh [FOLDER]    Needs Linux on x86-64, and Python 3.11 (or $PYTHON).
set -eu
folder=${1:-.venv-waymo}
"${PYTHON:-python3.11}" -m venv "$folder"
# With a newer protobuf, the package cannot decode range images.
"$folder/bin/python" -m pip install waymo-open-dataset-tf-2-12-0==1.6.7 protobuf==3.20.3
"$folder/bin/python" -c 'import waymo_open_dataset.metrics.ops.py_metrics_ops'
echo "Ready. Add this to pcdet evaluate: --official $folder"
