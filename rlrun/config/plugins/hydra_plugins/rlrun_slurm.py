"""`hydra/launcher=slurm`."""

from .rlrun_fused import FusedLauncher


class SlurmLauncher(FusedLauncher):
    """The fused launcher, with the tasks of a job array as its workers."""

    def __init__(self, **settings: object) -> None:
        """`Training` has these already: they were checked before any folder was made."""
