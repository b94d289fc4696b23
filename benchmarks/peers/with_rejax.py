"""Rejax: the env, the loop and the evaluation in one JAX program."""

import math
import time

import jax
import numpy as np
import rejax
from flax import linen, struct
from rejax.algos.algorithm import Algorithm
from rejax.evaluate import evaluate

from peers.protocol import Report, Request, Work, serve


class DQN(rejax.DQN):
    """Rejax updates after every step. This one takes several steps first, as the others do."""

    rollout_steps: int = struct.field(pytree_node=False, default=1)

    def collect_transitions(self, state, epsilon, uniform=False):
        def step(state, _):
            return rejax.DQN.collect_transitions(self, state, epsilon, uniform)

        state, steps = jax.lax.scan(step, state, length=self.rollout_steps)
        return state, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), steps)


def arguments(work: Work) -> dict[str, object]:
    settings = work.algo_settings
    if work.algo == "ppo":
        samples = work.num_envs * settings["rollout_steps"]
        return {
            "num_steps": settings["rollout_steps"],
            "num_epochs": settings["epochs"],
            "num_minibatches": samples // settings["batch_size"],
            "gae_lambda": settings["gae_lambda"],
            "ent_coef": settings["entropy_weight"],
        }
    replay = {
        "buffer_size": settings["buffer_size"],
        "batch_size": settings["batch_size"],
        "fill_buffer": settings["warmup_steps"],
        "polyak": 1 - settings.get("tau", 1.0),
    }
    if work.algo == "dqn":
        return replay | {
            "rollout_steps": settings["rollout_steps"],
            "target_update_freq": work.target_every_steps,
            "ddqn": settings["double"],
        }
    return replay | ({"exploration_noise": settings["noise_std"]} if work.algo == "td3" else {})


def create(work: Work) -> Algorithm:
    kind = {"ppo": rejax.PPO, "dqn": DQN, "sac": rejax.SAC, "td3": rejax.TD3}[work.algo]
    algo = kind.create(
        env=work.env_id,
        num_envs=work.num_envs,
        gamma=work.algo_settings["gamma"],
        max_grad_norm=work.max_grad_norm or math.inf,
        **arguments(work),
    )
    # `create` takes no widths for DQN and TD3.
    shape = {
        "hidden_layer_sizes": tuple(work.hidden),
        "activation": getattr(linen, work.activation),
    }
    networks = ["agent"] if work.algo == "dqn" else ["actor", "critic"]
    return algo.replace(**{name: getattr(algo, name).clone(**shape) for name in networks})


def train(request: Request) -> Report:
    work = request.work
    jax.config.update("jax_num_cpu_devices", work.cores)
    template = create(work)

    def train_job(rate: jax.Array, seed: jax.Array, steps: jax.Array) -> tuple[jax.Array, ...]:
        """Rejax's `train` with one evaluation, and a length that needs no new compile."""
        algo = template.replace(learning_rate=rate)
        state = algo.init_state(jax.random.PRNGKey(seed))
        state = jax.lax.while_loop(lambda s: s.global_step < steps, algo.train_iteration, state)
        act = algo.make_act(state)
        _, returns = evaluate(act, state.rng, algo.env, algo.env_params, work.eval_episodes)
        return state.global_step - work.algo_settings.get("warmup_steps", 0), returns.mean()

    if len(work.jobs) == 1:
        program, inputs = jax.jit(train_job), (*work.jobs[0], request.steps)
    else:
        # A device per core, each with a vmap, is faster than one vmap on XLA's own threads.
        axes = (0, 0, None)
        program = jax.pmap(jax.vmap(train_job, in_axes=axes), in_axes=axes)
        columns = [np.reshape(column, (work.cores, -1)) for column in zip(*work.jobs, strict=True)]
        inputs = (*columns, request.steps)
    compiled = program.lower(*inputs).compile()

    start = time.perf_counter()
    steps, returns = map(np.asarray, compiled(*inputs))
    seconds = time.perf_counter() - start
    return Report(int(steps.sum()), seconds, float(returns.mean()))


if __name__ == "__main__":
    serve(train)
