"""What rlrun's own config files say, for code that has only a run's finished config."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has conf/ inside the package; a checkout has it alongside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@cache
def preset_steps(algo: str, env_id: str) -> int | None:
    """The `total_steps` for which the pair's preset was tuned, if the algorithm has presets."""
    envs = [file.stem for file in sorted(CONF.glob("env/*.yaml")) if _read(file)["id"] == env_id]
    files = (CONF / "preset" / algo / f"{name}.yaml" for name in (*envs, "general"))
    return next((_read(file).get("total_steps") for file in files if file.is_file()), None)


def _read(file: Path) -> Any:
    return yaml.load(file.read_bytes(), yaml.CSafeLoader)
