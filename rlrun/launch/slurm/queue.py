"""Slurm's commands. The queue is read with squeue, because sacct needs an accounting database."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rlrun.launch.slurm.settings import SlurmSettings

COMMANDS = ("sbatch", "squeue", "scancel", "scontrol", "srun")
TIMEOUT_SECONDS = 60
# Any other state may still lead to training.
END_STATES = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED"),
    *("OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE"),
}
# Reasons for pending that no amount of waiting removes.
HOPELESS = re.compile(
    "DependencyNeverSatisfied|BadConstraints|Partition(Config|NodeLimit|TimeLimit)|MaxMemPerLimit"
    "|Invalid(Account|QOS)|(Account|QOS)NotAllowed|QOSMin|(QOS|Assoc)Max.*Per(Job|Node)"
    "|JobHoldMaxRequeue|.*failed.requeued.held"
)


class SlurmError(Exception):
    """A command failed. The message is Slurm's own, on one line."""

    def __init__(self, output: str) -> None:
        lines = [re.sub(r"^(s\w+: )?(error: |fatal: )?", "", line) for line in output.splitlines()]
        telling = [line.strip(" .") for line in lines if line and not line.startswith("Try ")]
        super().__init__("; ".join(list(dict.fromkeys(telling))[-3:]) or "it gave no reason")


@dataclass(frozen=True)
class Entry:
    """What squeue says of one task."""

    id: str
    state: str
    reason: str

    @property
    def has_ended(self) -> bool:
        return self.state in END_STATES

    @property
    def is_hopeless(self) -> bool:
        return self.state == "PENDING" and bool(HOPELESS.match(self.reason))


@contextmanager
def own_environment() -> Iterator[None]:
    """Without the variables that would override a job's options, or hide it from squeue."""
    # Not submitit's `clean_env`, which also drops SLURM_CONF, and with it the cluster.
    meddling = re.compile("SBATCH_|SQUEUE_|SCANCEL_|SLURM_(?!CONF)")
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if meddling.match(name)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def run(*command: str) -> str:
    try:
        with own_environment():
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
                start_new_session=True,  # out of the reach of Ctrl-C
            )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} gave no answer in {TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise SlurmError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise SlurmError(done.stderr)
    return done.stdout


def dry_run(settings: SlurmSettings) -> None:
    """Raises what sbatch would say against these settings, and submits nothing."""
    options = settings.sbatch_options().items()
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options]
    run("sbatch", "--test-only", "--nodes=1", *flags, "--wrap=true")


def largest_array() -> int:
    config = run("scontrol", "show", "config")
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks) *= *(\d+)", config)
    return max(1, min(map(int, limits), default=1))  # one task goes as a plain job


def entries(name: str) -> dict[int, Entry]:
    """The tasks of that name which Slurm remembers, by their index in the array."""
    everything = ("--all", "--array", "--states=all", "--noheader")
    listing = run("squeue", *everything, f"--name={name}", "--format=%K|%i|%T|%r")
    rows = [line.strip().split("|", 3) for line in listing.splitlines() if line.count("|") >= 3]
    return {int(index) if index.isdigit() else 0: Entry(*rest) for index, *rest in rows}
