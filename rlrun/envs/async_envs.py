"""Slow simulators, each copy in a process of its own.

This has the shape of Gymnasium's `AsyncVectorEnv`: a pipe to each process, all sent to before any
is waited for. That class itself steps every copy or none, gives them all up when one fails, and
loses them to Ctrl-C before a checkpoint can ask for their positions. Each process here serves a
`GymEnvs` of one copy, so the two backends cannot disagree.
"""

import pickle
import time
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
from rlrun.system.processes import CONTEXT, exit_with_parent, leave_signals_to_parent

_CLOSE_SECONDS = 5.0  # the time that simulators get to close before they are killed

_Slot = tuple[int, int]  # member, env


def _outputs(envs: Envs) -> list[np.ndarray]:
    return [envs.obs, envs.next_obs, envs.reward, envs.raw_reward, envs.terminated, envs.truncated]


def _serve(pipe: Connection, settings: EnvSettings, spec: EnvSpec, seed: int) -> None:
    """Answer each (method, arguments) with (result, outputs, error), until told to exit."""
    leave_signals_to_parent()
    exit_with_parent()
    envs = GymEnvs(settings, spec, [[seed]])
    with suppress(EOFError, ConnectionError):
        while (request := pipe.recv())[0] != "exit":
            method, arguments = request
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


class _Worker:
    """The parent's end of one copy's process."""

    def __init__(self, settings: EnvSettings, spec: EnvSpec, seed: int) -> None:
        self.pipe, far_end = CONTEXT.Pipe()
        self.process = CONTEXT.Process(target=_serve, args=(far_end, settings, spec, seed))
        self.process.start()
        far_end.close()
        self.is_busy = False  # it has yet to answer

    def send(self, method: str, *arguments: Any) -> None:
        self.is_busy = True
        with suppress(OSError):  # `receive` reports a dead process
            self.pipe.send((method, arguments))

    def receive(self) -> tuple[Any, list[bytes], BaseException | None]:
        try:
            answer, self.is_busy = self.pipe.recv(), False
            return answer
        except (EOFError, OSError):
            self.process.join(_CLOSE_SECONDS)
            code = self.process.exitcode
            return None, [], ChildProcessError(f"the env's process died with exit code {code}")


def _stop(workers: Mapping[_Slot, _Worker]) -> None:
    for worker in workers.values():
        worker.send("exit")
    deadline = time.monotonic() + _CLOSE_SECONDS
    for worker in workers.values():
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()
        worker.process.join()
        worker.pipe.close()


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
        self._workers: dict[_Slot, _Worker] = {}
        # Also runs at exit, which would otherwise wait for ever on processes left unclosed.
        self._stop = Finalize(self, _stop, (self._workers,), exitpriority=0)
        for member, index in self._views:
            seed = self._seeds[member][index]
            self._workers[member, index] = _Worker(self._settings, self.spec, seed)

    def _call(self, method: str, arguments: Mapping[_Slot, tuple[Any, ...]]) -> list[Any]:
        """Run a method in several processes at once. Those that fail give their exception."""
        for slot, own in arguments.items():
            self._workers[slot].send(method, *own)
        results = []
        for slot in arguments:
            result, outputs, error = self._workers[slot].receive()
            if error is not None:
                self.errors.setdefault(slot[0], error)
            elif method in ("reset", "step", "restore"):
                for view, data in zip(self._views[slot], outputs, strict=True):
                    view[:] = data
            results.append(result if error is None else error)
        return results

    def reset(self) -> None:
        self.errors.clear()
        if not self._workers:
            self._start()
        self._call("reset", dict.fromkeys(self._workers, ()))

    def step(self, action: np.ndarray, active: np.ndarray) -> None:
        arguments = {slot: (action[slot].tobytes(),) for slot in self._workers if active[slot]}
        for (member, _), result in zip(arguments, self._call("step", arguments), strict=True):
            if isinstance(result, BaseException):
                self._fail(member, result, active)

    def save(self, member: int) -> Position:
        own = [slot for slot in self._workers if slot[0] == member]
        saved = self._ask("save", own)
        return join_positions([split_position(saved[s])[0] if s in saved else LOST for s in own])

    def preparation(self, member: int) -> Position:
        return self._ask("preparation", [(member, 0)]).get((member, 0), {})

    def _ask(self, method: str, slots: Sequence[_Slot]) -> dict[_Slot, Position]:
        """The answers of those copies that are neither dead nor hung."""
        idle = {slot: (0,) for slot in slots if not self._workers[slot].is_busy}
        answers = zip(idle, self._call(method, idle), strict=True)
        return {slot: answer for slot, answer in answers if isinstance(answer, dict)}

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
