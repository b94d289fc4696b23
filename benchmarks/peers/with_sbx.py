"""SBX: Stable-Baselines3's loop with the networks in JAX."""

from functools import partial
from typing import Any

import sbx
from flax import linen

from peers.baselines import train
from peers.protocol import Work, serve


def policy(work: Work) -> dict[str, Any]:
    return {"net_arch": work.hidden, "activation_fn": getattr(linen, work.activation)}


if __name__ == "__main__":
    serve(partial(train, sbx, policy))
