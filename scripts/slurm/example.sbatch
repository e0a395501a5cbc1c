#!/bin/bash
# This job script trains on a dataset that is divided among the disks of the job's nodes:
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

# The cache is a directory on each node's own disk. Avoid $TMPDIR, if later jobs are to reuse it.
export LARDER_CACHE=${LARDER_CACHE:-/var/tmp/larder-$UID}
# Each task prints its cache hits and misses when it ends.
export LARDER_REPORT=1

# Because of exec, a signal that `sbatch --signal=B:USR1` sends to this script reaches the tasks.
exec larder-srun "$source" "$prefix" --min-free 10% -- --kill-on-bad-exit -- "$@"
