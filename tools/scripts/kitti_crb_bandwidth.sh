#!/usr/bin/env bash
# The bandwidth of CRB's density estimates: Figure 4 of its paper.
# Flags go on to `pcdet study`: --dry-run, --data DIR, --output DIR, --seeds N..., --strategies NAME..., --set ...
set -eu
source "$(dirname "$(realpath "$0")")/_study.sh"
study kitti_crb_bandwidth "$@"
