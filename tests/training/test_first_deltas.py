"""The first TD errors, which `log.figures` prints."""

import pytest
from algo_support import advance_to, real, watch_transitions
from support import plan, quick, started


@pytest.mark.parametrize(
    "line",
    [
        [*quick("actor_critic")],  # two in each update
        [*quick("reinforce"), "env.max_episode_steps=50"],  # among padding
        [*quick("ppo")],  # from `prepare`
    ],
)
def test_they_are_the_first_five_that_the_trainer_reported(line):
    with started(plan(*line)) as routine:
        calls = watch_transitions(routine.learner.trainer)
        advance_to(routine, 16)
    metrics = [(batch, out if isinstance(out, dict) else out[1]) for batch, out in calls]
    deltas = [x for batch, each in metrics for x in real(batch, each["td_delta"]).tolist()]
    assert routine.first_deltas.of(0) == deltas[:5]
