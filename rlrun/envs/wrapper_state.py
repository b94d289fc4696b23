"""What an env's wrappers learn about its observations in training."""

import gymnasium as gym

from rlrun.envs.state.capture import capture
from rlrun.envs.state.objects import Root, Snapshot, checksum
from rlrun.envs.state.restore import restore
from rlrun.envs.wrappers import named_chain
from rlrun.usercode.modules import is_stock
from rlrun.usercode.objects import attributes

_WRAPPER_MACHINERY = ("env", "_saved_kwargs", "_cached_spec", "_metadata")


class WrapperStateTracker:
    """The wrappers that may prepare observations with what they have seen so far, as running
    statistics do. A policy needs their state as much as its own weights."""

    def __init__(self, env: gym.Env) -> None:
        self.wrappers = {n: link for n, link in named_chain(env).items() if _prepares(link)}
        self.others = {n: Root(link, ()) for n, link in named_chain(env).items()}
        self.at_first = self._checksums()

    def _checksums(self) -> dict[tuple[str, str], int | None]:
        return {
            (label, name): checksum(capture(self.others | {label: Root(link, [name])}))
            for label, link in self.wrappers.items()
            for name in attributes(link)
            if name not in _WRAPPER_MACHINERY
        }

    def learnt(self) -> Snapshot:
        """What has changed since they were made. Empty if nothing has."""
        changed = [
            key for key, now in self._checksums().items() if self.at_first.get(key, 0) != now
        ]
        roots = {
            label: Root(link, names)
            for label, link in self.wrappers.items()
            if (names := [name for owner, name in changed if owner == label])
        }
        return capture(self.others | roots) if roots else {}


def load_wrapper_state(env: gym.Env, learnt: Snapshot) -> None:
    if learnt:
        restore({name: Root(link, ()) for name, link in named_chain(env).items()}, learnt)
        for link in filter(keeps_statistics, named_chain(env).values()):
            link.update_running_mean = False  # type: ignore[attr-defined]


def keeps_statistics(link: gym.Env) -> bool:
    return isinstance(link, gym.wrappers.NormalizeObservation)


def _prepares(link: gym.Env) -> bool:
    if not isinstance(link, gym.Wrapper) or isinstance(link, gym.RewardWrapper | gym.ActionWrapper):
        return False
    return keeps_statistics(link) or not is_stock(type(link).__module__)
