"""Folder names. They are TensorBoard's legend, so they are short and say what varies."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count

from rlrun.config.catalog import OPTIONAL_GROUPS
from rlrun.config.flat import SECTION_GROUPS
from rlrun.config.resolver import Resolved
from rlrun.wording import short_keys

# Far below the 255 bytes of a name: two names and an event file must fit in Windows' 260.
RUN_NAME_BYTES = 60
JOB_NAME_BYTES = 80


def labels(job: Resolved, keys: Collection[str]) -> dict[str, str]:
    """The typed values of those keys that this job uses, as text."""
    return {
        override.key_or_group: _text(job, override.key_or_group, override.value())
        for override in job.overrides
        if override.key_or_group in keys and not override.is_delete()
    }


def run_name(job: Resolved) -> str:
    """Such as `ppo-cartpole-lr=0.001`: the subject, then as many typed values as fit."""
    keys = [override.key_or_group for override in job.overrides]
    named = {"experiment"} if job.stack.choices.get("experiment") else {"algo", "env", "env.id"}
    typed = labels(job, set(keys) - named)
    name = _safe("-".join(_subject(job)), RUN_NAME_BYTES)
    separator = "-"
    for key, short in short_keys(typed).items():
        longer = f"{name}{separator}{_safe(f'{short}={typed[key]}', RUN_NAME_BYTES)}"
        if len(longer.encode()) <= RUN_NAME_BYTES:
            name, separator = longer, ","
    return name


def sweep_name(jobs: Sequence[Resolved], kind: str = "sweep") -> str:
    """Such as `ppo-cartpole-sweep`: what all the jobs have in common."""
    subjects = [_subject(job) for job in jobs]
    common = [part for part in subjects[0] if all(part in subject for subject in subjects)]
    return _safe("-".join([*common, kind]), RUN_NAME_BYTES)


def job_names(jobs: Sequence[Resolved], swept: Collection[str]) -> list[str]:
    """Such as `lr=0.001,seed=2`."""
    varied = [labels(job, swept) or {"seed": str(job.values["seed"])} for job in jobs]
    return folder_names(varied, swept)


def folder_names(varied: Iterable[Mapping[str, str]], keys: Collection[str]) -> list[str]:
    """A name for each set of labels. They differ also on a file system that ignores case."""
    short = short_keys([*keys, "seed"])
    names = []
    taken: dict[str, Iterator[str]] = {}
    for varying in varied:
        share = max(JOB_NAME_BYTES // (len(varying) or 1), 24)
        parts = [f"{short[key]}={text}" for key, text in varying.items()]
        if len(",".join(parts).encode()) > JOB_NAME_BYTES:
            parts = [_safe(part, share) for part in parts]  # one long value must not hide the rest
        name = _safe(",".join(parts), JOB_NAME_BYTES)
        names.append(name + next(taken.setdefault(name.casefold(), suffixes())))
    return names


def suffixes() -> Iterator[str]:
    """Endings that set equal names apart. No name has a tilde of its own."""
    yield ""
    yield from (f"~{number}" for number in count(2))


def _subject(job: Resolved) -> list[str]:
    choices = job.stack.choices
    if experiment := choices.get("experiment"):
        return [experiment]
    env = None if "env.id" in job.typed_keys else choices.get("env")
    env_id = re.split("[:/]", job.values["env.id"])[-1]
    return [choices.get("algo") or job.values["algo.name"], env or env_id]


def _text(job: Resolved, key: str, typed: object) -> str:
    return as_text(typed if key in SECTION_GROUPS + OPTIONAL_GROUPS else job.values.get(key, typed))


def as_text(value: object) -> str:
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # range() gives such values as 0.009000000000000001
    if isinstance(value, list | tuple):
        return f"[{','.join(str(item) for item in value)}]"
    return (
        str(value).lower() if isinstance(value, bool) else "null" if value is None else str(value)
    )


def _safe(text: str, size: int) -> str:
    text = re.sub(r"\[([\d,]+)\]", lambda widths: widths[1].replace(",", "x"), text)
    text = re.sub(r"[^\w.,=+-]+", "_", text.replace("[]", "none"))
    return text.encode()[:size].decode(errors="ignore").strip("._")
