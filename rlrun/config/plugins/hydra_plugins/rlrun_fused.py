"""`hydra/launcher=fused`. Hydra loads launchers only from a package named `hydra_plugins`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from hydra.core.utils import JobReturn, JobStatus, filter_overrides
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

if TYPE_CHECKING:
    from rlrun.launch.launcher import Training


class FusedLauncher(Launcher):
    """Trains a batch of jobs side by side. Each job's return value is its `Summary`."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.training = cast("Training", task_function)

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        summaries = self.training.in_workers()
        return [
            JobReturn(filter_overrides(lines), status=JobStatus.COMPLETED, _return_value=summary)
            for lines, summary in zip(job_overrides, summaries, strict=True)
        ]
