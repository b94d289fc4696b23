"""The Slurm launcher's settings, and what they mean to sbatch. The defaults live in `conf/`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import psutil

from rlrun.launch.host import Host
from rlrun.settings import Count, Positive, Range, Whole

# Options that rlrun relies on, each with the setting that stands for it.
RESERVED = {
    "partition": "partition",
    "account": "account",
    "qos": "qos",
    "time": "time_minutes",
    "mem": "memory_gb",
    "cpus-per-task": "cpus",
    "array": "array_parallelism",
    "signal": "warning_seconds",
    "requeue": "max_requeues",
    "no-requeue": "max_requeues",
    **dict.fromkeys(("job-name", "output", "error", "open-mode", "chdir", "nodes", "ntasks")),
    **dict.fromkeys(("clusters", "wrap", "wait", "test-only", "parsable", "quiet")),
}


@dataclass(frozen=True)
class SlurmSettings:
    partition: str | Whole | None
    account: str | Whole | None
    qos: str | Whole | None
    time_minutes: Count
    memory_gb: Positive | None
    cpus: Count
    gpus: Whole
    array_parallelism: Count | None
    max_tasks: Count
    warning_seconds: Annotated[int, Range(1, 65535)]
    max_requeues: Whole
    setup: tuple[str, ...]
    options: Mapping[str, Any]

    @property
    def has_gpu(self) -> bool:
        return any(
            "gpu" in f"{name}={value}"
            for name, value in self.sbatch_options().items()
            if name.startswith(("gres", "gpus"))
        )

    @property
    def host(self) -> Host:
        """What a task gets. Without `memory_gb`, a node is taken to be as large as this machine."""
        memory = self.memory_gb * 2**30 if self.memory_gb else psutil.virtual_memory().total
        return Host(self.cpus, int(memory), self.has_gpu, is_remote=True)

    def sbatch_options(self) -> dict[str, str | bool]:
        """By their long names. True stands for an option that takes no value."""
        options = {
            "partition": self.partition,
            "account": self.account,
            "qos": self.qos,
            "time": self.time_minutes,
            "mem": self.memory_gb and f"{math.ceil(self.memory_gb * 1024)}M",
            "cpus-per-task": self.cpus,
            "gres": f"gpu:{self.gpus}" if self.gpus else None,
            # B: to the script's own process alone. It would end env processes and the compiler.
            "signal": f"B:USR2@{self.warning_seconds}",
            "requeue": True,
            **{name.replace("_", "-"): value for name, value in self.options.items()},
        }
        return {
            name: value is True or str(value)
            for name, value in options.items()
            if value is not None and value is not False
        }
