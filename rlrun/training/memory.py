"""Estimates of the memory that a run needs, made before any of it is allocated."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import psutil

from rlrun.algos.feeds import AsyncRollouts, Episodes, Feed, Replay
from rlrun.envs.interface import EnvSpec
from rlrun.errors import Refusal
from rlrun.experience.fields import Field, transition_bytes
from rlrun.registry import trainer_class
from rlrun.settings import RunSettings
from rlrun.system import limits
from rlrun.training.chunk import Chunk

FLOAT_BYTES = 4
COPIES_OF_WEIGHTS = 16  # up to three networks, each with a gradient, two moments and a target
COPIES_FOR_TRACES = 6  # for each env: two networks' traces, their gradients, and a product of both
COPIES_OF_ACTIVATIONS = {"none": 8, "layer": 16}  # a norm keeps its input and its output too
GYMNASIUM_ENV_BYTES, NUMBA_ENV_BYTES = 20_000, 8_000
# Python and torch in the command itself, and what a forked worker or env comes to own of them.
COMMAND_BYTES, WORKER_BYTES, ENV_PROCESS_BYTES = 250 * 2**20, 100 * 2**20, 10 * 2**20
IN_OTHER_PROCESSES = ("algo.workers=", "env.backend=")  # parts that `ulimit` does not add up
UNFILLED = ", though the run never fills it,"  # a part that is reserved, but never occupied


def model_bytes(settings: RunSettings, spec: EnvSpec) -> dict[str, int]:
    """By the key that decides each part. An encoder's own weights are unknown until it is built."""
    network, envs = settings.network, settings.env.num_envs
    first = () if network.target else (spec.obs_size,)
    layers = {"network.hidden": network.hidden, "network.critic_hidden": network.critic_widths}
    weights = {
        f"{key}={list(widths)}": sum(a * b for a, b in pairwise((*first, *widths, 1)))
        for key, widths in layers.items()
    }
    largest = max(weights, key=weights.__getitem__)  # stands for all the networks
    env_bytes = NUMBA_ENV_BYTES if spec.is_numba else GYMNASIUM_ENV_BYTES
    has_traces = trainer_class(settings.algo.name, settings.algo.target).has_traces
    copies = COPIES_OF_WEIGHTS + has_traces * envs * COPIES_FOR_TRACES
    parts = {
        largest: weights[largest] * copies * FLOAT_BYTES,
        f"env.num_envs={envs}": envs * (env_bytes + 3 * spec.obs_size * FLOAT_BYTES),
    }
    if settings.env.backend == "async":
        parts[f"env.backend=async with env.num_envs={envs}"] = envs * ENV_PROCESS_BYTES
    return parts


def experience_bytes(
    settings: RunSettings, spec: EnvSpec, feed: Feed, fields: Iterable[Field]
) -> dict[str, int]:
    stored = transition_bytes(fields)
    network = settings.network
    units = max(sum(network.hidden), sum(network.critic_widths))
    in_update = (2 * spec.obs_size + units * COPIES_OF_ACTIVATIONS[network.norm]) * FLOAT_BYTES
    envs = settings.env.num_envs
    if isinstance(feed, Replay):
        filled = min(feed.buffer_size, settings.total_steps)
        return {
            f"algo.buffer_size={feed.buffer_size}": filled * stored,
            f"algo.buffer_size={feed.buffer_size}{UNFILLED}": (feed.buffer_size - filled) * stored,
            f"algo.batch_size={feed.batch_size}": feed.batch_size
            * (in_update + feed.n_steps * FLOAT_BYTES),
            f"algo.rollout_steps={feed.steps}": feed.steps * envs * stored,
        }
    if isinstance(feed, Episodes):
        key, steps = "env.max_episode_steps", spec.max_episode_steps or 0
    else:
        key, steps = "algo.rollout_steps", feed.steps
    parts = {f"{key}={steps} with env.num_envs={envs}": steps * envs * (stored + in_update)}
    if isinstance(feed, AsyncRollouts):
        each = WORKER_BYTES + sum((parts | model_bytes(settings, spec)).values())
        parts[f"algo.workers={feed.workers}"] = (feed.workers - 1) * each
    return parts


def member_bytes(settings: RunSettings, spec: EnvSpec, feed: Feed, fields: Iterable[Field]) -> int:
    parts = model_bytes(settings, spec) | experience_bytes(settings, spec, feed, fields)
    return sum(_occupied(parts).values())


def _occupied(parts: dict[str, int]) -> dict[str, int]:
    return {key: size for key, size in parts.items() if not key.endswith(UNFILLED)}


def room_for_chunk(machine_bytes: int, is_remote: bool) -> int:
    """In a worker that has the machine to itself."""
    room = machine_bytes - COMMAND_BYTES - WORKER_BYTES
    return room if is_remote else min(room, limits.address_space_bytes())


def workers_that_fit(chunks: Iterable[Chunk], machine_bytes: int | None = None) -> int:
    """How many of the chunks can train at once, whichever they are. It is at least one."""
    room = (machine_bytes or limits.memory_bytes()) - COMMAND_BYTES
    needs = sorted((WORKER_BYTES + c.width * c.member_bytes for c in chunks), reverse=True)
    return max(1, sum(total <= room for total in accumulate(needs)))


def refuse_excess(parts: dict[str, int]) -> None:
    """Of one job alone. Where that fits, a sweep gets narrower chunks and fewer workers."""
    own = {key: size for key, size in parts.items() if not key.startswith(IN_OTHER_PROCESSES)}
    installed = psutil.virtual_memory().total
    if task_bytes := limits.SLURM_TASK_BYTES.get():
        bounds = [
            (_occupied(parts), task_bytes - COMMAND_BYTES, "hydra.launcher.memory_gb"),
            (parts, max(installed, task_bytes), "a node"),
        ]
    else:
        bounds = [
            (parts, installed - COMMAND_BYTES, "this machine"),
            (_occupied(parts), limits.memory_bytes() - COMMAND_BYTES, "its cgroup's limit"),
            (own, limits.address_space_bytes(), "ulimit"),
        ]
    for needs, room, limiter in bounds:
        if (total := sum(needs.values())) > room:
            raise Refusal(
                f"{max(needs, key=needs.__getitem__)} does not fit in memory: the run would need "
                f"about {total / 2**30:,.1f} GiB, and {limiter} leaves it "
                f"{max(room, 0) / 2**30:,.1f}. Lower it, or allow more memory."
            )
