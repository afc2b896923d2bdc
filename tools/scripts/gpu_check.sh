#!/usr/bin/env bash
# Checks pcdet on this machine's GPU, with no network: the GPU tests, the benchmark and a short training.
#
#   tools/scripts/gpu_check.sh [KITTI_DIR]
#
# KITTI_DIR defaults to data/kitti, then to the packed sample beside the repository, then to simulated scans.
# It needs the cuda and dev extras. Logs go to $OUTPUT, by default output/gpu_check.
set -uo pipefail
data=${1:+$(realpath "$1")}
cd "$(dirname "$0")/../.."
python=${PYTHON:-$([ -x .venv/bin/python ] && echo .venv/bin/python || echo python3)}
mkdir -p "${OUTPUT:=output/gpu_check}"
logs=$(mktemp -d "$OUTPUT/XXXXXX")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
sample=${PCDET_SHARED:-../shared}/data/kitti/unpack.py

if [ -z "$data" ] && [ -d data/kitti/training ]; then
    data=data/kitti
elif [ -z "$data" ] && [ -f "$sample" ]; then
    data=$scratch/kitti
    "$python" "$sample" "$data" || exit
    export PCDET_KITTI_SAMPLE=$data
elif [ -z "$data" ]; then
    data=$scratch/simulated
    "$python" -m pcdet simulate --output "$data" || exit
fi

failures=0
step() {
    local name=$1
    shift
    echo "[$SECONDS s] $name" >&2
    "$@" > "$logs/$name.txt" 2> "$logs/$name.log" && return
    tail -n 15 "$logs/$name.txt" "$logs/$name.log" >&2
    failures=$((failures + 1))
    return 1
}
benchmark() { "$python" -m pcdet benchmark --device cuda --data "$data" --only "$@"; }
row() { printf '%-56s%s\n' "$1" "$2"; }

# This compiles and checks every kernel once, and names any missing piece.
step loading benchmark loading || exit 2

# spconv-triton tunes itself for minutes on first use, so that overlaps with the steps that are not timed.
benchmark backbone > "$logs/warm_up.log" 2>&1 &
frames=$(grep -c '[^[:space:]]' "$data/ImageSets/train.txt")
step training "$python" -m pcdet train --cfg kitti/second_iou_small --device cuda --data "$data" \
    --output "$scratch/training" --set train.epochs=$((4890 / frames + 1)) workers=2 &
training=$!
OMP_NUM_THREADS=1 step tests "$python" -m pytest -q -m gpu --numprocesses 6 --dist worksteal \
    tests/ops tests/models tests/interop/test_openpcdet_weights.py tests/active/test_loop.py
wait $training || failures=$((failures + 1))
wait
step benchmark benchmark operators backbone detectors scans

cat "$logs/benchmark.txt"
tail -n +3 "$logs/loading.txt"
row "GPU tests" "$(tail -n 1 "$logs/tests.txt")"
row "small SECOND-IoU, moderate Car 3D AP" "$(awk '$1 == "Car" && $2 == "3d" {print $4}' "$logs/training.txt")"
row "data" "${data#"$scratch/"}"
row "steps that failed" "$failures, in $SECONDS s; logs are in $logs"
exit $((failures > 0))
