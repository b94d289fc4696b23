"""Tries an env before a run is set up. Users' envs are tried in a process of their own, so that
the trial leaves no trace in their modules, and survives their crashes."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import replace
from multiprocessing.connection import Connection

import numpy as np

from rlrun.envs.async_envs import AsyncEnvs
from rlrun.envs.contract import Breach
from rlrun.envs.gym_envs import GymEnvs
from rlrun.envs.interface import Envs, EnvSpec
from rlrun.envs.lookup import describe
from rlrun.envs.make import inspect_env
from rlrun.envs.single import is_stock_env, makers, refuse_text_for_switches
from rlrun.envs.state.capture import capture
from rlrun.envs.state.objects import checksum
from rlrun.envs.state.shared import shared_roots
from rlrun.errors import Refusal
from rlrun.settings import EnvSettings
from rlrun.system.children import Child, ChildDied
from rlrun.system.processes import CONTEXT
from rlrun.system.stdio import discard, forgive_output
from rlrun.usercode.seeding import kept_globals

STEPS, RESETS = 4, 16  # in which a breach of the spaces is looked for
PASS_STEPS = 17  # of each pass that is compared with another
STAGE_SECONDS = 0.25  # a slow simulator gets fewer of either
MIN_PATIENCE_SECONDS, PATIENCE = 5.0, 10  # after so many times its first stage, a trial has hung


def try_env(settings: EnvSettings, several: bool) -> EnvSpec:
    """Raises `Refusal` if the env breaks its own spaces. A second copy is opened only if the
    command needs `several`. What else goes wrong is left for the job to report."""
    # A user's module is left for the trial and each job to import: a fork would lose its threads,
    # and share its open files.
    module = settings.id.rpartition(":")[0]
    is_stock = (not module or module in sys.modules) and is_stock_env(settings)
    if is_stock or CONTEXT.get_start_method() != "fork":  # which alone inherits a notebook's envs
        with ExitStack() as stack:
            if not is_stock:
                stack.enter_context(kept_globals())
            *_, last = _findings(settings, several)
        return last
    child = Child(_send_findings, settings, several, takes_signals=True)
    spec: EnvSpec | None = None
    started, patience, deadline = time.monotonic(), math.inf, math.inf
    try:
        while time.monotonic() < deadline:
            if child.has_message(0.1):
                if isinstance(finding := child.receive(), Refusal):
                    raise finding
                if finding is None:
                    break
                if spec and patience == math.inf:
                    patience = MIN_PATIENCE_SECONDS + PATIENCE * (time.monotonic() - started)
                spec, deadline = finding, time.monotonic() + patience
    except ChildDied as death:
        if spec is None:
            text = f"The process that was making {settings.id} {death}. Check its __init__."
            raise Refusal(text) from None
    finally:
        child.end()
    assert spec is not None
    return spec


def _send_findings(pipe: Connection, settings: EnvSettings, several: bool) -> None:
    forgive_output()
    discard(sys.stdout)
    try:
        for spec in _findings(settings, several):
            pipe.send(spec)
    except Refusal as refusal:
        pipe.send(refusal)
    except Exception as error:
        pipe.send(Refusal(f"Trying {settings.id} raised {describe(error)}"))
    pipe.send(None)


def _findings(settings: EnvSettings, several: bool) -> Iterator[EnvSpec]:
    """Each is what holds if the env hangs or crashes before the next."""
    threads = threading.active_count()
    refuse_text_for_switches(settings)
    yield (spec := inspect_env(settings))
    can_fork = threading.active_count() == threads or settings.backend == "async"
    if spec.is_stock and not spec.is_wrapped:
        return
    with ExitStack() as stack:
        others: list[Envs] = []
        if several and not spec.is_stock:
            if can_fork:  # now, so that it inherits no open simulator
                others.append(stack.enter_context(closing(AsyncEnvs(settings, spec, [[1]]))))
            if settings.backend != "async":
                others.append(GymEnvs(settings, spec, [[1]]))
        trial = _Trial(stack.enter_context(closing(GymEnvs(settings, spec, [[0]]))))
        trial.look_for_breaches()
        if spec.is_stock:
            return
        yield spec
        if trial.is_self_contained():
            spec = replace(spec, self_contained=True, sharing="python")
        yield spec
        shared = checksum(capture(roots := shared_roots(makers(settings))))
        alone = trial.repeated() if others else None
        is_shared = checksum(capture(roots)) != shared or settings.backend == "async"
        for other in others:
            clashing = replace(spec, sharing="world", one_at_a_time=other is others[0])
            yield replace(clashing, clash="opening a second copy hangs or crashes")
            with kept_globals():
                stack.enter_context(closing(other)).reset()
            if other.errors and not trial.fails_to_start():
                yield replace(clashing, clash=f"a second copy fails: {_cause(other.errors[0])}")
                return
            yield spec
            if alone and trial.is_disturbed(other, alone):
                yield replace(clashing, clash="stepping one copy changes what another returns")
                return
            with kept_globals():
                other.close()
            if alone and trial.play() != alone:
                alone = None
        if alone:
            yield replace(spec, sharing="python" if is_shared else "none")


def _cause(error: BaseException) -> str:
    return (str(error) if isinstance(error, Refusal) else describe(error)).rstrip(".")


class _Trial:
    def __init__(self, envs: GymEnvs) -> None:
        self.envs, space = envs, deepcopy(envs.spec.action_space)
        space.seed(0)
        samples = [space.sample() for _ in range(PASS_STEPS)]
        self.actions = list(np.array(samples, np.float32).reshape(PASS_STEPS, 1, 1, -1))

    def look_for_breaches(self) -> None:
        envs = self.envs
        envs.reset()
        started = time.monotonic()
        steps = len(self.go_on(self.actions[:STEPS]))
        pace = max(time.monotonic() - started, 1e-9) / max(steps, 1)
        del self.actions[max(2, int(STAGE_SECONDS / pace)) :]
        deadline = time.monotonic() + STAGE_SECONDS
        for _ in range(RESETS):
            if not envs.errors and time.monotonic() < deadline:
                envs.abandon_episodes()
        if isinstance(error := envs.errors.get(0), Breach):
            raise Refusal(f"{envs.spec.id} {error}")

    def go_on(self, actions: list[np.ndarray], other: Envs | None = None) -> list[bytes]:
        """What each step returns, up to any error. `other` takes a step before each."""
        envs, seen = self.envs, []
        for action, others_action in zip(actions, reversed(actions), strict=True):
            if envs.errors:
                break
            if other:
                with kept_globals():
                    other.step(others_action, np.ones((1, 1), bool))
            envs.step(action, np.ones((1, 1), bool))
            outputs = (envs.next_obs, envs.obs, envs.reward, envs.terminated, envs.truncated)
            seen.append(b"".join(array.tobytes() for array in outputs))
        return seen

    def play(self, other: Envs | None = None) -> list[bytes] | None:
        """From the seed. None after an error."""
        self.envs.reset()
        seen = self.go_on(self.actions, other)
        return None if self.envs.errors else seen

    def fails_to_start(self) -> bool:
        self.envs.reset()
        return bool(self.envs.errors)

    def is_self_contained(self) -> bool:
        """Whether a snapshot alone takes it back in time."""
        envs = self.envs
        envs.reset()
        self.go_on(self.actions[:2])
        if envs.errors:
            return False
        snapshot = envs.snapshot(0)
        first = self.across_a_reset()
        envs.put_back(0, snapshot)
        return self.across_a_reset() == first

    def across_a_reset(self) -> list[bytes]:
        seen = self.go_on(self.actions)
        self.envs.abandon_episodes()
        return [*seen, self.envs.obs.tobytes(), *self.go_on(self.actions[:STEPS])]

    def repeated(self) -> list[bytes] | None:
        """What it does from its seed, if that is always the same. The gaps between the passes
        differ by one step and one reset, so that no counter can come round in both."""
        first, second = self.play(), self.play()
        self.envs.reset()
        self.go_on(self.actions[:1])
        return first if first == second == self.play() else None

    def is_disturbed(self, other: Envs, alone: list[bytes]) -> bool:
        """Twice, and no longer once the other stands still: a single glitch is no proof."""
        return all(self.play(other) != alone for _ in range(2)) and self.play() == alone
