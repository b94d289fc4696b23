# Streaming actor-critic: an update after every step, with eligibility traces.
# Actions: Discrete, Box, MultiDiscrete, MultiBinary
name: stream_ac
gamma: 0.99                # discount
trace_lambda: 0.8          # a TD error reaches back k steps with the weight (gamma * this)^k
entropy_weight: 0.01       # bonus for a more random policy, in units of the TD error's size
value_weight: 0.5          # weight of the critic's loss
variance: state_std        # continuous actions: learned (one per component), state or state_std (heads)
initial_std: 0.7           # of learned and state_std, in half action ranges
bounded_mean: false        # continuous actions: squash the mean into the bounds with tanh
