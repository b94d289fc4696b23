"""A search's winner as an experiment file, and the command that trains it."""

import shlex
from pathlib import Path

from rlrun.config import files
from rlrun.config.environment import ENV_SET
from rlrun.config.flat import SECTION_GROUPS, map_text, nested
from rlrun.config.folders import to_yaml
from rlrun.config.interpolation import OUTPUT_DIR, escaped
from rlrun.config.overrides import parse, quoted
from rlrun.config.resolver import Resolved
from rlrun.records.files import replacing
from rlrun.tune.space import Space

NOT_OF_THE_RECIPE = ("seed", "workers")
FOLDER = "${hydra:runtime.output_dir}"


def write_experiment(space: Space, winner: Resolved, root: Path, name: str, about: str) -> str:
    """Returns the command. The file needs no preset and no other experiment: it holds all that
    sets the winner apart from its groups' files. One that is there already is left as it is."""
    groups = {group: winner.stack.choices.get(group) for group in SECTION_GROUPS}
    lines = [f"{group}={quoted(option)}" for group, option in groups.items() if option]
    lines += ["preset=null", f"env.id={quoted(winner.values['env.id'])}"]
    plain = space.composer.resolver.resolve([parse(line) for line in lines])

    values = {key: value for key, value in winner.values.items() if key not in NOT_OF_THE_RECIPE}
    named = {".".join(key.split(".")[:2]) for key in space.keys}
    named |= set() if groups["env"] else {"env.id"}
    changed = {k: v for k, v in values.items() if k in named or v != plain.values.get(k)}
    # What followed other keys, such as the critic's rate, goes on doing so.
    written = escaped(changed | {"optimizer.critic_lr": values["optimizer.critic_lr"]})
    written |= {key: formula for key, formula in winner.formulas.items() if key in values}
    if written["optimizer.critic_lr"] is None:
        del written["optimizer.critic_lr"]

    defaults = [{f"override /{group}": option} for group, option in groups.items() if option]
    sections = {key: content for key, content in nested(written).items() if content != {}}
    recipe = {"defaults": [*defaults, {"override /preset": None}], **sections}
    if winner.variables:
        recipe["hydra"] = {
            "job": {"env_set": winner.formulas.get(ENV_SET, escaped(winner.variables))}
        }
    file = root / "experiment" / f"{name}.yaml"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        with replacing(file) as draft:
            text = to_yaml(map_text(recipe, lambda text: text.replace(OUTPUT_DIR, FOLDER)))
            draft.write_text(f"# @package _global_\n# {about}\n{text}", encoding="utf-8")

    # A file's mapping is merged into that of the group's file, so it cannot remove an entry.
    removed = [
        f"~{key}.{entry}"
        for key, mapping in changed.items()
        if mapping and isinstance(mapping, dict)
        for entry in plain.values.get(key, {})
        if entry not in mapping
    ]
    command = ["rlrun", "--config-dir", root.as_posix(), f"experiment={name}"]
    return shlex.join([*command, *_search_path(space, plain), *removed])


def _search_path(space: Space, job: Resolved) -> list[str]:
    """An override that finds the user's own group files, as there is only one --config-dir."""
    used = [layer.file for layer in job.stack.layers if isinstance(layer.file, Path)]
    own = [file for file in used if not file.is_relative_to(files.CONF)]
    places = [
        quoted(source.full_path())
        for source in space.composer.resolver.catalog.sources
        if any(file.is_relative_to(source.path) for file in own)
    ]
    return [f"hydra.searchpath=[{','.join(places)}]"] if places else []
