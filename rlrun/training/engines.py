"""Puts a routine's entries on the engine that its chunk was planned for."""

from collections.abc import Callable, Iterator
from functools import partial

from rlrun.engine import cache
from rlrun.engine.builders import (
    BuildRequest,
    CannotCompile,
    Stopped,
    build_missing,
    cached,
    no_compiler,
)
from rlrun.engine.compiled import Compiled
from rlrun.engine.compiler import find_compiler
from rlrun.engine.cuda import has_gpu
from rlrun.engine.keys import any_build, source_key, traced_key
from rlrun.engine.runner import Entry, Runner
from rlrun.engine.tape import record
from rlrun.envs.interface import EnvSpec
from rlrun.errors import Refusal, first_line
from rlrun.settings import RunSettings
from rlrun.training import synthetic
from rlrun.training.assembly import build_routine, has_users_code, hot_entries
from rlrun.training.chunk import Chunk
from rlrun.training.gpu import gpu_runner
from rlrun.training.routines import Routine
from rlrun.usercode.modules import is_plain_command

TRIALS = 4  # that a new program has to agree with its entry on one


def runner_for(
    chunk: Chunk, routine: Routine, note: Callable[[str], None], should_stop: Callable[[], bool]
) -> Runner:
    """The chunk's engine on the chunk's device. Only `auto` may give way to the eager engine."""
    entries, settings = routine.entries(), chunk.jobs[0].settings
    if chunk.device != "cpu":
        return gpu_runner(chunk, routine, note)
    if chunk.engine == "eager":
        if chunk.lacks_compiler:
            note("Running on the eager engine. With a C++ compiler, this would train faster.")
        return Runner(entries)
    try:
        return _compiled(chunk, routine, note, should_stop)
    except (Stopped, Refusal):
        raise
    except Exception as error:  # torch's private API, and whatever operators users call
        if settings.engine == "compiled":
            raise _refusal(error) from error
        note(f"Running on the eager engine, as compiling failed: {first_line(error)}")
        return Runner(entries)


def refuse_missing_compiler(settings: RunSettings, spec: EnvSpec) -> None:
    """For a job that is to train on this machine, before it has a folder."""
    if settings.engine != "compiled" or find_compiler():
        return
    if settings.device == "cuda" or (settings.device == "auto" and has_gpu()):
        return
    single = single_routine(settings, spec)
    keys = source_keys(settings, spec, single)
    if not keys or not all(cache.first(any_build(key, any_threads=True)) for key in keys.values()):
        keys = _trace(settings, spec, single, {})
    if not all(cache.first(any_build(key, any_threads=True)) for key in keys.values()):
        raise _refusal(no_compiler())


def _refusal(error: Exception) -> Refusal:
    fix = f"{error.fix}, or use" if isinstance(error, CannotCompile) and error.fix else "Use"
    return Refusal(f"engine=compiled cannot compile: {first_line(error)}. {fix} engine=eager.")


def _compiled(
    chunk: Chunk, routine: Routine, note: Callable[[str], None], should_stop: Callable[[], bool]
) -> Compiled:
    spec, (first, *others) = chunk.spec, chunk.members()
    single = single_routine(first, spec) if others else routine
    shortcuts = source_keys(first, spec, single)
    found = {name: graph for name, key in shortcuts.items() if (graph := cached(key))}
    if shortcuts and len(found) == len(shortcuts):
        return Compiled(routine.entries(), single.entries(), [found] * chunk.width)

    orders: dict[str, BuildRequest] = {}
    keys = [_trace(first, spec, single, orders)] * chunk.width
    if any(order.tape.has_stored_constants for order in orders.values()):  # they may be its own
        keys[1:] = [_trace(other, spec, single_routine(other, spec), orders) for other in others]
    build_missing(orders, note, should_stop, retry=first.engine == "compiled")
    found = {key: graph for key in orders if (graph := cached(key))}
    if len(found) < len(orders):
        raise CannotCompile("its graph was removed from the cache", "Run it again")
    graphs = [{name: found[key] for name, key in own.items()} for own in keys]
    for name, key in shortcuts.items():
        cache.alias(key, graphs[0][name])
    return Compiled(routine.entries(), single.entries(), graphs)


def single_routine(settings: RunSettings, spec: EnvSpec) -> Routine:
    (routine := build_routine([settings], spec)).dry_run()
    return routine


def source_keys(settings: RunSettings, spec: EnvSpec, single: Routine) -> dict[str, str]:
    """By entry, the keys that spare a run the tracing. There are none if users' code has run."""
    if not is_plain_command() or has_users_code(settings):
        return {}
    structure = f"{settings.learner_structure()} {spec.obs_shape} {spec.action_space}"
    entries = single.entries()
    return {name: source_key(name, entries[name], structure) for name in hot_entries(single)}


def _trace(
    settings: RunSettings, spec: EnvSpec, single: Routine, orders: dict[str, BuildRequest]
) -> dict[str, str]:
    """Each entry's key. What it takes to build them is added to `orders`."""
    keys = {}
    with single.undoing():
        for name in hot_entries(single):
            tape = record(entry := single.entries()[name])
            keys[name] = traced_key(tape, entry)
            inputs = [entry.get_buffer(each).detach() for each in tape.inputs]
            orders[keys[name]] = BuildRequest(tape, inputs, partial(_trials, settings, spec, name))
    return keys


def _trials(settings: RunSettings, spec: EnvSpec, name: str) -> Iterator[Entry]:
    routine = single_routine(settings, spec)
    synthetic.unsettle(routine)
    entries = routine.entries()
    for trial in range(TRIALS):
        synthetic.fill(routine, spec, 0, 2 * trial)
        for entry in entries.values():  # an optimizer's first step shows only the gradient's sign
            entry()
        synthetic.fill(routine, spec, 0, 2 * trial + 1)
        yield entries[name]
