"""Puts a routine's entries on the engine that its chunk was planned for."""

import pkgutil
from collections.abc import Callable

from rlrun.engine.builders import Stopped, build_missing
from rlrun.engine.compiled import Compiled
from rlrun.engine.keys import graph_key
from rlrun.engine.runner import Runner
from rlrun.training.assembly import build_routine, hot_entries
from rlrun.training.chunk import Chunk
from rlrun.training.gpu import gpu_runner
from rlrun.training.routines import Routine


def runner_for(
    chunk: Chunk, routine: Routine, note: Callable[[str], None], should_stop: Callable[[], bool]
) -> Runner:
    """The chunk's engine on the chunk's device. Compiling may give way to the eager engine."""
    entries, settings = routine.entries(), chunk.jobs[0].settings
    if chunk.device != "cpu":
        return gpu_runner(chunk, routine, note)
    if chunk.engine == "eager":
        if chunk.lacks_compiler:
            note("Running on the eager engine. With a C++ compiler, this would train faster.")
        return Runner(entries)
    singles = entries
    if chunk.width > 1:
        (alone := build_routine([settings], chunk.task)).rehearse()
        singles = alone.entries()
    structure = f"{settings.learner_structure()} {chunk.task.obs_shape} {chunk.task.action_space}"
    classes = [type(routine.learner.trainer)]
    if target := settings.network.target:
        classes.append(pkgutil.resolve_name(target))
    try:
        keys = {n: graph_key(n, singles[n], structure, classes) for n in hot_entries(routine)}
        build_missing({key: singles[name] for name, key in keys.items()}, note, should_stop)
        return Compiled(entries, chunk.width, singles, keys)
    except Stopped:
        raise
    except Exception as error:  # such as a user's class that cannot be pickled or has no source
        note(f"Running on the eager engine, as compiling failed: {error}")
        return Runner(entries)
