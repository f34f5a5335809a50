"""Compiles plain functions. Each is copied first, with its helpers and constants replaced by compilable stand-ins.

The originals are never touched, and a constant that changes in a notebook is picked up by the next compilation.
"""

import functools
import inspect
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import compiler, errors, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target

from rlsim.contract import rows
from rlsim.contract.rng import Rng, mix
from rlsim.engine.compiler import records
from rlsim.engine.compiler.dialect import Pipeline
from rlsim.engine.compiler.layout import as_constant, read_only
from rlsim.engine.compiler.primitives import PRIMITIVES, rng_constructor
from rlsim.engine.compiler.reach import is_followed, is_ours, is_record, members, names_in, references
from rlsim.engine.compiler.targets import Resolved, Target, plain

_SENTENCES = {  # Numba's messages, and ours for them
    r"«(.*?)»": r"\1",  # carries the innermost reason out through Numba's nested messages
    r">>> (?:static_)?setitem\((?:readonly|dict|UniTuple|Tuple)": "it changes a constant, which compiled code cannot",
    r">>> (.*)": r"Numba has no version of \1",
    r"Untyped global name '(\w+)'": r"compiled code cannot use \1",
    r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'": r"compiled code cannot use \2.\1",
    r"Unknown attribute '(\w+)' of type (\w+)": r"compiled code cannot use the attribute \1 of this \2",
    r"Cannot unify (.*) and (.*) for '([A-Za-z_]\w*)": r"\3 is \1 in one branch and \2 in another",
    r"Cannot unify (.*) and (.*) for '": r"a value is \1 in one branch and \2 in another",
    r"the (\w+) cannot (?:hold|be stored as) (?!none)(.*)": r"Its \1 must be flat numbers to compile, not \2",
    r"Can't unify return type": "it returns different kinds of value in different branches",
    r"yield in a closure": "a generator expression does not compile, though a [list comprehension] does",
    r"format spec in f-strings": "an f-string with a format does not compile",
    r"opcode \(IMPORT_NAME": "an import must be at the top of the file to compile",
    r"opcode \(STORE_GLOBAL": "it changes a global variable, so the run cannot be repeated or resumed",
    r"opcode \((\w+)": r"Numba does not support the Python instruction \1",
}


class _Fragment(JITCodeLibrary):
    """Code that is only ever linked into a whole program. Optimising each piece first would triple the wait."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compile_function(function: Any, arguments: tuple[Any, ...], library: Any, **options: bool) -> Any:
    """`boundscheck` marks a plugin's code, which is held to what it means in Python."""
    flags, checked = compiler.Flags(), options.get("boundscheck")
    flags.nrt, flags.no_cfunc_wrapper, flags.error_model = True, True, "rlsim" if checked else "numpy"
    for name, value in options.items():
        setattr(flags, name, value)
    contexts, pipeline = (
        (cpu_target.typing_context, cpu_target.target_context),
        Pipeline if checked else compiler.Compiler,
    )
    with warnings.catch_warnings(action="ignore", category=errors.NumbaWarning):
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library, pipeline)


def reason(error: Exception, function: FunctionType | None = None) -> str:
    """One sentence on why a function does not compile, with the line of the plugin's own code where one is known."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    lines = (line.strip(" -") for line in text.splitlines() if not line.startswith("Failed in"))
    sentence = next(filter(None, lines), "").rstrip(".:")
    if not sentence or not isinstance(error, errors.NumbaError) or isinstance(error, errors.LoweringError):
        sentence = "Numba cannot compile this"
    for pattern, plainly in _SENTENCES.items():
        if found := re.search(pattern, text):
            sentence = found.expand(plainly)
            break
    if function is None or is_ours(function) or ", line " in sentence:
        return sentence
    code, place = function.__code__, getattr(error, "loc", None)
    named = re.findall(rf"{re.escape(code.co_filename)}(?: \(|:)(\d+)", text)  # when Numba's own code raised
    line = place.line if place and place.filename == code.co_filename else named[-1] if named else code.co_firstlineno
    return f"{function.__qualname__} ({Path(code.co_filename).name}, line {line}): {sentence}"


def _as_array(values: Any) -> Any:
    return np.array(values)


class Routines:
    """The compiled functions of one program."""

    def __init__(self) -> None:
        self._targets: dict[Any, Target] = dict(PRIMITIVES)
        self._targets[Rng] = rng_constructor(self.routine, self.routine(mix))
        self._targets[rows.store] = Target(rows.store, self._store)
        self._alive: list[Any] = []

    def _store(self, bank: Any, row: Any, kind: Any, path: Any) -> Resolved:
        """`rows.store`, which also takes a list where it takes an array."""
        if not isinstance(kind, types.List) or not isinstance(bank, types.Array):
            return PRIMITIVES[rows.store].resolve(bank, row, kind, path)
        converted = self.routine(_as_array).resolve(kind)
        stored = PRIMITIVES[rows.store].resolve(bank, row, converted.result, path)

        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            array = converted.emit(context, builder, [values[2]])
            result = stored.emit(context, builder, [*values[:2], array, values[3]])
            context.nrt.decref(builder, converted.result, array)
            return result

        return Resolved(stored.result, (bank, types.intp, *converted.arguments, path), emit)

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
                    known[arguments] = self._compile(copy(), arguments, stage, checked=not is_ours(function))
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
        if type(value).__module__.startswith("numba."):  # its code is beyond the digest, so edits would be missed
            return object()
        if not is_followed(value) or value in inside:
            return read_only(as_constant(value))  # Numba would let a module's array be written, to no effect
        if value is Rng or inspect.isfunction(value):
            return self.routine(value)
        stand_in = ModuleType(value.__name__)
        for name, member in members(value, names).items():
            setattr(stand_in, name, self._stand_in(member, names, (*inside, value)))
        return stand_in
