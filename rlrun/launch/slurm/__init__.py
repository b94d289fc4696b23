"""Chunks as a Slurm job array. `sending` submits it and `watch` follows it; `task` is on a node."""
