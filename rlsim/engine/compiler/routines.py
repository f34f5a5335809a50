"""Compiles plain functions. Each is copied first, with its helpers and constants replaced by compilable stand-ins.

The originals are never touched, and a constant that changes in a notebook is picked up by the next compilation.
"""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

from numba.core import compiler, errors
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target

from rlsim.contract.rng import Rng, mix
from rlsim.engine.compiler import records
from rlsim.engine.compiler.layout import as_constant
from rlsim.engine.compiler.primitives import PRIMITIVES, rng_constructor
from rlsim.engine.compiler.reach import is_followed, is_record, members, names_in, references
from rlsim.engine.compiler.targets import Resolved, Target, plain

_REASON = re.compile(r"«(.*?)»")  # carries the innermost reason out through Numba's nested messages


class _Fragment(JITCodeLibrary):
    """Code that is only ever linked into a whole program. Optimising each piece first would triple the wait."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compile_function(function: Any, arguments: tuple[Any, ...], library: Any, **options: bool) -> Any:
    flags = compiler.Flags()
    flags.nrt, flags.no_cfunc_wrapper, flags.error_model = True, True, "numpy"
    for name, value in options.items():
        setattr(flags, name, value)
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library)


def _is_ours(function: FunctionType) -> bool:
    return (function.__module__ or "").partition(".")[0] == "rlsim"


def reason(error: Exception, function: FunctionType | None = None) -> str:
    """One sentence on why a function does not compile, with the line of the plugin's own code where one is known."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    if inner := _REASON.search(text):
        sentence = inner[1]
    elif call := re.search(r">>> (.*)", text):
        sentence = f"Numba has no version of {call[1]}"
    else:
        lines = (line.strip(" -") for line in text.splitlines() if not line.startswith("Failed in"))
        sentence = next(filter(None, lines), type(error).__name__).rstrip(".:")
    if function is None or _is_ours(function) or ", line " in sentence:
        return sentence
    line = getattr(getattr(error, "loc", None), "line", None) or function.__code__.co_firstlineno
    return f"{function.__qualname__} ({Path(function.__code__.co_filename).name}, line {line}): {sentence}"


class Routines:
    """The compiled functions of one program."""

    def __init__(self) -> None:
        self._targets: dict[Any, Target] = dict(PRIMITIVES)
        self._targets[Rng] = rng_constructor(self.routine, self.routine(mix))
        self._alive: list[Any] = []

    def routine(self, function: Any, stage: bool = False) -> Target:
        """A `stage` is optimised on its own before it is inlined, knowing that its arrays do not overlap."""
        if function not in self._targets:
            copy = functools.cache(lambda: self._copy(function))
            self._targets[function] = Target(function, self._resolver(function, copy, stage))
        return self._targets[function]

    def _resolver(self, function: FunctionType, copy: Callable[[], Any], stage: bool) -> Callable[..., Resolved]:
        known: dict[tuple[Any, ...], Resolved | str] = {}

        def resolve(*given: Any) -> Resolved:
            arguments = plain(given)
            if arguments not in known:
                known[arguments] = f"{function.__qualname__} calls itself"
                try:
                    known[arguments] = self._compile(copy(), arguments, stage, checked=not _is_ours(function))
                except Exception as error:  # Numba raises all sorts for code that it does not support
                    known[arguments] = reason(error, function)
            found = known[arguments]
            if isinstance(found, str):
                raise errors.TypingError(f"«{found}»")
            return found

        return resolve

    def _compile(self, function: Any, arguments: tuple[Any, ...], stage: bool, checked: bool) -> Resolved:
        # Bounds checks go on plugins' code only: on the loop they would stop it from running in vector lanes.
        library = _Fragment(cpu_target.target_context.codegen(), function.__qualname__)
        options = {"boundscheck": checked, "noalias": stage, "forceinline": not stage}
        result = compile_function(function, arguments, library, no_compile=True, no_cpython_wrapper=True, **options)
        self._alive.append(result)

        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            context.add_linking_libs([library])
            return context.call_internal(builder, result.fndesc, result.signature, values)

        return Resolved(result.signature.return_type, arguments, emit)

    def _copy(self, function: FunctionType) -> FunctionType:
        code = function.__code__
        scope = {name: self._stand_in(value, names_in(code)) for name, value in references(function).items()}
        cells = tuple(CellType(scope.pop(name)) for name in code.co_freevars)
        copy = FunctionType(code, {**scope, "__name__": __name__}, None, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    def _stand_in(self, value: Any, names: frozenset[str], inside: tuple[Any, ...] = ()) -> Any:
        if is_record(value):
            return records.constructor(value)
        if not is_followed(value) or value in inside:
            return as_constant(value)
        if value is Rng or inspect.isfunction(value):
            return self.routine(value)
        stand_in = ModuleType(value.__name__)
        for name, member in members(value, names).items():
            setattr(stand_in, name, self._stand_in(member, names, (*inside, value)))
        return stand_in
