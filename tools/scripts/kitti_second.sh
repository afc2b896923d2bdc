#!/usr/bin/env bash
# SECOND on KITTI: STONE's table at "1%" of the boxes, and Table 4 of the CRB paper at "3%".
# Flags go on to `pcdet study`: --dry-run, --data DIR, --output DIR, --seeds N..., --strategies NAME..., --set ...
set -eu
source "$(dirname "$(realpath "$0")")/_study.sh"
study kitti_second "$@"
