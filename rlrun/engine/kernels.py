"""Has Inductor write C++ kernels for graphs, builds them as one library, and records their calls.

Inductor would build each kernel by itself, and AOTInductor a wrapper as well. Reading torch's
headers again for each would take longer than all the rest.
"""

import ctypes
import re
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch import Tensor
from torch._inductor import config, cpp_builder, cpu_vec_isa
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codegen.cpp import get_export_declaration
from torch._inductor.compile_fx import compile_fx
from torch.fx import GraphModule
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rlrun.engine import program
from rlrun.engine.program import Instruction, address
from rlrun.engine.rewrites import library_instructions, simplify

OPTIONS: dict[str, Any] = {
    "cpp.enable_floating_point_contract_flag": "fast",  # fused multiply-add
    "cpp.enable_tiling_heuristics": False,  # they leave some of the products' loops scalar
    "max_pointwise_cat_inputs": 0,  # write the parts of a cat in place
    "cpp.min_chunk_size": 2**16,  # a shorter loop is done before a second thread would wake
    "cpp.vec_isa_ok": True,  # skip a test compilation
    "post_grad_custom_pre_pass": simplify,
    "compile_threads": 1,
    "force_disable_caches": True,
}
# With everything inlined, a kernel's rounding cannot depend on which others share its library.
SIGNATURE = "[[gnu::flatten]] static void {name}_body("
ENTRY_POINT = """
extern "C" {export} const char* {name}(void** p) {{
    static std::string error;
    try {{ {name}_body({arguments}); return nullptr; }}
    catch (const std::exception& thrown) {{ return (error = thrown.what()).c_str(); }}
}}
"""


class Library(TorchDispatchMode):
    """First `lower` each graph, then `build`, then `record` each."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.file = file
        self.sources: list[str] = []
        self.instructions: list[Instruction] = []

    def lower(self, module: GraphModule, inputs: Sequence[Tensor]) -> Callable[..., object]:
        with (
            torch.no_grad(),
            config.patch(OPTIONS),
            patch.object(AsyncCompile, "cpp_pybinding", self._add_kernel),
            # Further test compilations, for flags that -march=native already implies.
            patch.object(cpu_vec_isa.VecISA, "check_build", lambda *_: False),
            patch.object(sympy, "simplify", sympy.expand),  # as good for strides, and much quicker
        ):
            return compile_fx(module, list(inputs))  # type: ignore[return-value]

    def _add_kernel(self, types: list[str], source: str) -> Callable[..., None]:
        name = f"kernel{len(self.sources)}"
        body = re.sub(r'extern "C".*void\s+kernel\(', SIGNATURE.format(name=name), source)
        arguments = ", ".join(f"({kind}) p[{index}]" for index, kind in enumerate(types))
        export = get_export_declaration()
        self.sources.append(
            body + ENTRY_POINT.format(export=export, name=name, arguments=arguments)
        )
        return partial(self._call_kernel, name)

    def build(self) -> None:
        source = self.file.with_name("kernels.cpp")
        source.write_text("".join(self.sources), encoding="utf-8")
        with config.patch(OPTIONS):
            flags = cpp_builder.CppTorchOptions(cpu_vec_isa.pick_vec_isa(), warning_all=False)
            builder = cpp_builder.CppBuilder("kernels", str(source), flags, str(source.parent))
            builder.build()
        shutil.move(builder.get_target_file_path(), self.file)

    def record(self, lowered: Callable[..., object], inputs: Sequence[Tensor]) -> bytes:
        """The graph's program. What two runs have in common, beside the inputs, is a literal."""
        runs = []
        for _ in range(2):
            self.instructions = []
            with torch.no_grad(), self:
                lowered(*inputs)
            runs.append(self.instructions)
        first, second = (_addresses(instructions) for instructions in runs)
        self.instructions = [
            part for instruction in self.instructions for part in library_instructions(instruction)
        ]
        return program.dump(self.instructions, inputs, (first & second) - _addresses(inputs))

    def _call_kernel(self, name: str, *tensors: Tensor) -> None:
        program.bind_kernel(ctypes.PyDLL(str(self.file)), name, tensors)()
        self.instructions.append(Instruction(name, tensors, {}))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func._schema.is_mutable:
            self.instructions.append(Instruction(func, args, kwargs or {}))
        elif not _addresses(result) <= _addresses((args, kwargs)):  # a view needs no repeating
            self.instructions.append(Instruction(func, args, kwargs or {}, result))
        return result


def _addresses(tree: object) -> set[int]:
    return {address(leaf) for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)}
