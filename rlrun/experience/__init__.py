"""Transitions: what they consist of, and how they are collected, stored, scaled and sampled."""
