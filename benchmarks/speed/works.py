"""The work that the parts have in common."""

from dataclasses import replace

from peers.protocol import Work

from speed.machine import SWEEP_CORES

PPO = Work(
    algo="ppo",
    algo_settings={
        "rollout_steps": 128,
        "epochs": 4,
        "batch_size": 128,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "entropy_weight": 0.0,
    },
    env_id="CartPole-v1",
    num_envs=4,
    hidden=(64, 64),
    activation="tanh",
    optimizer="adam",
    max_grad_norm=0.5,
    rates=(3e-4,),
)
A2C = replace(
    PPO,
    algo="a2c",
    algo_settings={"rollout_steps": 5, "gamma": 0.99, "gae_lambda": 1.0, "entropy_weight": 0.0},
    num_envs=8,
    optimizer="rmsprop",
    rates=(7e-4,),
)
TD0 = replace(
    PPO,
    experiment="td0_cartpole",
    algo="actor_critic",
    algo_settings={"gamma": 0.99},
    num_envs=1,
    hidden=(32,),
    max_grad_norm=None,
    rates=(0.01,),
)
REPLAY = {"gamma": 0.99, "buffer_size": 10_000, "warmup_steps": 64, "gradient_steps": 1}
DQN = replace(
    PPO,
    algo="dqn",
    algo_settings=REPLAY
    | {
        "batch_size": 64,
        "rollout_steps": 4,
        "double": False,
        "target_every_updates": 250,
        "final_epsilon": 0.05,
        "exploration_fraction": 0.1,
    },
    num_envs=1,
    activation="relu",
    max_grad_norm=10.0,
)
SAC = replace(
    DQN,
    algo="sac",
    algo_settings=REPLAY | {"batch_size": 256, "rollout_steps": 1, "tau": 0.005},
    env_id="Pendulum-v1",
    hidden=(256, 256),
    max_grad_norm=None,
)
TD3 = replace(SAC, algo="td3", algo_settings={**SAC.algo_settings, "noise_std": 0.1})
RATES = (5e-5, 1e-4, 2e-4, 3e-4, 5e-4, 1e-3, 2e-3, 3e-3)


def tweak(work: Work, **settings: float) -> Work:
    return replace(work, algo_settings={**work.algo_settings, **settings})


def sweep(work: Work, jobs: int) -> Work:
    """Over eight rates, and as many seeds as it takes."""
    return replace(work, rates=RATES, seeds=tuple(range(jobs // len(RATES))), cores=SWEEP_CORES)
