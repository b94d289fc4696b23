# CrossQ: soft actor-critic with batch- and weight-normalised critics.
# Actions: Box
name: crossq
gamma: 0.995               # discount
buffer_size: 1_000_000     # transitions kept for replay
batch_size: 128            # samples in one gradient step
warmup_steps: 5000         # random actions, and no updates, up to this step
rollout_steps: 1           # steps of each env between rounds of updates
gradient_steps: 1          # updates of the critics in each round
n_steps: 4                 # rewards in a target before it bootstraps
max_drift: 2.0             # an action this many deviations from today's policy gets a one-step target
tau: 0.1                   # share by which the target critics follow at each update
pessimism: null            # 0 takes the critics' mean, 1 the smaller; null is 1 once an episode has terminated
policy_delay: 2            # updates of the critics for each of the actor
temperature: 0.01          # first weight of the entropy, which is then tuned at the rate optimizer.lr
target_entropy: null       # null is minus the number of action components
noise_hold_steps: [1, 4, 16, 64]  # exploration noise has a part for each, which is held for so many steps
