"""Estimates of what a job costs, from its config alone."""

from dataclasses import dataclass

from rlrun.envs.interface import EnvSpec
from rlrun.models.network import Network
from rlrun.settings import RunSettings
from rlrun.training.assembly import build_routine, hot_entries
from rlrun.training.memory import member_bytes

# Rough costs, in seconds. Only their ratios matter, and those vary little between machines.
EAGER_ACT, EAGER_OPTIMIZER_STEP = 40e-6, 330e-6
MULTIPLY_ADD = 2e-11  # on the eager engine
COMPILED_SHARE = 0.3  # of that time, which the compiled engine takes
COMPILE_START, COMPILE_GRAPH = 3.5, 2.0
TYPICAL_CORES = 2  # assumed, so that a command picks the same engine on every machine
# These three are guesses: launching a CUDA graph and waiting for it, and starting CUDA twice.
GPU_ACT, GPU_OPTIMIZER_STEP, GPU_START = 80e-6, 300e-6, 10.0


@dataclass(frozen=True)
class Cost:
    """Of one member's whole run."""

    overhead_seconds: float  # of the eager engine's calls, which a chunk's members share
    arithmetic_seconds: float
    gpu_seconds: float  # of a chunk of any width, as long as the GPU is not full
    compile_seconds: float
    chunk_bytes: int  # that it adds to its chunk
    member_bytes: int  # all that it needs, its envs and its updates' scratch memory included
    has_processes: bool  # for its envs or its workers

    @property
    def is_heavy(self) -> bool:
        return self.arithmetic_seconds > self.overhead_seconds

    @classmethod
    def estimate(cls, settings: RunSettings, spec: EnvSpec) -> "Cost":
        routine = build_routine([settings], spec)
        calls, learner = routine.calls_per_round, routine.learner
        steps = settings.total_steps
        if settings.max_episodes and spec.max_episode_steps:
            steps = min(steps, settings.max_episodes * spec.max_episode_steps)
        rounds = steps / (routine.steps * settings.env.num_envs)
        rounds /= min(routine.workers, TYPICAL_CORES)
        acts = rounds * calls["act"]
        optimizer_steps = rounds * calls["update"] * len(learner.trainer.optimizers())
        networks = [module for module in learner.modules() if isinstance(module, Network)]
        products = sum(network.multiply_adds() for network in networks)
        samples = rounds * calls["update"] * routine.updates["update"].valid.numel()
        return cls(
            overhead_seconds=acts * EAGER_ACT + optimizer_steps * EAGER_OPTIMIZER_STEP,
            arithmetic_seconds=3 * products * samples * MULTIPLY_ADD,
            gpu_seconds=acts * GPU_ACT + optimizer_steps * GPU_OPTIMIZER_STEP,
            compile_seconds=COMPILE_START + COMPILE_GRAPH * len(hot_entries(routine)),
            chunk_bytes=routine.buffer.nbytes + sum(buffer.nbytes for buffer in learner.buffers()),
            member_bytes=member_bytes(settings, spec, learner.trainer.feed(), learner.fields),
            has_processes=settings.env.backend == "async" or routine.shares_weights,
        )
