#!/usr/bin/env bash
# CRB's stages, alone and together, at 1,000 boxes: Table 2 of its paper. With none of them, it is Random.
# Flags go on to `pcdet study`: --dry-run, --data DIR, --output DIR, --seeds N..., --strategies NAME..., --set ...
set -eu
source "$(dirname "$(realpath "$0")")/_study.sh"
study kitti_crb_stages "$@"
