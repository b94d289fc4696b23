"""Any Gymnasium env, stepped copy after copy in this process.

Simulators cannot be pickled faithfully, so a copy's position has two parts. One is a recipe: the
state of its random generator before the last reset, and the actions since. The other is a snapshot
of what the env, its wrappers and their modules hold in Python, which is laid over the replay.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.envs import contract
from rlrun.envs.interface import Envs, EnvSpec, Position, Restored
from rlrun.envs.positions import join_positions, pack_rng, split_position, unpack_rng
from rlrun.envs.reward_meter import RewardMeter
from rlrun.envs.single import make_env, makers
from rlrun.envs.spaces import action_decoder, action_size
from rlrun.envs.state.capture import capture, note_origin
from rlrun.envs.state.objects import Origin, Root, Snapshot, checksum
from rlrun.envs.state.restore import restore
from rlrun.envs.state.shared import flush_files, named_values, shared_origin, shared_roots
from rlrun.envs.wrapper_state import WrapperStateTracker, load_wrapper_state
from rlrun.envs.wrappers import chain_roots
from rlrun.settings import EnvSettings
from rlrun.usercode.modules import is_stock
from rlrun.usercode.seeding import generator_state, seed_globals, set_generator_state

MAX_REPLAY_STEPS = 100_000  # an episode that has run this long is no longer recorded
FAILURES = (Exception, SystemExit)
# Gymnasium's envs whose simulator remembers earlier episodes.
_NOT_REPLAYABLE = ("BipedalWalker", "CarRacing")


class _Copy:
    """One env, its views into the grid's arrays, and the recipe for its position."""

    env: gym.Env  # made by the first reset, as are the next two
    meter: RewardMeter | None
    tracker: WrapperStateTracker

    def __init__(self, grid: Envs, member: int, index: int, seed: int) -> None:
        self.member = member
        self.seed = seed
        self.index = member * grid.reward.shape[1] + index  # in the flattened grid
        width = 4 * action_size(grid.spec.action_space)
        self.action_bytes = slice(self.index * width, (self.index + 1) * width)
        self.obs = grid.obs[member, index].reshape(grid.spec.obs_shape)
        self.next_obs = grid.next_obs[member, index].reshape(grid.spec.obs_shape)
        self.rng_state: Any = None  # None in the seeded first episode
        self.actions = bytearray()  # float32

    def unwrapped_obs(self) -> np.ndarray:
        """Its checksum. A replay may be right though wrappers with other state show another."""
        return np.array([checksum(self.meter.obs) or 0] if self.meter else [], np.int64)


class GymEnvs(Envs):
    def __init__(
        self,
        settings: EnvSettings,
        spec: EnvSpec,
        seeds: Sequence[Sequence[int]],
        wrapper_states: Sequence[Position] = (),
    ) -> None:
        super().__init__(spec, len(seeds), len(seeds[0]))
        self._settings, self._wrapper_states = settings, wrapper_states
        self._copies = [
            _Copy(self, member, index, int(seed))
            for member, row in enumerate(seeds)
            for index, seed in enumerate(row)
        ]
        self._origins: dict[int, Origin] = {}  # by member
        self._read = contract.obs_reader(space := spec.observation_space)
        # An array like this needs no closer look. By its name, a dtype is NumPy's one instance.
        is_box = isinstance(space, gym.spaces.Box)
        self._usual = (np.dtype(str(space.dtype)), space.shape) if is_box else (None, None)
        self._decode = action_decoder(spec.action_space)
        self._max_replay_bytes = MAX_REPLAY_STEPS * 4 * action_size(spec.action_space)
        outcomes = (self.reward, self.raw_reward, self.terminated, self.truncated)
        self._outcomes: list[Any] = [array.reshape(-1).data for array in outcomes]

    def reset(self) -> None:
        self.errors.clear()
        if not self.spec.is_stock:
            # Not the seed itself, with which the run draws its first weights and its noise.
            seed_globals(self._copies[0].seed + 2**31)
        for copy in self._copies:
            try:
                if not hasattr(copy, "env"):
                    self._make(copy)
                self._begin_episode(copy, copy.seed)
            except FAILURES as error:
                self.errors.setdefault(copy.member, contract.explained(error))
        if not self._wrapper_states:  # these are never saved
            for member in set(range(len(self.obs))) - self.errors.keys() - self._origins.keys():
                self._origins[member] = note_origin(self._roots(member))
            if not self.spec.is_stock:
                shared_origin(*makers(self._settings))

    def reseed(self, seeds: Sequence[Sequence[int]]) -> None:
        """For the next `reset`. Only a new copy can draw its `env.randomize` from another seed."""
        if self._settings.randomize:
            self.close()
        for copy, seed in zip(self._copies, np.ravel(seeds).tolist(), strict=True):
            copy.seed = seed

    def abandon_episodes(self) -> None:
        for copy in self._copies:
            try:
                self._begin_episode(copy)
            except FAILURES as error:
                self.errors.setdefault(copy.member, contract.explained(error))

    def _make(self, copy: _Copy) -> None:
        copy.env = make_env(self._settings, copy.seed)
        copy.meter = RewardMeter(copy.env) if self.spec.is_wrapped else None
        if not self.spec.is_stock:  # a class's spaces may have drawn numbers before
            for space in (copy.env.action_space, copy.env.observation_space):
                space.seed()
        if self._wrapper_states:
            load_wrapper_state(copy.env, self._wrapper_states[copy.member])
        elif copy is self._own(copy.member)[0]:
            copy.tracker = WrapperStateTracker(copy.env)

    def step(self, action: np.ndarray, active: np.ndarray) -> None:
        if not math.isfinite(sum(action.ravel().tolist())):  # quicker than NumPy, on so few
            self._fail_non_finite(action, active)
            action = np.nan_to_num(action, posinf=0, neginf=0)
        # This loop is the hot path of every env that numba does not step, hence the local names.
        limit, (dtype, shape), ndarray = self._max_replay_bytes, self._usual, np.ndarray
        rewards, raw_rewards, all_terminated, all_truncated = self._outcomes
        raw, failed = action.tobytes(), -1
        for copy, decoded, stepping in zip(self._copies, self._decode(action), active.tobytes()):  # noqa: B905
            if not stepping or copy.member == failed:
                continue
            try:
                obs, reward, terminated, truncated, _ = copy.env.step(decoded)
                if type(obs) is not ndarray or obs.dtype is not dtype or obs.shape != shape:
                    obs = self._read(obs)
                if type(reward) is not float:
                    reward = contract.as_reward(reward)
                index = copy.index
                copy.next_obs[...] = obs
                rewards[index] = reward
                if copy.meter:
                    raw_rewards[index] = copy.meter.take(reward)
                if terminated is not False or truncated is not False:
                    terminated = contract.as_flag(terminated, "terminated")
                    truncated = contract.as_flag(truncated, "truncated")
                all_terminated[index] = terminated
                all_truncated[index] = truncated
                if terminated or truncated:
                    self._begin_episode(copy)
                else:
                    copy.obs[...] = obs
                    if len(copy.actions) < limit:
                        copy.actions += raw[copy.action_bytes]
            except FAILURES as error:
                failed = copy.member
                self._fail(failed, contract.explained(error), active)

    def _begin_episode(self, copy: _Copy, seed: int | None = None) -> None:
        generator = copy.env.np_random if seed is None else None
        copy.rng_state = generator_state(generator) if _is_numpy(generator) else None
        copy.actions.clear()
        copy.obs[...] = self._read(contract.first_obs(copy.env.reset(seed=seed)))
        if copy.meter:
            copy.meter.restart()

    def _own(self, member: int) -> list[_Copy]:
        return [copy for copy in self._copies if copy.member == member]

    def _roots(self, member: int) -> dict[str, Root]:
        roots: dict[str, Root] = {}
        if self.spec.is_stock and not self.spec.is_wrapped:  # a replay brings back all of it
            return roots
        for index, copy in enumerate(self._own(member)):
            roots |= chain_roots(copy.env, f"[{index}]" * bool(index))
        return roots if self.spec.is_stock else roots | shared_roots(makers(self._settings))

    def snapshot(self, member: int) -> Snapshot:
        return capture(self._roots(member), self._origins[member])

    def put_back(self, member: int, snapshot: Snapshot) -> list[str]:
        """Returns the names of what cannot be shown to be as it was."""
        return restore(self._roots(member), snapshot, self._origins[member])

    def wrapper_state(self, member: int) -> Position:
        return self._own(member)[0].tracker.learnt()

    def save(self, member: int) -> Position:
        positions = [
            {
                "obs": copy.obs.flatten(),
                "unwrapped_obs": copy.unwrapped_obs(),
                "rng": pack_rng(copy.rng_state),
                "actions": np.frombuffer(bytes(copy.actions), np.float32),
            }
            for copy in self._own(member)
        ]
        positions[0] |= self.snapshot(member)
        return join_positions(positions)

    def restore(self, member: int, state: Position) -> Restored:
        copies, positions = self._own(member), split_position(state)
        try:
            back = [self._replay(*pair) for pair in zip(copies, positions, strict=True)]
            has_snapshot = "tree" in positions[0]
            unshown = self.put_back(member, positions[0]) if has_snapshot else []
            is_whole = has_snapshot and self.spec.self_contained
            back = [
                (came or is_whole) and position["obs"].size > 0
                for came, position in zip(back, positions, strict=True)
            ]
            for copy, position, came in zip(copies, positions, back, strict=True):
                if came:
                    copy.obs[...] = position["obs"].reshape(copy.obs.shape)
                    copy.actions[:] = position["actions"].tobytes()
                    copy.rng_state = unpack_rng(position["rng"]) if position["rng"].size else None
                    if copy.meter:
                        copy.meter.restart()  # forgets what the replay was paid
                else:
                    self._begin_episode(copy)
        except FAILURES as error:
            self.errors.setdefault(member, contract.explained(error))
            return Restored([True] * len(copies), [])
        doubts = [] if all(back) else ["it could not go on in mid-episode, so a new one began"]
        if unshown:
            doubts.append(f"{', '.join(unshown[:3])} may not be as before")
        elif not (is_whole or _is_replayable(copies[0].env)):
            doubts.append("it may have state outside Python, which cannot be saved")
        return Restored([not came for came in back], doubts)

    def _replay(self, copy: _Copy, position: Position) -> bool:
        """Whether it has led to where the copy was."""
        actions = position["actions"]
        if not position["obs"].size or actions.nbytes >= self._max_replay_bytes:
            return False
        with suppress(*FAILURES):  # once it has gone astray, an action may well be illegal
            if position["rng"].size:
                set_generator_state(copy.env.np_random, unpack_rng(position["rng"]))
            self._begin_episode(copy, None if position["rng"].size else copy.seed)
            for action in self._decode(actions):
                obs, _, terminated, truncated, _ = copy.env.step(action)
                if terminated or truncated:
                    return False
                copy.obs[...] = self._read(obs)
            unwrapped = position.get("unwrapped_obs", ())
            return np.array_equal(copy.obs.ravel(), position["obs"]) or (
                len(unwrapped) > 0 and np.array_equal(copy.unwrapped_obs(), unwrapped)
            )
        return False

    def close(self) -> None:
        self._origins.clear()
        with ExitStack() as stack:  # closes them all, even if one raises
            if not self.spec.is_stock:
                stack.callback(lambda: flush_files(named_values(makers(self._settings))))
            for copy in self._copies:
                if (env := vars(copy).pop("env", None)) is not None:
                    stack.callback(env.close)


def _is_numpy(generator: Any) -> bool:
    return isinstance(generator, (np.random.Generator, np.random.RandomState))


def _is_replayable(env: gym.Env) -> bool:
    core = type(env.unwrapped)
    return is_stock(core.__module__) and core.__name__ not in _NOT_REPLAYABLE
