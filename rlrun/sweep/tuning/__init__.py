"""The trials of a search: which to train, which to stop, and in which chunks."""
