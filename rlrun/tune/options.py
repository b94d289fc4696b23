"""A search's own options, and their defaults."""

from typing import Literal

COUNTS = {"trials": 32, "seeds": 4, "batch": 8, "confirm": 8}
Sampler = Literal["tpe", "random"]
SAMPLER: Sampler = "tpe"
