"""Snapshots of what Python objects hold, put back into objects that were made anew."""

import enum
import random
import threading
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import count
from types import SimpleNamespace
from uuid import UUID

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

from rlrun.envs.state.capture import capture, note_origin
from rlrun.envs.state.objects import Root
from rlrun.envs.state.restore import restore

Point = namedtuple("Point", "x y")
Phase = enum.Enum("Phase", "DAY NIGHT")


@dataclass(frozen=True, slots=True)
class Item:
    weight: float


def carried(first, second, change=lambda thing: None):
    """Changes `first`, and puts its state into `second`. Returns the doubts."""
    roots = [{"env": Root(thing)} for thing in (first, second)]
    origins = list(map(note_origin, roots))
    change(first)
    return restore(roots[1], capture(roots[0], origins[0]), origins[1])


hashables = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
values = st.recursive(
    hashables | st.binary() | st.sets(hashables) | st.builds(Item, st.floats(0, 1)),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(hashables, inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(values, values)
def test_any_plain_value_replaces_any_other(saved, live):
    thing = SimpleNamespace(value=live, stray=1)
    assert restore({"env": Root(thing)}, capture({"env": Root(SimpleNamespace(value=saved))})) == []
    assert vars(thing) == {"value": saved}


@pytest.mark.parametrize(
    "value",
    [
        *(np.float32(0.1), np.arange(6).reshape(2, 3).T, np.zeros(2, [("a", "i4"), ("b", "f8")])),
        *(np.arange(50_000.0), list(range(999)), torch.ones(2), Point(1, [2]), Phase.NIGHT),
        *(
            deque([1], 2),
            defaultdict(list, a=[1]),
            Counter("aab"),
            OrderedDict(b=1, a=2),
            date.max,
            Decimal("0.1"),
            count(3),
            np.dtype("int8"),
            Discrete(3, start=1),
            np.mean,
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_with_its_type(value):
    second = SimpleNamespace(value=None)
    doubts = carried(SimpleNamespace(value=None), second, lambda env: vars(env).update(value=value))
    if value is np.mean:  # compiled code is not looked up
        assert (doubts, second.value) == (["env.value"], None)
    else:
        assert (doubts, type(second.value), repr(second.value)) == ([], type(value), repr(value))


@pytest.mark.parametrize(
    "make", [np.random.default_rng, np.random.RandomState, random.Random], ids=lambda f: f.__name__
)
def test_a_generator_goes_on_from_where_it_was(make):
    first, second = SimpleNamespace(rng=make(0)), SimpleNamespace(rng=make(1))
    held = second.rng
    assert (
        carried(first, second, lambda env: vars(env).update(more=make(env.rng.random() > 2))) == []
    )
    assert (held.random(), second.more.random()) == (first.rng.random(), first.more.random())


def test_what_referred_to_what_still_does():
    def change(env):
        env.start = env.start.copy()
        env.here += 1
        env.pair = [env.here, env.here[1:]]

    first, second = (SimpleNamespace(start=(zeros := np.zeros(2)), here=zeros) for _ in range(2))
    assert carried(first, second, change) == []
    second.here += 1
    assert [second.start.tolist(), *(a.tolist() for a in second.pair)] == [[0, 0], [2, 2], [2]]


def test_a_data_set_is_neither_stored_nor_damaged():
    def make():
        table, specs = np.arange(40_000.0).reshape(-1, 2), [{"id": [n]} for n in range(500)]
        return SimpleNamespace(table=table, row=table[0], specs=specs, spec=specs[0])

    first, second = make(), make()
    origin = note_origin(roots := {"env": Root(first)})
    assert sum(part.nbytes for part in capture(roots, origin).values()) < 1000
    assert not carried(first, second, lambda e: vars(e).update(row=e.table[7], spec=e.specs[7]))
    assert (second.row.tolist(), second.spec) == ([14, 15], {"id": [7]})
    assert (second.table[0].tolist(), second.specs[0]) == ([0, 1], {"id": [0]})


def test_what_a_function_closes_over_comes_back():
    def make(count=0):
        def tick():
            nonlocal count
            return (count := count + 1)

        return SimpleNamespace(tick=tick)

    second = make()
    assert carried(make(), second, lambda env: [env.tick(), env.tick()]) == []
    assert second.tick() == 3


def test_what_cannot_be_put_back_is_left_and_named():
    first, second = (
        SimpleNamespace(port=port, lock=threading.Lock(), day=UUID(int=1), born=UUID(int=0))
        for port in (80, 81)
    )
    before = dict(vars(second))
    doubts = carried(first, second, lambda env: vars(env).update(day=UUID(int=2)))
    assert doubts == ["env.day", "env.lock", "env.port"]
    assert vars(second) == before
