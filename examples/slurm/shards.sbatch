#!/usr/bin/env bash
# Plays one shard of a study in each task of a job array:
#
#     sbatch --array=1-8 shards.sbatch 8 study.toml runs/big [FLAGS OF `commonweal run`]...
#     commonweal report runs/big/shard-*
#
# The number of shards is an argument, and not the array's size, so that `--array=3` resumes the third alone.
#SBATCH --job-name=commonweal
#SBATCH --output=commonweal-%A-%a.log
#SBATCH --open-mode=append
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail

if (($# < 3)) || [[ -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
  echo "usage: sbatch --array=1-N shards.sbatch N STUDY FOLDER [FLAG]..." >&2
  exit 2
fi
shards=$1 study=$2 folder=$3 shard=$SLURM_ARRAY_TASK_ID
shift 3

# With exec, the program itself gets Slurm's SIGTERM, and keeps the replies that are on their way.
exec "${COMMONWEAL:-commonweal}" run "$study" --shard "$shard/$shards" --out "$folder/shard-$shard" "$@"
