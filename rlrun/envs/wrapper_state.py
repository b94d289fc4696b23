"""What an env's wrappers learn about its observations in training."""

from typing import Any

import gymnasium as gym

from rlrun.envs.state.capture import capture, note_origin
from rlrun.envs.state.objects import Root, Snapshot, checksum
from rlrun.envs.state.restore import restore
from rlrun.envs.state.shared import named_values
from rlrun.envs.wrappers import named_chain
from rlrun.usercode.modules import is_stock
from rlrun.usercode.objects import attributes

_WRAPPER_MACHINERY = ("env", "_saved_kwargs", "_cached_spec", "_metadata")


class WrapperStateTracker:
    """Follows the wrappers that may prepare observations with what they have seen so far, as
    running statistics do. A policy needs their state as much as its own weights."""

    def __init__(self, env: gym.Env) -> None:
        self.env = env
        self.origin = note_origin(self._bare() | _watched(env))
        self.origin.scalars.clear()
        self.at_first = self._checksums()

    def _bare(self) -> dict[str, Root]:
        """So that a reference to a link leads no further."""
        return {label: Root(link, ()) for label, link in named_chain(self.env).items()}

    def _checksums(self) -> dict[tuple[str, str], int | None]:
        bare = self._bare()
        return {
            (label, name): checksum(capture(bare | {label: Root(owner, [name])}, self.origin))
            for label, (owner, names) in _watched(self.env).items()
            for name in names or ()
        }

    def learnt(self) -> Snapshot:
        """What has changed since they were made. Empty if nothing has."""
        changed = [key for key, now in self._checksums().items() if self.at_first.get(key) != now]
        roots = {
            label: Root(root.owner, names)
            for label, root in _watched(self.env).items()
            if (names := [name for owner, name in changed if owner == label])
        }
        return capture(self._bare() | roots, self.origin) if roots else {}


def load_wrapper_state(env: gym.Env, learnt: Snapshot) -> None:
    if learnt:
        links = named_chain(env)
        restore({label: Root(link, ()) for label, link in links.items()} | _watched(env), learnt)
        for link in filter(keeps_statistics, links.values()):
            link.update_running_mean = False  # type: ignore[attr-defined]


def keeps_statistics(link: gym.Env) -> bool:
    return isinstance(link, gym.wrappers.NormalizeObservation)


def _watched(env: gym.Env) -> dict[str, Root]:
    """Those wrappers, and the module-level and class-level values that their code names."""
    links = {label: link for label, link in named_chain(env).items() if _prepares(link)}
    roots = {
        label: Root(link, [name for name in attributes(link) if name not in _WRAPPER_MACHINERY])
        for label, link in links.items()
    }
    code = [_users_function(link) or type(link) for link in links.values()]
    return roots | named_values(code)


def _prepares(link: gym.Env) -> bool:
    if not isinstance(link, gym.Wrapper) or isinstance(link, gym.RewardWrapper | gym.ActionWrapper):
        return False
    return (
        keeps_statistics(link) or bool(_users_function(link)) or not is_stock(type(link).__module__)
    )


def _users_function(link: gym.Env) -> Any:
    """As `TransformObservation` takes one."""
    function = link.func if type(link) is gym.wrappers.TransformObservation else None
    return None if is_stock(getattr(function, "__module__", None) or "") else function
