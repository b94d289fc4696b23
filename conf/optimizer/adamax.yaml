# Adamax (Kingma and Ba, 2015): Adam with the gradient's running peak in place of its deviation.
name: adamax
lr: 2.0e-3                 # the actor's rate
beta1: 0.9                 # decay of the gradient's running mean
beta2: 0.999               # decay of its running peak
eps: 1.0e-8                # added to the denominator
