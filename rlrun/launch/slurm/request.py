"""`hydra/launcher=slurm`: from its config to checked settings, for a new command and on resume."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlrun.config import schema
from rlrun.config.command import Command, ConfigFiles
from rlrun.config.composer import hydra_errors_as_refusals
from rlrun.config.overrides import Override, line_of
from rlrun.errors import Refusal, did_you_mean
from rlrun.launch.slurm import queue
from rlrun.launch.slurm.settings import RESERVED, SlurmSettings
from rlrun.launch.slurm.submission import SETTINGS_FILE, Submission
from rlrun.output import require_extra
from rlrun.records.lock import owner
from rlrun.system.limits import SLURM_TASK_BYTES

GROUP, PREFIX = "hydra/launcher", "hydra.launcher."
# Slurm may warn a task up to a minute early, and the task needs some time to start and to train.
SPARE_SECONDS = 120


def requested(command: Command) -> SlurmSettings | None:
    """Nothing for another launcher. Settings are returned only once Slurm has accepted them."""
    return (
        accepted(to_settings(command.launcher_settings())) if command.launcher == "slurm" else None
    )


def to_settings(values: Mapping[str, Any]) -> SlurmSettings:
    types = schema.field_types(SlurmSettings)
    for key in sorted(values.keys() - {"_target_", *types}):
        raise Refusal(f"{PREFIX}{key} is not a known key.{did_you_mean(key, types)}")
    settings = SlurmSettings(
        **{k: schema.convert(PREFIX + k, values.get(k, "???"), kind) for k, kind in types.items()}
    )
    if settings.time_minutes * 60 < settings.warning_seconds + SPARE_SECONDS:
        raise Refusal(
            f"{PREFIX}time_minutes={settings.time_minutes} leaves no time to train: it must be at "
            f"least {SPARE_SECONDS} s more than warning_seconds={settings.warning_seconds}."
        )
    for name, value in settings.options.items():
        _check_option(name, value)
    if settings.gpus and "gres" in settings.options:
        raise Refusal(f"Give either {PREFIX}gpus or {PREFIX}options.gres, not both.")
    for name, value in settings.sbatch_options().items():
        if not str(value).isprintable():  # it stands in a comment of the job's script
            raise Refusal(f"The value for sbatch's --{name} must be one line of plain text.")
    return settings


def _check_option(name: str, value: Any) -> None:
    key = f"{PREFIX}options.{name}"
    if not re.fullmatch(r"[a-z][a-z0-9_-]+", name) or isinstance(value, list | dict):
        raise Refusal(f"{key}: give an option's long name, without --, and one value or true.")
    for reserved, setting in RESERVED.items():
        if reserved.startswith(name.replace("_", "-")):  # sbatch takes abbreviations
            fix = f"Set {PREFIX}{setting}." if setting else "Leave it out."
            raise Refusal(f"{key}: rlrun decides on sbatch's --{reserved} itself. {fix}")


def accepted(settings: SlurmSettings) -> SlurmSettings:
    for command in queue.COMMANDS:
        if not shutil.which(command):
            raise Refusal(
                f"Slurm's {command} is not on the PATH. Run this on a cluster's login node, or "
                f"train here with {GROUP}=fused."
            )
    require_extra("slurm")
    try:
        queue.dry_run(settings)
    except queue.SlurmError as error:
        raise Refusal(
            f"sbatch does not accept the job: {error}. Check the {PREFIX}* settings, which "
            f"rlrun {GROUP}=slurm --cfg hydra -p hydra.launcher lists."
        ) from None
    return settings


@contextmanager
def memory_of(cluster: SlurmSettings | None) -> Iterator[None]:
    """Inside it, jobs must fit in a task's memory instead of this machine's."""
    token = SLURM_TASK_BYTES.set(cluster.host.memory_bytes if cluster else None)
    try:
        yield
    finally:
        SLURM_TASK_BYTES.reset(token)


def is_about_launcher(override: Override) -> bool:
    return override.key_or_group == GROUP or override.key_or_group.startswith(PREFIX)


def on_resume(folder: Path, typed: Sequence[Override]) -> SlurmSettings | None:
    """What went to Slurm goes there again, with its settings, unless `typed` says otherwise."""
    file = owner(folder) / SETTINGS_FILE
    chosen = [override.value() for override in typed if override.key_or_group == GROUP]
    changes = [override for override in typed if override.key_or_group != GROUP]
    launcher = chosen[-1] if chosen else "slurm" if file.is_file() else "fused"
    if launcher not in ("slurm", "fused"):
        raise Refusal(f"On resume, {GROUP} is slurm, or fused to train here.")
    if launcher == "fused":
        if changes:
            raise Refusal(f"{line_of(changes[0])} has no effect without {GROUP}=slurm.")
        return None
    with hydra_errors_as_refusals():
        values = Command([f"{GROUP}=slurm"], ConfigFiles(), sweep=False).launcher_settings()
    try:
        values |= json.loads(file.read_text(encoding="utf-8")) if file.is_file() else {}
    except (OSError, ValueError, TypeError):
        raise Refusal(f"{file} is damaged. Delete it, and add {GROUP}=slurm.") from None
    for override in changes:
        key = override.key_or_group.removeprefix(PREFIX)
        if key.startswith("options.") and isinstance(values["options"], dict):
            values["options"][key.removeprefix("options.")] = override.value()
        else:
            values[key] = override.value()
    return to_settings(values)


def still_queued(folder: Path, may_follow: bool) -> Submission | None:
    """The array that is still at work in the folder, if there is one to follow."""
    root = owner(folder)
    try:
        submission = Submission.claiming(root)
    except (OSError, ValueError, TypeError):
        raise Refusal(
            f"A claim.json under {root / 'slurm'} is damaged. Delete it once squeue no longer "
            "lists the job that its folder is named after."
        ) from None
    if not submission:
        return None
    try:
        entries = queue.entries(submission.name)
    except queue.SlurmError as error:
        raise Refusal(
            f"The Slurm job {submission.name} may still be training in {folder}, and Slurm cannot "
            f"be asked ({error}). Try again; if that job has ended, delete {submission.claim}."
        ) from None
    if all(entry.has_ended for entry in entries.values()):
        submission.claim.unlink()
        return None
    is_whole = root == folder.resolve() and submission.tasks[0][0].is_relative_to(root)
    if not (may_follow and is_whole):
        raise Refusal(
            f"The Slurm job {submission.name} is still queued or training. Follow it with rlrun "
            f"resume on the folder that it was sent from, without changes, or stop it first with "
            f"scancel --name={submission.name}."
        )
    return submission
