"""Sends chunks to Slurm as a job array, through submitit."""

import json
import pickle
import shlex
import sys
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import asdict, replace
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from rlrun.launch.slurm import queue
from rlrun.launch.slurm.queue import SlurmError
from rlrun.launch.slurm.settings import SlurmSettings
from rlrun.launch.slurm.submission import SETTINGS_FILE, Submission, standing
from rlrun.launch.slurm.task import ArrayTask
from rlrun.launch.slurm.watch import Watch
from rlrun.launch.workers import Listener, Stop, give_up
from rlrun.records.files import replacing
from rlrun.records.summary import Summary
from rlrun.training.chunk import Chunk

# submitit and sbatch both read % in a path as a placeholder. So they are started inside the
# submission's folder, and are never told its name.
HERE = "/proc/self/cwd"


def train_in_slurm(
    chunks: Sequence[Chunk], settings: SlurmSettings, root: Path, listener: Listener, stop: Stop
) -> dict[Path, Summary]:
    """Every job's summary, by folder. `root` is the sweep's folder, or the single run's."""
    jobs = [job for chunk in chunks for job in chunk.jobs]
    try:
        for job in jobs:  # from here on, any other status is this array's doing
            if (summary := standing(job)).status != "running":
                replace(summary, status="running", error=None).write(job.folder)
        submission = _submit(chunks, settings, root, listener)
    except (SlurmError, OSError) as error:
        if stop.signal:  # Ctrl-C reaches sbatch too
            return {job.folder: give_up(job, listener, "interrupted") for job in jobs}
        cause = f"not submitted: {error}"
        return {job.folder: give_up(job, listener, "failed", cause) for job in jobs}
    return Watch(submission, jobs, listener, stop).until_over()


def _submit(
    chunks: Sequence[Chunk], settings: SlurmSettings, root: Path, listener: Listener
) -> Submission:
    (root / SETTINGS_FILE).parent.mkdir(exist_ok=True)
    with replacing(root / SETTINGS_FILE) as draft:
        draft.write_text(json.dumps(asdict(settings), indent=2) + "\n", encoding="utf-8")
    count = min(len(chunks), settings.max_tasks, queue.largest_array())
    shares = [chunks[index::count] for index in range(count)]
    folders = [[job.folder for chunk in share for job in chunk.jobs] for share in shares]
    submission = Submission.create(root, folders)
    sent = replace(submission, tasks=[])  # each task's pickle would list the whole sweep
    import_path = [str(Path(folder).absolute()) for folder in sys.path]
    tasks = [
        ArrayTask(sent, index, settings, Path.cwd(), import_path, pickle.dumps(share))
        for index, share in enumerate(shares)
    ]
    workers = chunks[0].jobs[0].settings.workers
    shares_nodes = settings.sbatch_options().get("exclusive") is not True
    if count > 1 and shares_nodes and any(chunk.spec.one_at_a_time for chunk in chunks):
        workers = 1
        listener.note(
            "The env allows one instance on a machine, so the tasks run one at a time. With "
            "+hydra.launcher.options.exclusive=true, each gets a node and they run side by side."
        )
    # -P keeps files in the folder off the import path. With exec, Slurm's signals reach Python.
    executor = submitit.SlurmExecutor(HERE, python=f"exec {shlex.quote(sys.executable)} -P")
    executor.update_parameters(
        job_name=submission.name,
        array_parallelism=min(settings.array_parallelism or count, workers or count),
        setup=_setup(settings.setup, submission),
        additional_parameters=_directives(settings),
        time=settings.time_minutes,
        stderr_to_stdout=True,
        use_srun=False,
        wckey=None,
    )
    try:
        with queue.own_environment(), chdir(submission.folder):
            first, *_ = executor.map_array(ArrayTask.run, tasks)
    except (FailedJobError, FailedSubmissionError) as error:
        submission.claim.unlink()  # if the array got through after all, it will not train
        raise SlurmError(str(error)) from None
    for link in submission.folder.glob(".submission_file_*"):  # it points through HERE
        link.unlink()
    size = f", an array of {count:,} tasks" if count > 1 else ""
    listener.note(
        f"Submitted Slurm job {first.job_id.partition('_')[0]}{size}. Ctrl-C cancels it; if this "
        "terminal closes, it goes on, and rlrun resume follows it again."
    )
    return submission


def _directives(settings: SlurmSettings) -> dict[str, str | bool]:
    """submitit quotes them as for a shell, but sbatch reads a backslash even between quotes."""
    options = settings.sbatch_options() | {"output": "/dev/null"}  # the script opens its own log
    return {
        name: value.replace("\\", "\\\\") if isinstance(value, str) else value
        for name, value in options.items()
    }


def _setup(commands: Sequence[str], submission: Submission) -> list[str]:
    enter = f"cd {shlex.quote(str(submission.folder))} || exit"
    log = submission.log("${SLURM_ARRAY_TASK_ID:-0}").name
    return [
        "trap '' USR2",  # the warning would end a task that is still starting
        enter,
        f'exec >>"{log}" 2>&1',
        f"cd {shlex.quote(str(Path.cwd()))} || exit",
        *(
            f"eval {shlex.quote(command)} ||"
            f" {{ echo {shlex.quote(f'This setup command failed: {command}')}; exit 1; }}"
            for command in commands
        ),
        enter,
    ]
