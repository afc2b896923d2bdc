#!/usr/bin/env bash
# PV-RCNN on Waymo: Table 8 of the CRB paper, with KECOR, STONE and Random beside it.
# Flags go on to `pcdet study`: --dry-run, --data DIR, --output DIR, --seeds N..., --strategies NAME..., --set ...
set -eu
source "$(dirname "$(realpath "$0")")/_study.sh"
study waymo_pv_rcnn "$@"
