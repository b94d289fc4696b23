"""Puts a routine's entries on a GPU."""

from collections.abc import Callable

from rlrun.engine.cuda import OnDevice
from rlrun.errors import Refusal, first_line
from rlrun.training.chunk import Chunk
from rlrun.training.routines import Routine


def gpu_runner(chunk: Chunk, routine: Routine, note: Callable[[str], None]) -> OnDevice:
    on_device = OnDevice(routine.entries(), chunk.device)
    if chunk.engine == "compiled":
        try:
            on_device.capture()
        except RuntimeError as error:  # such as a user's network that waits for the device
            cause = f"capturing a CUDA graph failed: {first_line(error)}"
            if chunk.jobs[0].settings.engine == "compiled":
                raise Refusal(f"engine=compiled cannot be used, as {cause}") from error
            note(f"Running on the eager engine, as {cause}")
        on_device.upload(routine.learner.learnt())
    return on_device
