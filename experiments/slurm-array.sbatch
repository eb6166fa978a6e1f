#!/bin/bash
# Splits a grid between the tasks of a job array: sbatch experiments/slurm-array.sbatch
# Submit it again to finish whatever a time limit cut short, or only some parts with --array=3,7.
#SBATCH --job-name=jflt
#SBATCH --array=0-15
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=04:00:00
#SBATCH --requeue

# The grid is always cut into the same parts, whichever of them are submitted.
PARTS=16

# With exec, Slurm's SIGTERM reaches jflt, which saves before it exits.
exec jflt sweep \
  --flagfile=experiments/paper/tables/8.flags \
  --seeds=0-4 \
  --nosave_weights \
  --shard="$SLURM_ARRAY_TASK_ID/$PARTS" \
  --out=sweeps/table-8
