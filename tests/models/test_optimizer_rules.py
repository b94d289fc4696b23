"""Update rules, schedules and clipping against torch.optim, with other settings for each member."""

import pytest
import torch
from algo_support import advance_to, close, learner_of, watch
from support import FUSED, plan, quick, started
from torch.optim import lr_scheduler

from rlrun.models.optimizers import UPDATE_RULES

STEPS = 12
COMMON = [{"lr": 0.1, "max_grad_norm": "null"}, {"lr": 0.03, "max_grad_norm": 4}]
ADAMS = [{"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}, {"beta1": 0.5, "beta2": 0.8, "eps": 0.1}]
OWN = {
    "sgd": [{"momentum": 0}, {"momentum": 0.8}],
    "rmsprop": [{"alpha": 0.99, "eps": 1e-5}, {"alpha": 0.5, "eps": 0.1}],
    "adam": ADAMS,
    "adamax": ADAMS,
    "adamw": [ADAMS[0] | {"weight_decay": 0.01}, ADAMS[1] | {"weight_decay": 0.5}],
}
TORCH = {name: getattr(torch.optim, rule.__name__) for name, rule in UPDATE_RULES.items()}
SCHEDULES = {
    "constant": lambda optimizer: lr_scheduler.ConstantLR(optimizer, 1.0),
    "linear": lambda optimizer: lr_scheduler.LinearLR(optimizer, 1.0, 0.0, STEPS),
    "cosine": lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, STEPS),
}


def by_torch(name, values, schedule, start, gradients):
    values, weights = dict(values), torch.nn.Parameter(start.clone())
    limit = values.pop("max_grad_norm")
    if "beta1" in values:
        values["betas"] = (values.pop("beta1"), values.pop("beta2"))
    optimizer = TORCH[name]([weights], **values)
    scheduler = SCHEDULES[schedule](optimizer)
    for gradient in gradients:
        weights.grad = gradient.clone()
        if limit != "null":
            torch.nn.utils.clip_grad_norm_(weights, limit)
        optimizer.step()
        scheduler.step()
    return weights


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("name", UPDATE_RULES)
def test_each_member_follows_torch_optim(name, schedule):
    members = [common | own for common, own in zip(COMMON, OWN[name], strict=True)]
    line = (*quick("a2c"), f"optimizer={name}", f"optimizer.schedule={schedule}")
    trainer = learner_of(
        *(
            plan(*line, f"total_steps={STEPS}", *(f"optimizer.{k}={v}" for k, v in values.items()))
            for values in members
        )
    ).trainer
    weights = trainer.actor.network.weights
    start = weights.detach().clone()
    # Their norms grow from about 0.7 to 8, so that only the later ones are clipped.
    gradients = torch.randn(STEPS, *weights.shape, generator=torch.Generator().manual_seed(0))
    gradients *= torch.arange(1, STEPS + 1).view(-1, 1, 1) / 10
    for step, gradient in enumerate(gradients):
        trainer.clock.steps_before_rollout.fill_(step)
        metrics = trainer.descend(actor=(weights * gradient).sum(1))
        close(metrics["grad_norm/actor"], gradient.norm(dim=1))
    for m, values in enumerate(members):
        close(weights[m], by_torch(name, values, schedule, start[m], gradients[:, m]))


@pytest.mark.parametrize("algo", [algo for algo in FUSED if algo != "dqn"])
@pytest.mark.parametrize("still", ["actor", "critic"])
def test_actor_and_critic_have_their_own_rates(algo, still):
    rates = {"actor": 0.01, "critic": 0.01, still: 0}
    line = (f"optimizer.lr={rates['actor']}", f"optimizer.critic_lr={rates['critic']}")
    with started(plan(*quick(algo), *line)) as routine:
        trainer = routine.learner.trainer
        before = {role: getattr(trainer, role).network.weights.clone() for role in rates}
        advance_to(routine, 40)
    for role, weights in before.items():
        moved = (getattr(trainer, role).network.weights - weights).abs().max()
        assert (moved < 1e-5) == (role == still)  # scaling weights to length 1 again rounds them


def test_a_schedule_follows_the_steps_taken_before_each_rollout():
    line = ("optimizer.lr=1e-3", "optimizer.schedule=linear", "total_steps=32")
    with started(plan(*quick("a2c"), "env.num_envs=2", "algo.rollout_steps=4", *line)) as routine:
        calls = watch(routine.learner.trainer, "update")
        advance_to(routine, 48)
    close([1000 * metrics["lr/actor"].item() for _, metrics in calls], [1, 0.75, 0.5, 0.25, 0, 0])
