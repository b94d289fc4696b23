"""Tries a user's trainer and network against the four rules of docs/extending.md."""
