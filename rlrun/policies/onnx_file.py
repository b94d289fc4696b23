"""A policy as a self-contained ONNX file, checked in onnxruntime."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, redirect_stderr
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

from rlrun.envs.lookup import describe
from rlrun.envs.wrapper_state import keeps_statistics
from rlrun.envs.wrappers import named_chain
from rlrun.errors import Refusal
from rlrun.output import drafting
from rlrun.policies.batched import BatchedPolicy, batch
from rlrun.policies.policy import Policy

OUTPUT = "action"
OPSET = 18
SAMPLES = 64
# The exporter quietly fixes what it cannot trace, so the check uses other samples, and more.
TRACED_SAMPLES = 5
# Far above rounding. A few samples may still exceed it, where two choices are almost tied.
MISMATCH, MAX_MISMATCHES = 1e-3, 3


def export(policy: Policy, file: Path) -> float:
    """Returns the largest difference from the policy's actions on `SAMPLES` random observations."""
    _refuse_other_file(file)
    with closing(policy.make_env()) if policy.wrapper_state else nullcontext() as env:
        if env is not None and any(map(keeps_statistics, named_chain(env).values())):
            raise Refusal(
                "This policy needs the statistics of its NormalizeObservation wrapper, which the"
                " file would lack. Train with env.normalize_obs=true, or use rlrun.load_policy."
            )
    space = deepcopy(policy.spec.observation_space)
    space.seed(0)
    traced, checked = ([space.sample() for _ in range(n)] for n in (TRACED_SAMPLES, SAMPLES))
    expected = np.array([policy(obs) for obs in checked], np.float64)
    with drafting(file) as draft:
        try:
            content = _convert(policy, batch(traced, space)).SerializeToString()
            session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
            (actions,) = session.run([OUTPUT], batch(checked, space))
            close = np.isclose(actions, expected, MISMATCH, MISMATCH).reshape(SAMPLES, -1)
            if np.count_nonzero(~close.all(1)) > MAX_MISMATCHES:
                raise ValueError("onnxruntime gives other actions than the policy")
        except Exception as error:  # a user's network or trainer can do anything
            cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
            raise Refusal(
                f"This policy has no working ONNX form: {describe(cause)}"
                " Use rlrun.load_policy instead."
            ) from error
        draft.write_bytes(content)
    return float(np.abs(actions - expected).max())


def _refuse_other_file(file: Path) -> None:
    if file.is_file() and file.stat().st_size:
        try:
            onnx.checker.check_model(file)
        except (onnx.checker.ValidationError, ValueError):
            raise Refusal(f"{file} exists and is not an ONNX file. Choose another --out.") from None


def _convert(policy: Policy, inputs: dict[str, np.ndarray]) -> onnx.ModelProto:
    axis = {0: torch.export.Dim("batch")}
    with _silence():
        program = torch.onnx.export(
            BatchedPolicy(policy).eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            input_names=list(inputs),
            output_names=[OUTPUT],
            opset_version=OPSET,
            dynamic_shapes={"obs": (axis,) * len(inputs)},
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with this machine's paths
    about = {"env": policy.spec.id, "algo": policy.settings.algo.name, "step": str(policy.step)}
    onnx.helper.set_model_props(model, about)
    return model


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter warns about its own internals, in three ways."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
