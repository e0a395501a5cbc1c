#!/bin/bash
# Trains on a dataset that the job's nodes hold between them:
#
#   sbatch example.sbatch s3://bucket/laion /data/laion python train.py /data/laion
#
#SBATCH --job-name=train
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=8
#SBATCH --time=12:00:00
set -eu

source=$1 prefix=$2
shift 2

# A directory on each node's own disk. Not $TMPDIR, if the next job is to find it again.
export LARDER_CACHE=${LARDER_CACHE:-/var/tmp/larder-$UID}
# Each task ends with its hits and misses.
export LARDER_REPORT=1

# With exec, what `sbatch --signal=B:USR1` sends to this script reaches the tasks.
exec larder-srun "$source" "$prefix" --min-free 10% -- --kill-on-bad-exit -- "$@"
