#!/usr/bin/env bash
# STONE without each re-weighting, without each stage, and with its paper's equation as the objective.
# Flags go on to `pcdet study`: --dry-run, --data DIR, --output DIR, --seeds N..., --strategies NAME..., --set ...
set -eu
source "$(dirname "$(realpath "$0")")/_study.sh"
study kitti_stone_ablation "$@"
