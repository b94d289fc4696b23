# Expected Sarsa with a softmax policy.
# Actions: Discrete
name: expected_sarsa
_target_: expected_sarsa.ExpectedSarsa
gamma: 0.99                # discount
temperature: 0.5           # of the softmax over Q; lower is greedier
rollout_steps: 8           # steps of each env per update
