"""`rlrun export`: a saved policy as an ONNX file."""

from pathlib import Path

from gymnasium import Space

from rlrun.cli.evaluate import policy_parser
from rlrun.config.saved import open_run
from rlrun.output import require_extra
from rlrun.terminal.console import say, warn


def main(arguments: list[str]) -> int:
    parser = policy_parser("export", "Write a run's deterministic policy as an ONNX file.")
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="as policy.onnx")
    flags = parser.parse_args(arguments)
    require_extra("onnx")
    run = open_run(flags.run)

    from rlrun.policies import batched, onnx_file
    from rlrun.policies.evaluation import origin
    from rlrun.policies.policy import Policy

    policy = Policy.load(run.folder, run.settings, flags.best)
    which, _ = origin(run.folder, flags.best, warn)
    difference = onnx_file.export(policy, flags.out)
    say(f"policy  {run.settings.algo.name}, {which}, from step {policy.step:,}")
    say(f"file    {flags.out}")
    for name, space in batched.leaves(policy.spec.observation_space):
        say(f"input   {_signature(name, space)}")
    say(f"output  {_signature(onnx_file.OUTPUT, policy.spec.action_space)}")
    say(
        "check   onnxruntime differs from the policy by at most"
        f" {difference:.1g} on {onnx_file.SAMPLES} random observations"
    )
    if wrappers := [wrapper["_target_"] for wrapper in run.settings.env.wrappers]:
        say(
            f"The file does not contain env.wrappers ({', '.join(wrappers)}):"
            " it takes observations as they return them, and gives actions as they take them."
        )
    return 0


def _signature(name: str, space: Space) -> str:
    return f"{name}: {space.dtype} [{', '.join(['batch', *map(str, space.shape or ())])}]"
