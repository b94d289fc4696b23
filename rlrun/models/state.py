"""The names under which checkpoints hold a module's buffers."""

from collections.abc import Iterator

from torch import Tensor, nn

NAMES = "_checkpoint_names"  # a module's own, by attribute


def save_as(module: nn.Module, main: object = None, /, **named: object) -> None:
    """Fix the names of buffers and submodules that `module` holds, so that their attributes can be
    renamed without breaking checkpoints. `main` adds nothing to the name of `module` itself."""
    held = dict(module.named_buffers(recurse=False)) | dict(module.named_children())
    attributes = {id(value): attribute for attribute, value in held.items()}
    names = vars(module).setdefault(NAMES, {})
    for name, value in {"": main, **named}.items():
        if value is not None:
            if id(value) not in attributes:
                raise ValueError(f"save_as got {name}, which is none of its buffers or submodules")
            names[attributes[id(value)]] = name


def named_state(root: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Each buffer that changes, once, with its dotted name. Where `save_as` has not fixed a part of
    that name, as in a user's trainer, the attribute's stands in."""
    seen = set()
    for path, buffer in root.state_dict(keep_vars=True).items():
        if id(buffer) not in seen:
            seen.add(id(buffer))
            holder, words = root, []
            for attribute in path.split("."):
                words.append(vars(holder).get(NAMES, {}).get(attribute, attribute))
                holder = getattr(holder, attribute)
            yield ".".join(filter(None, words)), buffer
