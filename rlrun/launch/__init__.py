"""Starts and resumes jobs: in chunks, in this process, in workers or on Slurm."""
