"""`rlrun tune`: from overrides to a search space, through the trials, to the winner's file."""
