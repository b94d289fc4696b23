"""Envs as users really write them: `sloppy_envs:Name-v0`."""

import copy
import ctypes
import datetime
import fcntl
import functools
import io
import itertools
import os
import random
import sys
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

VISITS = {"steps": 0}
WORLD = {"time": 0}
PRICES = np.random.rand(20_000, 2)


class Plain(gym.Env):
    """Five steps that each pay 2."""

    observation_space = spaces.Box(-1e6, 1e6, (2,))
    action_space = spaces.Discrete(2)

    def observe(self):
        return np.float32([self.time, 0])

    def pay(self, action):
        return 2.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), self.pay(action), self.time == 5, False, {}


class Dice(Plain):
    """Ignores its seed, and draws from the source named."""

    def __init__(self, source):
        self.source, self.unseeded = source, np.random.default_rng()

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observe(), {}

    def pay(self, action):
        return {
            "numpy": np.random.rand,
            "python": random.random,
            "torch": lambda: torch.rand(()),
            "space": lambda: self.observation_space.sample()[0] / 1e6,
            "own": self.unseeded.random,
            "fresh": lambda: np.random.default_rng().random(),
            "np_random": lambda: self.np_random.random(),
        }[self.source]()


class Counting(Plain):
    """Pays by what all copies have done, in a class and in the module."""

    episodes = 0

    def reset(self, **keywords):
        Counting.episodes += 1
        return super().reset(**keywords)

    def pay(self, action):
        VISITS["steps"] += 1
        return Counting.episodes + VISITS["steps"] % 2 + np.random.rand()


@dataclass
class Order:
    size: float


class Market(Plain):
    """A cursor into a data set, a view of it, and a queue of objects, across episodes."""

    def __init__(self):
        self.day, self.book, self.level = 0, deque(maxlen=3), np.zeros(2)

    def observe(self):
        self.today = PRICES[self.day]
        return self.today + self.level

    def pay(self, action):
        self.day += 1
        self.level += action
        self.book.append(Order(self.today[0] * random.random()))
        return sum(order.size for order in self.book)


class Rig(Plain):
    """A lock stands for a port, or for a licence."""

    def __init__(self, port, waits=False):
        self.lock = Path(port).open("w")  # noqa: SIM115
        fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB * (not waits))

    def close(self):
        self.lock.close()


class OneWorld(Plain):
    """All the copies in a process drive one simulator."""

    time = property(lambda _: WORLD["time"], lambda _, time: WORLD.update(time=time))


class Remote(Plain):
    """All the copies on the machine drive one simulator."""

    def __init__(self, port):
        self.port = port

    time = property(
        lambda self: int(Path(self.port).read_text()),
        lambda self, time: Path(self.port).write_text(str(time)),
    )


class Breaks(Plain):
    """On its `at_step`-th step, or on any step of an evaluation while the file `flag` exists."""

    def __init__(self, how, at_step=None, flag=None):
        self.how, self.at_step, self.flag, self.steps = how, at_step, flag, 0

    def step(self, action):
        self.steps += 1
        in_evaluation = self.flag and self.np_random_seed > 100 and Path(self.flag).exists()
        if not (self.steps == self.at_step or in_evaluation):
            return super().step(action)
        Path(f"{os.getpid()}.broken").touch()
        if self.how == "exit":
            sys.exit()
        if self.how == "crash":
            os._exit(3)
        while self.how == "hang":
            time.sleep(60)
        if self.how == "hang_in_c":  # a lock that is taken twice, which no signal interrupts
            mutex = ctypes.create_string_buffer(64)
            [ctypes.CDLL(None).pthread_mutex_lock(mutex) for _ in range(2)]
        return np.zeros(1), 0.0, False, False, {}


class Chatty(Plain):
    def pay(self, action):
        print("\N{SNOWMAN} stepping" * 50)
        return 2.0


class Thermostat(Plain):
    """Hot or cold throughout, far from zero."""

    def observe(self):
        if not self.time:
            self.hot = self.np_random.integers(2)
        return np.float32([40 + 20 * self.hot, self.np_random.normal()])


class Centred(gym.ObservationWrapper):
    """A running mean of the user's own."""

    def __init__(self, env):
        super().__init__(env)
        self.total, self.count = np.zeros(2), 0

    def observation(self, obs):
        self.total += obs
        self.count += 1
        return obs - self.total / self.count


class Twice(gym.Wrapper):
    """Repeats each action behind the other wrappers' back, and pays nothing."""

    def step(self, action):
        obs, _, terminated, *rest = self.env.step(action)
        if not terminated:
            obs, _, terminated, *rest = self.unwrapped.step(action)
        return obs, 0.0, terminated, *rest


class Levels(gym.Wrapper):
    """Makes a new env for each episode, and looks ahead on a copy of it."""

    def reset(self, **keywords):
        self.env = Plain()
        return self.env.reset(**keywords)

    def step(self, action):
        copy.copy(self.unwrapped).step(action)
        return self.env.step(action)


class Tasks(gym.Wrapper):
    """Goes through envs that differ, an episode of each."""

    def __init__(self, env):
        super().__init__(env)
        self.tasks = {"plain": env, "other": gym.make("CartPole-v1", sutton_barto_reward=True)}
        self.tasks["other"].reset(seed=0)
        self.resets = 0

    def reset(self, **arguments):
        self.resets += 1
        self.env = self.tasks["other" if self.resets % 3 else "plain"]
        return self.env.reset(**arguments)


class Filter:
    total, count = np.zeros(2), 0

    def __call__(self, obs):
        self.total, self.count = self.total + obs, self.count + 1
        return obs - self.total / self.count


FILTER = Filter()


class SharedFilter(gym.ObservationWrapper):
    def observation(self, obs):
        return FILTER(obs)


def filtered():
    return gym.wrappers.TransformObservation(Thermostat(), Filter(), None)


def draw(rng=np.random.default_rng(1)):  # noqa: B008
    draw.calls += 1
    return rng.random() + draw.calls


draw.calls = 0


@functools.cache
def hidden():
    return np.random.default_rng(1)


class Calendar(Plain):
    """Keeps its state in a date, an iterator, a default argument and a function's attribute."""

    serials = itertools.count()

    def __init__(self):
        self.day, self.shifts = datetime.date(2020, 1, 1), itertools.cycle([1, 2, 3])

    def pay(self, action):
        self.day += datetime.timedelta(next(self.shifts))
        return self.day.day + next(Calendar.serials) + draw()


class Cached(Plain):
    """What it draws on each reset comes from inside a cache."""

    def observe(self):
        return np.float32([self.time or hidden().random(), 0])


class Reader(Plain):
    """All its copies read one file."""

    lines = io.StringIO("1\n" * 10_000)

    def pay(self, action):
        return float(Reader.lines.readline())


class Holder(gym.Env):
    """Holds a wrapped env without being a wrapper."""

    def __init__(self):
        self.inner = normalised()
        self.observation_space, self.action_space = self.inner.observation_space, Plain.action_space

    def reset(self, **keywords):
        return self.inner.reset(**keywords)

    def step(self, action):
        return self.inner.step(action)


class Codes(Plain):
    """Bytes that reach `top` from the third step on."""

    observation_space = spaces.Box(0, 255, (3, 3, 3), np.uint8)

    def __init__(self, top):
        self.top = top

    def observe(self):
        return np.full((3, 3, 3), self.top if self.time > 2 else 1, np.uint8)


class Legacy(Plain):
    """Its `np_random` is a RandomState, as in DeepMind's envs."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self._np_random = np.random.RandomState(seed)
        self.time = 0
        return self.observe(), {}

    def pay(self, action):
        return self.np_random.rand()


def forget():
    """Puts the module's own state back, as each command finds it."""
    Counting.episodes = VISITS["steps"] = draw.calls = 0
    Calendar.serials, draw.__defaults__ = itertools.count(), (np.random.default_rng(1),)
    vars(FILTER).clear()


def normalised():
    return gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(Thermostat()))


for maker in (
    *(Plain, Dice, Counting, Market, Rig, OneWorld, Remote, Breaks, Chatty, Thermostat, Holder),
    *(Codes, Legacy, Calendar, Cached, Reader, filtered, normalised),
):
    gym.register(f"{maker.__name__}-v0", maker, max_episode_steps=6)
