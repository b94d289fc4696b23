"""What goes into a member's checkpoint, and how it comes back.

Each member has a file of its own. No member depends on its neighbours, so they need not be saved
together: any that were saved at different points simply resume in separate chunks.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from rlrun.engine.runner import Engine
from rlrun.envs.interface import Envs, EnvSpec, Position
from rlrun.errors import Refusal
from rlrun.records import checkpoint
from rlrun.records.checkpoint import BEST, LATEST, Arrays, Checkpoint
from rlrun.settings import RunSettings
from rlrun.training.chunk import Chunk
from rlrun.training.learner import Learner
from rlrun.training.member import Member
from rlrun.training.routines import Routine

WRAPPERS = "wrappers."


@dataclass(frozen=True)
class Place:
    """Where in a chunk a member trained. All of it affects rounding, so a resumed run keeps it."""

    width: int
    slot: int
    engine: Engine
    threads: int


class EnvState(NamedTuple):
    position: Position
    wrapper_state: Position

    @classmethod
    def of(cls, envs: Envs, slot: int) -> "EnvState":
        return cls(envs.save(slot), envs.wrapper_state(slot))


def save_latest(
    member: Member, routine: Routine, chunk: Chunk, envs: EnvState, circumstances: Mapping[str, Any]
) -> None:
    slot, started = member.slot, perf_counter()
    header = {
        "config": member.job.config,
        "steps": member.steps,
        "place": asdict(Place(chunk.width, slot, chunk.engine, chunk.threads)),
        "device": chunk.device,  # absent means the CPU
        "circumstances": circumstances,
        "position": routine.position(),
        "member": member.state(),
        "marks": member.writer.marks(),
    }
    arrays = _prefixed("envs.", envs.position) | routine.state(slot)
    arrays |= _snapshot(routine.learner, slot) | _prefixed(WRAPPERS, envs.wrapper_state)
    for name, noise in routine.noises().items():
        arrays |= _prefixed(f"noise.{name}.", noise.save(slot))
    checkpoint.write(member.folder / LATEST, header, arrays)
    member.writer.log(f"Checkpoint at step {member.steps} took {perf_counter() - started:.3f} s")


def save_best(member: Member, learner: Learner, wrapper_state: Position) -> None:
    header = {"config": member.job.config, "steps": member.steps, "return": member.best_return}
    arrays = _snapshot(learner, member.slot) | _prefixed(WRAPPERS, wrapper_state)
    checkpoint.write(member.folder / BEST, header, arrays)


def _snapshot(learner: Learner, slot: int) -> Arrays:
    """Copies, because A3C's other workers go on changing the originals while they are written."""
    return {name: view.copy() for name, view in learner.state(slot).items()}


def restore(routine: Routine, slot: int, saved: Checkpoint) -> list[str]:
    """Into a routine that has just been started. Returns in what its envs may differ."""
    arrays = saved.arrays()
    routine.seek(saved.header["position"])
    # An edited trainer may log tags that it did not before.
    views = {n: v for n, v in routine.state(slot).items() if n in arrays or n[:5] != "pool."}
    _fill(views, arrays, saved)
    for name, noise in routine.noises().items():
        noise.restore(slot, _within(f"noise.{name}.", arrays))
    return routine.collector.restore_envs(slot, _within("envs.", arrays))


def refuse_misfit(saved: Checkpoint, settings: RunSettings, spec: EnvSpec) -> None:
    """Before anything is touched, for a run whose env, network or trainer has since been edited."""
    obs = {"collector.obs": np.zeros((settings.env.num_envs, spec.obs_size), spec.obs_dtype)}
    arrays = saved.arrays("learner.") | saved.arrays("collector.obs")
    _fill(Learner([settings], spec).state(0) | obs, arrays, saved)


def load_learner(
    folder: Path, settings: RunSettings, spec: EnvSpec, best: bool = False
) -> tuple[Learner, Position, int]:
    """The run's latest or best policy: a learner of one member, what its wrappers had learnt, and
    the step that it is from."""
    file = folder / (BEST if best else LATEST)
    if not file.is_file():
        if best and not settings.eval.episodes:
            raise Refusal(f"{folder} has eval.episodes=0, so no policy of it is known to be best.")
        missing = "has not been evaluated yet" if best else "has no checkpoint yet"
        raise Refusal(f"{folder} {missing}. Train it further with rlrun resume.")
    saved = Checkpoint.open(file)
    learner = Learner([settings], spec)
    _fill(learner.state(0), saved.arrays("learner."), saved)
    return learner, _within(WRAPPERS, saved.arrays(WRAPPERS)), saved.header["steps"]


def _fill(views: Arrays, arrays: Arrays, saved: Checkpoint) -> None:
    for name, view in views.items():
        array = arrays.get(saved.stored_name(name))
        if array is None or (array.shape, array.dtype) != (view.shape, view.dtype):
            raise Refusal(
                f"{saved.file} does not fit the run's networks and env: {name} is missing or has "
                "another shape. Undo any change to its config, or to your own env, network or "
                "trainer."
            )
        np.copyto(view, array)


def _prefixed(prefix: str, arrays: Mapping[str, Any]) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def _within(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
