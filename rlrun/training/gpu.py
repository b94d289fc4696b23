"""Puts a routine's entries on a GPU."""

from collections.abc import Callable

from rlrun.engine.cuda import OnDevice
from rlrun.engine.runner import Runner
from rlrun.errors import first_line
from rlrun.training.chunk import Chunk
from rlrun.training.routines import Routine


def gpu_runner(chunk: Chunk, routine: Routine, note: Callable[[str], None]) -> Runner | None:
    entries, settings = routine.entries(), chunk.jobs[0].settings
    try:
        (on_device := OnDevice(entries, chunk.device)).try_out()
    except Exception as error:  # an old driver, too little memory, or a user's module
        if settings.device != "auto":
            raise
        note(f"Running on the CPU, as the GPU failed: {first_line(error)}")
    else:
        if chunk.engine == "compiled":
            on_device.capture(note)
        on_device.upload(routine.learner.learnt())
        return on_device
    return None
