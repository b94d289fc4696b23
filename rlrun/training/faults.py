"""Tells why a member cannot go on."""

import errno
import traceback
from typing import NamedTuple

import numpy as np

from rlrun.envs.contract import Breach
from rlrun.errors import Refusal
from rlrun.records.summary import Cause, Status
from rlrun.training.routines import Routine
from rlrun.training.storage import BAD_OBSERVATION

WRITE_ERRORS = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EROFS,
    errno.EACCES,
    errno.EPERM,
    errno.EIO,
)
TOO_FAST = (
    "The likely cause is too high a learning rate or very large rewards: lower optimizer.lr, "
    "or set optimizer.max_grad_norm=0.5 or env.normalize_reward=true."
)


class Fault(NamedTuple):
    cause: Cause
    message: str
    details: str = ""  # for the log

    @property
    def status(self) -> Status:
        return "diverged" if self.cause in ("overflow", "env_not_finite") else "failed"


def raised(what: str, error: BaseException, step: int) -> Fault:
    message = f"{what} raised {type(error).__name__} at step {step}: {error}"
    if isinstance(error, Breach):
        message = f"At step {step}, {what.lower()} {error}"
    elif isinstance(error, SystemExit):
        message = f"{what} called sys.exit({error.code!r}) at step {step}."
    return Fault("exception", message, "".join(traceback.format_exception(error)))


def unexpected(error: BaseException, step: int) -> Fault:
    if isinstance(error, Refusal):
        return Fault("refusal", str(error))
    if isinstance(error, OSError) and error.errno in WRITE_ERRORS:
        return Fault(
            "write_error",
            f"Cannot write {error.filename or 'the records'} at step {step}: {error.strerror}. "
            "Earlier checkpoints are intact. Free some space or make the folder writable, and "
            "go on with rlrun resume.",
        )
    return raised("Training", error, step)


def evaluation_fault(outcome: np.ndarray | BaseException, step: int) -> Fault | None:
    if isinstance(outcome, BaseException):
        fault = raised("The evaluation", outcome, step)
        advice = "Training is saved: go on with rlrun resume, if need be with eval.episodes=0."
        return fault._replace(message=f"{fault.message.rstrip('.')}. {advice}")
    if not np.isfinite(outcome).all():
        message = f"An evaluation return is not finite at step {step}. Check the env's rewards."
        return Fault("env_not_finite", message)
    return None


def bad_weights(routine: Routine, slot: int, step: int) -> Fault | None:
    for name, buffer in routine.learner.trainer.named_buffers():
        if name.endswith("weights") and not buffer[slot].isfinite().all():
            owner = name.partition(".")[0]
            return Fault(
                "overflow", f"The {owner}'s weights are not finite at step {step}. {TOO_FAST}"
            )
    return None


def find_fault(routine: Routine, slot: int, step: int) -> Fault | None:
    """Causes come before their effects: bad numbers from the env spoil the update that follows,
    and bad weights give actions that break the env."""
    collector = routine.collector
    error, code = collector.envs.errors.pop(slot, None), collector.fault[slot]
    if code:
        quantity = "an observation" if code == BAD_OBSERVATION else "a reward"
        return Fault(
            "env_not_finite",
            f"The env returned {quantity} that is not finite after step {step}. The likely cause "
            "is a division by zero or an unstable simulation in the env or one of its wrappers.",
        )
    if error and not routine.act.action[slot].isfinite().all():
        return Fault("overflow", f"The actions are not finite at step {step}. {TOO_FAST}")
    if error:
        return raised("The env", error, step)
    if tags := routine.pool.not_finite(slot):
        return Fault("overflow", f"{tags[0]} is not finite at step {step}. {TOO_FAST}")
    return None
