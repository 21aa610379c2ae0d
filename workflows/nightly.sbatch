#!/bin/bash
# Runs nightly.yaml on one node. Submit it from this folder, with disco-dist on the PATH.
# After installing or upgrading, run `disco-dist warmup` on the node, so that no night has to compile.
#SBATCH --job-name=disco-nightly
#SBATCH --cpus-per-task=2
# Two workers of 2GB, and as much again for the process that coordinates them.
#SBATCH --mem=6G
#SBATCH --time=02:00:00
# After pre-emption or a node failure Slurm starts the script again, and the run continues from its checkpoints.
#SBATCH --requeue
#SBATCH --mail-type=FAIL
#SBATCH --output=nightly.log
#SBATCH --open-mode=append
# SIGTERM a minute before the time limit, so that the run ends in order.
#SBATCH --signal=B:TERM@60

# With exec, that signal reaches disco-dist, and its exit status is the job's.
exec disco-dist run nightly.yaml
