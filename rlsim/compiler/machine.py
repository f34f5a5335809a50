"""LLVM: optimising for this processor, and loading the result."""

import ctypes
import functools
import os
import platform
from typing import Any

import llvmlite.binding as llvm

ENTRY = "run"


@functools.cache
def processor() -> tuple[str, str, str]:
    """The platform, the processor's name and its features. Numba's variables choose another, as they do for Numba."""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name else llvm.get_host_cpu_features().flatten())
    return llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features


def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = processor()
    placement = "static" if platform.machine().lower() in ("x86_64", "amd64") else "default"
    return llvm.Target.from_triple(triple).create_target_machine(name, features, 3, placement, "jitdefault", jit=True)


def object_code(text: str) -> bytes:
    target = _target()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = target.triple
        module.data_layout = str(target.target_data)
        module.verify()
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = True
        tuning.slp_vectorization = False
        tuning.loop_interleaving = False  # loops here are short, so wider versions would rarely run
        tuning.loop_unrolling = True  # which lets small arrays live in registers
        builder = llvm.create_pass_builder(target, tuning)
        early = llvm.create_new_module_pass_manager()  # or else a float32 argument may be compared as a double
        early.add_always_inliner_pass()
        early.run(module, builder)
        builder.getModulePassManager().run(module, builder)
        return bytes(target.emit_object(module))


def load(code: bytes, parameters: dict[str, int]) -> dict[str, Any]:
    """Functions of some object code, each of which takes so many words. The code is freed with them."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    functions: dict[str, Any] = {}
    for name, count in parameters.items():
        functions[name] = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + count))(engine.get_function_address(name))
        functions[name].engine = engine
    return functions
