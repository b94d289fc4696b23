"""Where transitions wait to be learnt from: one rollout, one episode, or a replay buffer."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from numba import literal_unroll
from torch import Tensor

from rlrun.experience.fields import Field
from rlrun.jit import bind, in_place

Arrays = Mapping[str, np.ndarray]  # by field


class TransitionBuffer:
    """A ring of each env's latest raw transitions: for each field, [member, env, step, ...]."""

    def __init__(self, fields: Sequence[Field], members: int, num_envs: int, capacity: int) -> None:
        self.fields, self.num_envs = fields, num_envs
        self.arrays = {field.name: field.zeros(members, num_envs, capacity) for field in fields}
        self.capacity = capacity  # steps of each env
        self.cursor = 0  # the step that is written next

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def samples(self, name: str) -> Tensor:
        """A view of one field as [member, row, ...]: the first env's steps, then the second's."""
        return torch.from_numpy(self.arrays[name]).flatten(1, 2)

    def newest_rows(self, steps: int) -> np.ndarray:
        """Those of `samples` that hold each env's last `steps` steps."""
        newest = (self.cursor - 1 - np.arange(min(steps, self.capacity))) % self.capacity
        return np.add.outer(np.arange(self.num_envs) * self.capacity, newest).ravel()

    def writer(
        self, produced: Arrays, inputs: Arrays, active: np.ndarray, not_finite: np.ndarray
    ) -> Callable[[int], bool]:
        """A call that stores each active env's transition at the step that it is given.

        `produced` has an array for each field, [member, env, ...]. A field that is among the
        policy's `inputs` is stored from there, and the input then moves on to what was produced.
        The call returns whether a number was not finite. That member's envs are then no longer
        active, and `not_finite` holds its `Quantity`.
        """
        sources = {**produced, **inputs}
        copies = [
            (_flat(sources[field.name], 2), _flat(self[field.name], 3), int(field.quantity))
            for field in self.fields
        ]
        for name, current in inputs.items():  # each is like a ring of one step
            copies.append((_flat(produced[name], 2), _flat(np.expand_dims(current, 2), 3), 0))
        return bind(_store, tuple(copies), active, not_finite, integers=1)


def _flat(array: np.ndarray, leading: int) -> np.ndarray:
    """A view with one axis after the leading ones, whatever the field's shape."""
    assert array.flags.c_contiguous  # or else this would be a copy, which is never refilled
    return array.reshape(*array.shape[:leading], -1)


@in_place()
def _store(
    copies: tuple[tuple[np.ndarray, np.ndarray, int], ...],
    active: np.ndarray,
    not_finite: np.ndarray,
    cursor: int,
) -> bool:
    """Each copy is a source, its ring and its `Quantity`. `literal_unroll` lets their dtypes
    differ."""
    members, num_envs = active.shape
    found = False
    for copy in literal_unroll(copies):
        source, ring, quantity = copy
        step = min(cursor, ring.shape[2] - 1)
        for m in range(members):
            finite = True
            for e in range(num_envs):
                if active[m, e]:
                    for i in range(source.shape[2]):
                        ring[m, e, step, i] = source[m, e, i]
                        finite &= np.isfinite(ring[m, e, step, i])
            if quantity and not finite:
                not_finite[m] = max(not_finite[m], quantity)
                found = True
    for m in range(members if found else 0):
        for e in range(num_envs if not_finite[m] else 0):
            active[m, e] = False
    return found
