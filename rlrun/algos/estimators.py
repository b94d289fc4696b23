"""Returns and advantages. Shapes are [member, sample] unless stated; none carries a gradient."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from rlrun.algos.batch import Batch, Replayed, Rollout, Transitions


def td_target(batch: Transitions, next_value: Tensor, gamma: Tensor) -> Tensor:
    """r + gamma V(s'), where V(s') is zero after termination but not after a time limit."""
    return batch.reward + gamma * torch.where(batch.terminated, 0, next_value.detach())


def discounted_sum(batch: Rollout, x: Tensor, discount: Tensor) -> Tensor:
    """y[t] = x[t] + discount y[t + 1], cut at the end of each episode and of the rollout.

    Each round doubles the number of steps that y[t] covers, so 128 steps take 7 rounds.
    """
    reach = torch.where(batch.terminated | batch.truncated, 0, discount)
    y, reach = x.unflatten(1, (-1, batch.steps)), reach.unflatten(1, (-1, batch.steps))
    span = 1
    while span < batch.steps:
        y = y + reach * pad(y[..., span:], (0, span))
        reach = reach * pad(reach[..., span:], (0, span))
        span *= 2
    return y.flatten(1)


def gae(batch: Rollout, delta: Tensor, gamma: Tensor, gae_lambda: Tensor) -> Tensor:
    """A[t] = sum over k of (gamma lambda)^k delta[t + k] (Schulman et al., 2016)."""
    return discounted_sum(batch, delta.detach(), gamma * gae_lambda)


def episode_return(batch: Rollout, gamma: Tensor, next_value: Tensor | None) -> Tensor:
    """G[t] = sum over k of gamma^k r[t + k]. V(s'), if given, replaces what a time limit cut."""
    reward = batch.reward
    if next_value is not None:
        reward = torch.where(batch.truncated, td_target(batch, next_value, gamma), reward)
    return discounted_sum(batch, reward, gamma)


def cut_to_one_step(batch: Replayed, cut: Tensor) -> Replayed:
    """The same batch, in which the samples that are `cut` look only one step ahead."""
    later = torch.arange(batch.rewards.shape[-1], device=cut.device) > 0
    return replace(
        batch,
        rewards=torch.where(cut.unsqueeze(-1) & later, 0, batch.rewards),
        span=torch.where(cut, 1, batch.span),
        last_obs=torch.where(cut.unsqueeze(-1), batch.next_obs, batch.last_obs),
        last_terminated=torch.where(cut, batch.terminated, batch.last_terminated),
    )


@torch.no_grad()
def replay_targets(
    batch: Replayed, value_of: Callable[[Tensor], Tensor], gamma: Tensor, logged: int | None = None
) -> tuple[Tensor, Tensor]:
    """The n-step target, r[0] + ... + gamma^(n-1) r[n-1] + gamma^n V(s[n]), to learn from,
    and the one-step target, to log. Where the two differ, only `logged` samples get the second."""
    n = batch.rewards.shape[-1]
    if n == 1:
        return (one_step := td_target(batch, value_of(batch.next_obs), gamma)), one_step
    few = replace(batch, reward=batch.reward[:, :logged], terminated=batch.terminated[:, :logged])
    one_step = td_target(few, value_of(batch.next_obs[:, :logged]), gamma)
    discounts = gamma.unsqueeze(-1) ** torch.arange(n, device=gamma.device)
    last_value = torch.where(batch.last_terminated, 0, value_of(batch.last_obs))
    return (discounts * batch.rewards).sum(-1) + gamma**batch.span * last_value, one_step


def standardize(batch: Batch, x: Tensor) -> Tensor:
    """(x - mean) / (sample deviation + 1e-8). A lone sample has no deviation and stays as it is."""
    count = batch.count(x).unsqueeze(-1)
    centered = x - batch.mean(x).unsqueeze(-1)
    variance = batch.sum(centered.square()).unsqueeze(-1) / (count - 1).clamp(min=1)
    return torch.where(count > 1, centered / (variance.sqrt() + 1e-8), x)
