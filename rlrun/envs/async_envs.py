"""Slow simulators, each copy in a process of its own.

This has the shape of Gymnasium's `AsyncVectorEnv`: a pipe to each process, all sent to before any
is waited for. That class itself steps every copy or none, gives them all up when one fails, and
loses them to Ctrl-C before a checkpoint can ask for their positions. Each process here serves a
`GymEnvs` of one copy, so the two backends cannot disagree.
"""

import pickle
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from typing import Any

import numpy as np

from rlrun.envs.gym_envs import GymEnvs
from rlrun.envs.interface import Envs, EnvSpec, Position, Restored
from rlrun.envs.positions import LOST, join_positions, split_position
from rlrun.settings import EnvSettings
from rlrun.system.children import Child, ChildDied, close_all

_Index = tuple[int, int]  # a copy's member, and its place among that member's copies


def _outputs(envs: Envs) -> list[np.ndarray]:
    return [envs.obs, envs.next_obs, envs.reward, envs.raw_reward, envs.terminated, envs.truncated]


def _serve(pipe: Connection, settings: EnvSettings, spec: EnvSpec, seed: int) -> None:
    """Answer each (method, arguments) with (result, outputs, error), until asked to close."""
    envs = GymEnvs(settings, spec, [[seed]])
    with suppress(EOFError, ConnectionError):
        for method, arguments in iter(pipe.recv, None):
            if method == "step":
                arguments = (
                    np.frombuffer(arguments[0], np.float32)[None, None],
                    np.ones((1, 1), bool),
                )
            result = getattr(envs, method)(*arguments)
            error = _portable(envs.errors.pop(0)) if envs.errors else None
            # Bytes cross a pipe several times faster than pickled arrays.
            pipe.send((result, [array.tobytes() for array in _outputs(envs)], error))
    envs.close()


def _portable(error: BaseException) -> BaseException:
    """The exception, or a stand-in if it does not survive pickling, with its traceback as text."""
    trace = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the env's process:\n{trace}")
    return error


class _Worker(Child):
    """The parent's end of one copy's process."""

    is_busy = False  # it has yet to answer

    def ask(self, method: str, arguments: tuple[Any, ...]) -> None:
        self.is_busy = True
        self.send((method, arguments))

    def answer(self) -> tuple[Any, list[bytes], BaseException | None]:
        try:
            answer, self.is_busy = self.receive(), False
            return answer
        except ChildDied as death:
            text = f"the env's process died with exit code {death.exitcode}"
            return None, [], ChildProcessError(text)


class AsyncEnvs(Envs):
    def __init__(
        self, settings: EnvSettings, spec: EnvSpec, seeds: Sequence[Sequence[int]]
    ) -> None:
        super().__init__(spec, len(seeds), len(seeds[0]))
        self._settings, self._seeds = settings, seeds
        self._views = {
            (member, index): [a[member, index : index + 1].data.cast("B") for a in _outputs(self)]
            for member, index in np.ndindex(self.reward.shape)
        }
        self._start()

    def _start(self) -> None:
        self._workers: dict[_Index, _Worker] = {}
        # Also runs at exit, which would otherwise wait for ever on processes left unclosed.
        self._stop = Finalize(self, close_all, (self._workers.values(),), exitpriority=0)
        for member, index in self._views:
            seed = self._seeds[member][index]
            self._workers[member, index] = _Worker(_serve, self._settings, self.spec, seed)

    def _call(self, method: str, arguments: Mapping[_Index, tuple[Any, ...]]) -> list[Any]:
        """Run a method in several processes at once. Those that fail give their exception."""
        for copy, own in arguments.items():
            self._workers[copy].ask(method, own)
        results = []
        for copy in arguments:
            result, outputs, error = self._workers[copy].answer()
            if error is not None:
                self.errors.setdefault(copy[0], error)
            elif method in ("reset", "step", "restore"):
                for view, data in zip(self._views[copy], outputs, strict=True):
                    view[:] = data
            results.append(result if error is None else error)
        return results

    def reset(self) -> None:
        self.errors.clear()
        if not self._workers:
            self._start()
        self._call("reset", dict.fromkeys(self._workers, ()))

    def step(self, action: np.ndarray, active: np.ndarray) -> None:
        arguments = {copy: (action[copy].tobytes(),) for copy in self._workers if active[copy]}
        for (member, _), result in zip(arguments, self._call("step", arguments), strict=True):
            if isinstance(result, BaseException):
                self._fail(member, result, active)

    def save(self, member: int) -> Position:
        own = [copy for copy in self._workers if copy[0] == member]
        saved = self._ask("save", own)
        return join_positions([split_position(saved[c])[0] if c in saved else LOST for c in own])

    def wrapper_state(self, member: int) -> Position:
        return self._ask("wrapper_state", [(member, 0)]).get((member, 0), {})

    def _ask(self, method: str, copies: Sequence[_Index]) -> dict[_Index, Position]:
        """The answers of those copies that are neither dead nor hung."""
        idle = {copy: (0,) for copy in copies if not self._workers[copy].is_busy}
        answers = zip(idle, self._call(method, idle), strict=True)
        return {copy: answer for copy, answer in answers if isinstance(answer, dict)}

    def restore(self, member: int, state: Position) -> Restored:
        arguments = {
            (member, index): (0, join_positions([position]))
            for index, position in enumerate(split_position(state))
        }
        results = self._call("restore", arguments)
        each = [r if isinstance(r, Restored) else Restored([True], []) for r in results]
        doubts = dict.fromkeys(doubt for result in each for doubt in result.doubts)
        return Restored([result.lost[0] for result in each], list(doubts))

    def close(self) -> None:
        self._stop()
        self._workers = {}
