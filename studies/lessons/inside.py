"""A sweep's own training routine, in this process, for what a run's records do not hold."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rlrun.config.composer import Composer
from rlrun.config.overrides import expand, parse
from rlrun.launch.planning import plan_jobs
from rlrun.settings import Job
from rlrun.training.chunk import Chunk
from rlrun.training.routines import Routine
from rlrun.training.starting import start_routine


@contextmanager
def started(overrides: str) -> Iterator[Routine]:
    """The jobs of `rlrun -m OVERRIDES` as one eager chunk. Nothing is written to disk."""
    typed = [parse(word) for word in overrides.split()]
    composer = Composer(typed)
    plans = plan_jobs(composer.resolver, expand(typed, composer))
    jobs = tuple(Job(plan.settings, plan.resolved.config, Path()) for plan in plans)
    routine, _ = start_routine(Chunk(jobs, plans[0].spec, len(jobs), "eager"), print)
    with closing(routine):
        yield routine


def advance(routine: Routine, rounds: int = 1) -> None:
    for _ in range(rounds):
        routine.advance()
        routine.take_episodes()  # the collector has room for one round's episodes
