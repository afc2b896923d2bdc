#!/bin/bash
# Runs a pcdet command with one process for each GPU of the job, and queues it again when its time runs out.
# Usage: sbatch [OPTIONS] tools/scripts/slurm.sh train-active --cfg waymo/pv_rcnn_crb --data DIR --output DIR
# Submit it from the environment that has pcdet, or name that environment's Python in $PYTHON.
#SBATCH --job-name=pcdet
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -eu
: "${SLURM_JOB_ID:?is not set. Submit this script with sbatch.}"

# A run may be killed at any moment, so there is nothing to save first.
trap 'scontrol requeue "$SLURM_JOB_ID"; exit' USR1

# The nodes may be others after each requeue.
first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
processes=${PROCESSES_PER_NODE:-${SLURM_GPUS_ON_NODE:-1}}
cores=${SLURM_CPUS_PER_TASK:-1}
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((cores > processes ? cores / processes : 1))}

# The inner shell fills in each node's number. It runs in the background, or the trap would wait for it to end.
srun --kill-on-bad-exit=1 --cpus-per-task="$cores" \
    bash -c 'exec "$0" -m torch.distributed.run --node-rank="$SLURM_NODEID" "$@"' "${PYTHON:-python}" \
    --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$processes" \
    --master-addr="$first_node" --master-port="${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}" \
    -m pcdet "$@" &
wait $!
