"""Runs users' code for a few rounds on made-up experience, in chunks of several members."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from rlrun.algos.feeds import Replay
from rlrun.engine.tape import Tape, Value, record
from rlrun.envs.interface import EnvSpec
from rlrun.errors import Refusal, first_line
from rlrun.models.encoder import Encoder
from rlrun.settings import RunSettings
from rlrun.training import synthetic
from rlrun.training.assembly import routine_for
from rlrun.training.entries import Act
from rlrun.training.learner import Learner
from rlrun.training.rules import mixing
from rlrun.training.rules.state import PythonState, blame, changed, global_generators, line_setting
from rlrun.usercode.blame import BrokenRule, Line, at_line, no_exit, raising_line
from rlrun.usercode.seeding import seeded_globals

Rows = dict[str, Tensor]  # buffers that have a member axis, by name


class BestAction(nn.Module):
    def __init__(self, act: Act) -> None:
        super().__init__()
        self.act, self.best = act, nn.Buffer(torch.zeros_like(act.action))

    def forward(self) -> None:
        self.best.copy_(self.act.learner(self.act.obs))


class Probe(nn.Module):
    """A chunk without envs. A member's experience depends on its seed alone."""

    def __init__(self, members: Sequence[RunSettings], spec: EnvSpec) -> None:
        super().__init__()
        self.members, self.spec = members, spec
        self.learner = Learner(members, spec)
        if isinstance(feed := self.learner.trainer.feed(), Replay):
            feed = replace(feed, buffer_size=min(feed.buffer_size, synthetic.REPLAY_SLOTS))
        self.routine = routine_for(self.learner, spec, feed)
        entries = {**self.routine.entries(), "best_action": BestAction(self.routine.act)}
        self.entries = nn.ModuleDict({f"{name}()": entry for name, entry in entries.items()})
        self.values: dict[str, dict[Value, Tensor]] = {}

    def fill(self, draw: int) -> None:
        for slot, member in enumerate(self.members):
            synthetic.fill(self.routine, self.spec, slot, 8 * member.seed + draw)

    def run(self, draw: int = 0) -> None:
        self.fill(draw)
        for entry in self.entries.values():
            entry()

    def tapes(self, draw: int = 0, keep_values: bool = False) -> dict[str, Tape]:
        def keep(name: str, value: Value, tensor: Tensor) -> None:
            self.values.setdefault(name, {})[value] = tensor.detach().clone()

        self.fill(draw)
        return {
            name: record(entry, partial(keep, name) if keep_values else None)
            for name, entry in self.entries.items()
        }

    def after_dry_run(self) -> "Probe":
        """As a run's routine is, before it trains."""
        self.routine.dry_run()
        return self

    def rows(self, member: int) -> Rows:
        """What the member has learnt, and what its entries returned."""
        own = dict(self.learner.trainer.state_dict())
        for name, entry in self.entries.items():
            own |= {f"{name}{n}": buffer for n, buffer in entry.named_buffers(recurse=False)}
        return {name: buffer[member].clone() for name, buffer in own.items()}


def _differing(first: Rows, second: Rows) -> str | None:
    return next((n for n in first if n in second and not mixing.is_same(first[n], second[n])), None)


def _neighbour(settings: RunSettings, distance: int) -> RunSettings:
    """Another job that could train alongside."""
    scalars = {
        k: v * (1 - distance / 10) or distance / 10 for k, v in settings.algo.scalars.items()
    }
    seed = (settings.seed + distance) % 2**32
    return replace(settings, seed=seed, algo=replace(settings.algo, scalars=scalars))


def check_rules(settings: RunSettings, spec: EnvSpec) -> None:
    """Raises `BrokenRule`, or `Refusal` if the code does not run at all."""
    with no_exit(), seeded_globals(0):
        try:
            _check(settings, spec)
        except BrokenRule as broken:
            broken.line = broken.line or line_setting(Learner([settings], spec).trainer, "")
            raise
        except Refusal:
            raise
        except Exception as error:  # this runs the user's code
            with explaining(settings):
                Probe([settings], spec).tapes()
            what = f"with two members, it raises {type(error).__name__}: {first_line(error)}"
            raise BrokenRule(1, what.rstrip("."), raising_line(error)) from error


@contextmanager
def explaining(settings: RunSettings) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(
            f"{settings.algo.target or settings.algo.name} raises {type(error).__name__} before "
            f"training{at_line(error)}: {first_line(error)}"
        ) from error


def _check(settings: RunSettings, spec: EnvSpec) -> None:
    a, b, c = settings, _neighbour(settings, 1), _neighbour(settings, 2)
    pair = Probe([a, b], spec)
    # For each of the pair's members, a chunk in which only its neighbour is another.
    others = [Probe([a, c], spec), Probe([c, b], spec)]
    wide = Probe([b, c, a], spec)
    _check_construction(pair, others, wide)
    outcome, tapes = _check_state(pair)
    wide_tapes = wide.after_dry_run().tapes()
    for name, tape in tapes.items():
        mixing.refuse_reductions(tape, wide_tapes[name])
    for member, other in enumerate(others):
        other.after_dry_run().run()
        if _differing(outcome[member], other.rows(member)):
            raise _dependence(pair, other, member, wide_tapes)


def _check_construction(pair: Probe, others: Sequence[Probe], wide: Probe) -> None:
    first, trainer = pair.members[0], pair.learner.trainer
    alone = [Probe([first], pair.spec).rows(0) for _ in range(2)]
    if name := _differing(*alone):
        what = f"{name} is not the same twice, as when it comes from a generator without a seed"
        raise BrokenRule(4, what, line_setting(trainer, name, "rand|rng"))
    for name, buffer in trainer.state_dict().items():
        if buffer.shape[:1] != (2,):
            what = f"the buffer {name} needs a leading axis of parts.members rows"
            raise BrokenRule(2, what, line_setting(trainer, name))
    for member, other in enumerate(others):
        if name := _differing(pair.rows(member), other.rows(member)):
            raise BrokenRule(1, f"{name} depends on other members", line_setting(trainer, name))
    own, elsewhere = alone[0], wide.rows(2)
    for name, value in own.items():  # another width or slot may round in another way
        if value.shape != elsewhere[name].shape:
            raise BrokenRule(1, f"{name} has two member axes", line_setting(trainer, name))
        if not torch.allclose(value, elsewhere[name], equal_nan=True):
            what = f"{name} depends on a member's place, as when it comes from a global generator"
            raise BrokenRule(4, what, line_setting(trainer, name, "rand|rng"))


def _check_state(probe: Probe) -> tuple[list[Rows], dict[str, Tape]]:
    """What the first round leaves in each member, and a later round's tapes. The first round may
    set Python state, such as a constant that is computed once."""
    first = probe.members[0]
    state, generators = PythonState([first.algo.target, first.network.target]), global_generators()
    with state.noting_code():
        probe.tapes()
    if drawn := changed(generators, global_generators()):
        raise blame(drawn[0], global_generators, Probe(probe.members, probe.spec).run)
    outcome = [probe.rows(member) for member in range(2)]
    snapshot = partial(state.snapshot, probe.learner.trainer)
    before, earlier = snapshot(), probe.tapes(1)
    if paths := changed(before, snapshot()):
        raise blame(paths[0], snapshot, probe.run)
    tapes = probe.tapes(2)
    for name, tape in tapes.items():
        _refuse_change(earlier[name], tape)
    return outcome, tapes


def _refuse_change(earlier: Tape, later: Tape) -> None:
    """Catches the state that a snapshot cannot see, by its effect."""
    stale = [
        value
        for value, tensor in later.constants.items()
        if value in earlier.constants and not mixing.is_same(tensor, earlier.constants[value])
    ]
    steps = zip(earlier.operations, later.operations, later.lines, strict=False)
    for one, other, line in steps:
        if repr(one) != repr(other) or any(repr(value) in repr(other) for value in stale):
            raise BrokenRule(2, "it uses a value that changes outside the buffers", line)


def _dependence(pair: Probe, other: Probe, member: int, wide: dict[str, Tape]) -> BrokenRule:
    """Why the member fared differently in two chunks: the one was rehearsed, and had another
    neighbour."""
    runs = [Probe(each.members, each.spec).after_dry_run() for each in (pair, other)]
    tapes, _ = (run.tapes(keep_values=True) for run in runs)
    if not _differing(runs[0].rows(member), runs[1].rows(member)):
        return _first_call(pair)
    lines: Iterator[Line | None] = (
        mixing.first_difference(
            tape, mixing.member_axes(tape, wide[name]), member, [run.values[name] for run in runs]
        )
        for name, tape in tapes.items()
    )
    what = "one member's result depends on another's"
    return BrokenRule(1, what, next(filter(None, lines), None))


def _first_call(pair: Probe) -> BrokenRule:
    fresh, state = Probe(pair.members, pair.spec), PythonState()
    before = state.snapshot(fresh.learner.trainer)
    fresh.run()
    if not (paths := changed(before, state.snapshot(fresh.learner.trainer))):
        return BrokenRule(2, "its first call leaves state outside the buffers")
    again = Probe(pair.members, pair.spec)
    return blame(paths[0], partial(state.snapshot, again.learner.trainer), again.run)


class _Forward(nn.Module):
    def __init__(self, module: nn.Module, obs_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.module, self.obs = module, nn.Buffer(torch.zeros(2, *obs_shape))

    def forward(self) -> None:
        self.module(self.obs.clone())


def broken_by_network(settings: RunSettings, spec: EnvSpec) -> BrokenRule | None:
    """For a module that `Encoder` could not batch over members: the rule in the way, if any."""
    try:
        with seeded_globals(0):
            module = Encoder.build(settings.network, spec.obs_shape, seed=0)
            record(_Forward(module, spec.obs_shape))
    except BrokenRule as broken:
        return broken
    except Exception:  # the caller has a better account of it
        return None
    return None
