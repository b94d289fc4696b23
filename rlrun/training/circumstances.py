"""What a run's bits depend on beside its config and its checkpoint."""

from collections.abc import Mapping
from typing import Any

import torch

from rlrun.envs.single import makers
from rlrun.records.writer import library_versions
from rlrun.training.chunk import Chunk
from rlrun.usercode.checksums import local_modules, source_checksums
from rlrun.usercode.modules import is_stock


def circumstances(chunk: Chunk) -> dict[str, Any]:
    """Of a chunk whose envs and networks have been made."""
    settings = chunk.jobs[0].settings
    targets = filter(None, (settings.algo.target, settings.network.target))
    modules = []
    if not (chunk.spec.is_stock and all(map(is_stock, targets))):
        installed = [getattr(maker, "__module__", "") for maker in makers(settings.env)]
        modules = local_modules() + [name for name in installed if not is_stock(name)]
    machine = {
        "the engine": chunk.engine,
        "the device": chunk.device,
        "the CPU's instruction set": torch.backends.cpu.get_cpu_capability(),
    }
    return {"setup": library_versions() | machine, "sources": source_checksums(modules)}


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    setup, sources = now["setup"], source_checksums(then["sources"])
    found = [f"{k} was {v} and is {setup[k]}" for k, v in then["setup"].items() if v != setup[k]]
    if edited := [
        name for name, was in then["sources"].items() if sources[name] not in (was, None)
    ]:
        found.append(f"the source of {', '.join(edited)} was edited")
    return found
