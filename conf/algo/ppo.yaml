# Proximal policy optimization: several clipped epochs on each rollout.
# Actions: Discrete, Box, MultiDiscrete, MultiBinary
name: ppo
gamma: 0.99                # discount
gae_lambda: 0.95           # 0 is the one-step TD error, 1 the n-step return
rollout_steps: 128         # steps of each env per rollout
epochs: 10                 # passes over each rollout
batch_size: 128            # samples in one gradient step
clip_range: 0.2            # no gain from moving a probability ratio further than this from 1
target_kl: null            # skip a rollout's other updates once policy/approx_kl is above this
standardize: true          # give each minibatch's advantages mean 0 and deviation 1
entropy_weight: 0.0        # bonus for a more random policy
value_weight: 0.5          # weight of the critic's loss
variance: learned          # continuous actions: learned (one per component) or state (a head)
initial_std: 0.5           # of the learned variance, in half action ranges
bounded_mean: false        # continuous actions: squash the mean into the bounds with tanh
