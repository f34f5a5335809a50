"""Machine code that all programs share, and that interpreted plugins call too. It is compiled once for a processor."""

import ctypes
import functools
import hashlib
import threading
import types
from typing import Any

import llvmlite.binding as llvm

from rlsim.compiler import cache, machine

PREFIX = "rlsim.kernel."
# How many pointers each takes, and then how many integers.
_PARAMETERS = {"product": (5, 6), "dots": (4, 3), "transpose": (2, 2), "together": (5, 0), "serve": (2, 0)}
_loading = threading.Lock()


def _text() -> str:
    from llvmlite import ir

    from rlsim.compiler import tasks, vectors
    from rlsim.compiler.emitter import POINTER, WORD, Checks, Code

    many_registers = "+avx512f" in machine.processor()[2]
    writers: dict[str, Any] = {
        "product": lambda code: vectors.product(code, many_registers),
        "dots": vectors.dots,
        "transpose": vectors.transpose,
        "together": tasks.write_together,
        "serve": tasks.write_serve,
    }
    module = ir.Module()
    compiler: Any = types.SimpleNamespace(declarations=module)
    for name, (pointers, integers) in _PARAMETERS.items():
        kind = ir.FunctionType(WORD, [POINTER] * pointers + [WORD] * integers)
        code = Code(compiler, ir.Function(module, kind, PREFIX + name), Checks.NONE)
        writers[name](code)
        code.leave(code.b.load(code.doubts))
        code.finish()
    return str(module)


@functools.cache
def _functions() -> dict[str, Any]:
    key = hashlib.sha256(repr((PREFIX, cache.versions(), machine.processor())).encode()).hexdigest()[:32]
    if (built := cache.load(key)) is None:
        cache.save(key, built := cache.Built(machine.object_code(_text()), {}, []))
    functions = machine.load(built.code, {PREFIX + name: sum(counts) for name, counts in _PARAMETERS.items()})
    for symbol, function in functions.items():
        llvm.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
    return {symbol.removeprefix(PREFIX): function for symbol, function in functions.items()}


def load() -> dict[str, Any]:
    """Each kernel by its name, as a function of addresses and integers. Programs loaded later can call them."""
    with _loading:
        return _functions()
