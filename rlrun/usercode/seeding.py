"""The generators that any code can reach: Python's, NumPy's and torch's.

rlrun itself draws from none of them. They are seeded for users' code, which often does.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

# Far from the keys 0, 1, 2... of a run's other streams.
_GLOBALS_STREAM = 2**32 - 2
# Its `randbits` seeds each NumPy generator that is given no seed, such as a space's.
_NUMPY_SEEDS: Any = np.random.bit_generator
_ENTROPY = random.Random(0)  # takes the operating system's place there
UNSEEDED = "entropy"  # its name among the global generators


def global_generators() -> dict[str, Any]:
    import torch

    numpy, python = np.random.mtrand._rand, random._inst
    return {
        "Python": python,
        "NumPy": numpy,
        "torch": torch.default_generator,
        UNSEEDED: _ENTROPY,
    }


def generator_state(generator: Any) -> Any:
    """Of a generator of Python, NumPy or torch."""
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def seed_globals(seed: int) -> None:
    """Also every NumPy generator that is made without a seed from now on."""
    python, numpy, torch, entropy = global_generators().values()
    seeds = np.random.SeedSequence(seed, spawn_key=(_GLOBALS_STREAM,)).generate_state(3).tolist()
    python.seed(seeds[0])
    numpy.seed(seeds[1])
    entropy.seed(seeds[2])
    torch.manual_seed(seed)
    _NUMPY_SEEDS.randbits = entropy.getrandbits


@contextmanager
def kept_globals() -> Iterator[None]:
    """Whatever is drawn or seeded inside leaves no trace."""
    states = [(each, generator_state(each)) for each in global_generators().values()]
    randbits = _NUMPY_SEEDS.randbits
    try:
        yield
    finally:
        _NUMPY_SEEDS.randbits = randbits
        for generator, state in states:
            set_generator_state(generator, state)


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    with kept_globals():
        seed_globals(seed)
        yield
