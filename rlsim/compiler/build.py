"""Compiles an object's method, and all that it reaches, to machine code."""

import functools
from collections.abc import Iterator, Mapping

from llvmlite import ir

from rlsim.compiler import machine
from rlsim.compiler.cache import Built
from rlsim.compiler.context import IN_PYTHON, RESULT
from rlsim.compiler.dependencies import Digest
from rlsim.compiler.emitter import (
    BIT,
    METADATA,
    NULL,
    POINTER,
    WORD,
    Checks,
    Code,
    Raises,
    Unsupported,
    Value,
    Widened,
    integer,
    with_constants,
)
from rlsim.compiler.routines import Compiler, Routine
from rlsim.compiler.tasks import known_parts
from rlsim.compiler.types import INT, Constant, Struct


def _stage(index: int, method: Value, compiled: bool, code: Code, this: Value, number: Value) -> Value:
    """Runs in Python if it must, or if the context says so. Compiled, it fails on any doubt."""
    code.fail_if(code.compare(code.b.load(code.doubts), "!=", 0))
    in_python = code.compare(code.b.and_(code.read(code.context, IN_PYTHON), WORD(1 << index)), "!=", 0)
    with code.when(in_python if compiled else BIT(1)):
        code.call_back(index, code.integer_slot(number), WORD(0))
    if compiled:
        with code.when(code.b.not_(in_python)):
            code.compiler.run(code, method, [this, number])
            code.fail_if(code.compare(code.b.load(code.doubts), "!=", 0))
    return NULL


def _reached(routines: set[Routine], seen: set[Routine]) -> Iterator[Routine]:
    for routine in sorted(routines - seen, key=lambda one: one.function.name):
        if routine not in seen:
            seen.add(routine)
            yield routine
            yield from _reached(routine.callees, seen)


def _entry(compiler: Compiler, layout: Struct, known: list[int | None], name: str) -> Code:
    """`run(context, the object's words, integers…)`, which returns its doubts and leaves its result in the context."""
    method = getattr(layout.cls, name)
    count = method.__code__.co_argcount - 1
    function = ir.Function(ir.Module(), ir.FunctionType(WORD, [POINTER, POINTER, *[WORD] * count]), machine.ENTRY)
    code = Code(compiler, function, Checks.NONE)
    this = with_constants(code.load(layout, function.args[1]), known)
    try:
        result = compiler.call(code, method, this, *map(integer, function.args[2:]))
        code.write(code.context, RESULT, result.slots[0] if result.slots else WORD(0))
        code.leave(code.b.load(code.doubts))
    except Raises:
        code.fail()
    code.finish()
    return code


def _compile_stages(compiler: Compiler, layout: Struct, stages: Mapping[str, bool]) -> dict[str, list[str]]:
    """Returns the causes for each stage that does not compile."""
    failures = {}
    for index, (name, compiles) in enumerate(stages.items()):
        method = Value(Constant(getattr(layout.cls, name)))
        if compiles:
            routine = compiler.routine(method, (layout, INT))
            if causes := routine.causes or routine.loose:
                failures[name] = causes
        compiler.stages[method.type.value] = functools.partial(_stage, index, method, compiles and name not in failures)
    return failures


def build(layout: Struct, known: list[int | None], entry: str, stages: Mapping[str, bool], digest: Digest) -> Built:
    compiler = Compiler(layout.cls, entry, digest, known_parts(Value(layout, tuple(known))))
    while True:
        try:
            failures = _compile_stages(compiler, layout, stages)
            code = _entry(compiler, layout, known, entry)
            break
        except Widened:
            compiler.routines.clear()
        except Unsupported as error:
            raise RuntimeError(f"rlsim's own loop does not compile: {error}") from compiler.failure
    routines = list(_reached(code.callees, set()))
    functions = [code.function, *(one.function for one in routines), *(one.task for one in routines if one.task)]
    text = "\n".join([*map(str, compiler.declarations.global_values), *map(str, functions), METADATA])
    return Built(machine.object_code(text), failures, compiler.constants.passed)
