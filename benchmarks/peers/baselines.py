"""Training through the interface that Stable-Baselines3 and SBX share."""

import inspect
import multiprocessing
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv

from peers.protocol import Report, Request, Work

# Makes the policy's keyword arguments.
Policy = Callable[[Work], dict[str, Any]]

ARGUMENT_NAMES = {
    "entropy_weight": "ent_coef",
    "epochs": "n_epochs",
    "final_epsilon": "exploration_final_eps",
    "warmup_steps": "learning_starts",
}


def train(library: ModuleType, policy: Policy, request: Request) -> Report:
    """Run the jobs, on a process per core if there are several."""
    work = request.work
    job = partial(train_job, getattr(library, work.algo.upper()), policy, request)
    if len(work.jobs) == 1:
        return job(*work.jobs[0])
    with multiprocessing.Pool(work.cores) as pool:
        return Report.combine(pool.starmap(job, work.jobs, chunksize=1), work.cores)


def arguments(algorithm: type[BaseAlgorithm], work: Work, envs: VecEnv) -> dict[str, Any]:
    """Each algorithm keeps its default optimizer: Adam, or RMSprop for A2C."""
    named = {ARGUMENT_NAMES.get(name, name): value for name, value in work.algo_settings.items()}
    named["train_freq" if "buffer_size" in named else "n_steps"] = named.pop("rollout_steps")
    if work.algo == "dqn":
        assert not named.pop("double"), "neither library has Double DQN"
        del named["target_every_updates"]
        named["target_update_interval"] = work.target_every_steps
    if std := named.pop("noise_std", None):
        ones = np.ones(envs.action_space.shape)
        named["action_noise"] = NormalActionNoise(0 * ones, std * ones)
    # SBX's DQN cannot clip, so it does a little less than the others.
    if work.max_grad_norm and "max_grad_norm" in inspect.signature(algorithm).parameters:
        named["max_grad_norm"] = work.max_grad_norm
    return named


def train_job(
    algorithm: type[BaseAlgorithm], policy: Policy, request: Request, rate: float, seed: int
) -> Report:
    work = request.work
    torch.set_num_threads(work.threads)
    make = partial(make_vec_env, work.env_id)
    processes = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    envs = make(work.num_envs, seed, **(processes if work.backend == "async" else {}))
    model = algorithm(
        "MlpPolicy" if envs.observation_space.shape is not None else "MultiInputPolicy",
        envs,
        learning_rate=rate,
        policy_kwargs=policy(work),
        seed=seed,
        device=work.device,
        **arguments(algorithm, work, envs),
    )
    assert model.device.type == work.device, f"the peers' torch cannot use {work.device}"
    # The first updates are where SBX compiles, so they count as start-up.
    untimed_steps = model.learn(work.shortest).num_timesteps
    start = time.perf_counter()
    model.learn(request.steps - untimed_steps, reset_num_timesteps=False)
    seconds = time.perf_counter() - start
    envs.close()

    eval_envs = make(work.eval_episodes, seed + work.num_envs)
    eval_return, _ = evaluate_policy(model, eval_envs, work.eval_episodes)
    return Report(model.num_timesteps - untimed_steps, seconds, float(eval_return))
