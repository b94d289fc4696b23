"""The entry point. It imports little, so that each command pays only for what it uses."""

import ctypes
import gc
import os
import platform
import sys
from importlib import import_module
from pathlib import Path

from rlrun.errors import Refusal, did_you_mean
from rlrun.system.stdio import forgive_output

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

# name: (module with a `main(arguments) -> exit status`, line of help)
COMMANDS = {
    "resume": ("rlrun.cli.resume", "go on with a stopped run or sweep; total_steps=N extends it"),
    "report": ("rlrun.cli.report", "compare runs and sweeps on one HTML page, with SVG figures"),
    "explain": ("rlrun.cli.explain", "step through a run's episodes on one HTML page"),
    "tune": ("rlrun.cli.tune", "search for good settings, and write them as an experiment"),
    "eval": ("rlrun.cli.evaluate", "score a run's policy, also with other env.kwargs; film it"),
    "export": ("rlrun.cli.export", "write a run's policy as an ONNX file"),
    "list": ("rlrun.cli.listing", "show the algos, envs, networks, optimizers and experiments"),
    "cache": ("rlrun.cli.cache", "show where compiled graphs are kept; --clear deletes them"),
}

HELP = """\
Train actor-critic agents on any Gymnasium env.

usage: rlrun [-m] [GROUP=OPTION ...] [KEY=VALUE ...]
       rlrun COMMAND [--help]

examples:
  rlrun                                       A2C solves CartPole
  rlrun algo=ppo env=pendulum                 with the preset tuned for that pair
  rlrun algo=ppo env.id=Acrobot-v1            any Gymnasium id, also my_module:MyEnv-v0
  rlrun optimizer.lr=3e-4 'network.hidden=[64,64]' total_steps=1e5
  rlrun experiment=td0_cartpole               a whole recipe
  rlrun -m optimizer.lr=1e-4,1e-3,1e-2 'seed=range(5)'
                                              a sweep, ranked over its seeds
  tensorboard --logdir outputs                the curves of every run

commands:
{commands}

groups: algo, env, network, optimizer, preset, experiment
precedence, low to high: group files, preset, experiment, what you type

options:
  -m, --multirun       train every combination of the comma-separated values
  --cfg job            print every key with its value, without training
  --config-dir DIR     also look for YAML files in DIR, such as DIR/experiment/mine.yaml
  --config-path DIR    take config.yaml from DIR; RUN/.hydra repeats a run
  hydra.run.dir=DIR    the folder for the run (hydra.sweep.dir for a sweep)
  --hydra-help         Hydra's other flags, and shell completion
  --version

exit status: 0 done, 1 a job failed or diverged, 2 refused, 128 + N stopped by signal N"""


def main() -> int:
    # Users' envs, networks and trainers; last, so that a stray file cannot replace a library.
    sys.path.append(str(Path.cwd()))
    tune_process()
    forgive_output()
    try:
        return dispatch(sys.argv[1:])
    except Refusal as refusal:
        print(f"rlrun: {refusal}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()  # so that the exit need not look through all of torch


def tune_process() -> None:
    # Idle OpenMP threads spin for milliseconds by default, which stalls runs on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "1500")
    # glibc would hand large temporaries back to the system after each update, and map them anew.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**28)


def dispatch(arguments: list[str]) -> int:
    first = arguments[0] if arguments else ""
    if first in COMMANDS:
        module, _ = COMMANDS[first]
        gc.set_threshold(100_000)  # imports make many objects and no garbage
        return import_module(module).main(arguments[1:])
    if first == "help" or {"-h", "--help"} & set(arguments):
        lines = [f"  {name:<9}{text}" for name, (_, text) in COMMANDS.items()]
        print(HELP.format(commands="\n".join(lines)))
        return 0
    if "--version" in arguments:
        from importlib.metadata import version

        print(f"rlrun {version('rlrun')}")
        return 0
    if first.isalpha():
        raise Refusal(
            f"{first} is neither a command nor KEY=VALUE.{did_you_mean(first, COMMANDS)}"
            " See rlrun --help."
        )
    gc.disable()  # start-up makes many objects and no garbage; training turns it on again
    from rlrun.cli import train

    return train.main(arguments)
