#!/usr/bin/env bash
# Fuzzes on many nodes. WORK is a folder that they all see, and the same WORK resumes.
#   sbatch [--array=0-63] [--time=...] array.sbatch WORK [OPTIONS OF wayfuzz run] -- TARGET
#SBATCH --job-name=wayfuzz
#SBATCH --array=0-7
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=4G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@30
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=wayfuzz-%A-%a.log
set -euo pipefail

work=${1:?give a shared folder, then the options of wayfuzz run, then -- and the target}
shift
# With exec, the signal for the batch shell reaches wayfuzz.
exec wayfuzz run -o "$work/node-$SLURM_ARRAY_TASK_ID" --sync "$work/store" -j "${SLURM_CPUS_PER_TASK:-1}" "$@"
