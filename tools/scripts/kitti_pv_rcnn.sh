#!/usr/bin/env bash
# PV-RCNN on KITTI: Table 1 of the CRB paper, with KECOR's and STONE's rows, and Random to compare with.
# Flags go on to `pcdet study`: --dry-run, --data DIR, --output DIR, --seeds N..., --strategies NAME..., --set ...
set -eu
source "$(dirname "$(realpath "$0")")/_study.sh"
study kitti_pv_rcnn "$@"
