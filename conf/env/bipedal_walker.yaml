# Walk over uneven ground. Continuous actions. Needs the box2d extra.
id: BipedalWalker-v3
