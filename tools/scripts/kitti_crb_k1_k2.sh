#!/usr/bin/env bash
# The frames that CRB's first two stages keep, after two rounds: Table 3 of its paper.
# Flags go on to `pcdet study`: --dry-run, --data DIR, --output DIR, --seeds N..., --strategies NAME..., --set ...
set -eu
source "$(dirname "$(realpath "$0")")/_study.sh"
study kitti_crb_k1_k2 "$@"
