"""The peers' venv, and a description of the machine and its software."""

import os
import platform
import subprocess
import sys
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path

HERE = Path(__file__).resolve().parents[1]
ROOT = HERE.parent
PEER_VENV = HERE / ".venv"
PEER_PYTHON = PEER_VENV / "bin" / "python"
REQUIREMENTS = HERE / "requirements.txt"
CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else [0]
SWEEP_CORES = min(2, len(CORES))


def install_peers() -> None:
    """Make the peers' venv, unless it already holds the present requirements."""
    installed = PEER_VENV / "installed.txt"
    if installed.exists() and installed.read_bytes() == REQUIREMENTS.read_bytes():
        return
    if not PEER_PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_VENV], check=True)
    subprocess.run([PEER_PYTHON, "-m", "pip", "install", "-r", REQUIREMENTS], check=True)
    installed.write_bytes(REQUIREMENTS.read_bytes())


@cache
def gpu_name() -> str:
    """Empty where torch finds none."""
    code = "from torch import cuda; print(cuda.get_device_name() if cuda.is_available() else '')"
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


@cache
def describe() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    models = (line.partition(":")[2].strip() for line in cpuinfo if line.startswith("model name"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    hardware = [f"{len(CORES)} cores of {next(models, platform.machine())}", f"{memory:.0f} GiB"]
    ours = [f"{name} {version(name)}" for name in ("rlrun", "torch", "gymnasium", "numba")]
    peers = [
        f"{package.name} {package.version}"
        for name in ("stable_baselines3", "sbx-rl", "rejax", "jax", "torch")
        for package in distributions(name=name, path=list(map(str, PEER_VENV.glob("lib/*/site-*"))))
    ]
    return {
        "Hardware": ", ".join(filter(None, [*hardware, gpu_name()])),
        "Software": ", ".join([f"Python {platform.python_version()}", *ours]),
        "Peers": ", ".join(peers),
    }
