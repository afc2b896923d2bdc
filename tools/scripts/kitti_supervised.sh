#!/usr/bin/env bash
# PV-RCNN on all of KITTI's training labels, for 80 epochs: the reference row of the papers' tables.
# Flags go on to `pcdet study`: --dry-run, --data DIR, --output DIR, --seeds N..., --strategies NAME..., --set ...
set -eu
source "$(dirname "$(realpath "$0")")/_study.sh"
study kitti_supervised "$@"
