"""Calls: finds what a called value stands for, and compiles each Python function once for each set of types."""

import dataclasses
import functools
import inspect
import itertools
import random
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from llvmlite import ir

from rlsim.compiler import callbacks, dependencies, functions, primitives  # noqa: F401  (primitives registers itself)
from rlsim.compiler.attributes import RANDOM, Method
from rlsim.compiler.bytecode import graph_of
from rlsim.compiler.constants import Constants
from rlsim.compiler.context import INTERNAL, Doubt
from rlsim.compiler.emitter import (
    BIT,
    POINTER,
    SLOTS,
    WORD,
    Checks,
    Code,
    Raises,
    Unsupported,
    Value,
    Widened,
    struct,
    unsupported,
)
from rlsim.compiler.flow import Flow
from rlsim.compiler.functions import COMPILERS, Declined
from rlsim.compiler.library import REPLACEMENTS
from rlsim.compiler.sequences import Generator, is_a
from rlsim.compiler.source import Closure, Source
from rlsim.compiler.tasks import Known
from rlsim.compiler.types import INT, NOTHING, Constant, Foreign, List, Mutable, Number, Struct, Type, general, members

_IMPURE = ("load", "save", "genfromtxt", "fromfile", "fromregex", "memmap", "set", "errstate", "printoptions")
_MOST_TRIES = 100
_GIVEN_NUMBERS = ("rlsim.contract.rng", "rlsim.contract.math")  # whose integers may be any that a plugin has


@attrs.define(eq=False)
class Routine:
    """`causes` say why it does not compile. Those that are `loose` still need the place in a plugin that called it."""

    function: Any
    result: Type
    can_fail: bool
    has_loops: bool
    allocates: bool
    callees: set["Routine"]
    causes: list[str]
    loose: list[str]
    is_built_in: bool  # and so is all that it calls
    offers_tasks: bool
    task: Any = None  # the function through which another thread can call it


@functools.lru_cache(maxsize=2048)
def _signature(function: Any) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=False)


def _accepts(function: Any, *values: Any, **keywords: Any) -> bool:
    try:
        _signature(function).bind(*values, **keywords)
    except TypeError:
        return False
    return True


def _is_pure_library(function: Any) -> bool:
    """Whether it is one of NumPy's or `math`'s that only computes."""
    home = getattr(getattr(function, "__objclass__", function), "__module__", None) or ""
    known = isinstance(function, np.ufunc) or home == "math" or home.partition(".")[0] == "numpy"
    return known and "random" not in home and not getattr(function, "__name__", "set").startswith(_IMPURE)


def _with_captured(called: Value, arguments: list[Value]) -> list[Value]:
    return [*(called.fields[2:] if is_a(called, Closure) else ()), *arguments]


class Compiler:
    """The routines of one program. `root` is the class whose methods are the loop itself."""

    def __init__(self, root: type, entry: str, digest: dependencies.Digest, known: Known) -> None:
        self.known = known
        self.root = root
        self.entry = entry
        self.digest = digest
        self.declarations = ir.Module()
        self.constants = Constants(digest)
        self.items: dict[Any, Type] = {}  # what the lists and records that are made at each site must hold
        self.routines: dict[Any, Routine | None] = {}
        self.stages: dict[Any, Any] = {}  # methods of `root`, and what compiles a call of each
        self.failure: Exception | None = None
        self._numbers = itertools.count()

    def constant(self, code: Code, value: Any) -> Value:
        return self.constants.value(code, dependencies.undecorated(value))

    def was_read(self, owner: Any, name: str) -> bool:
        """Whether the cache's key covers an attribute of a module or class."""
        return dependencies.is_ours(owner) or self.digest.covers(owner, name)

    def bind(
        self, code: Code, function: Any, values: Sequence[Value], keywords: Mapping[str, Value]
    ) -> dict[str, Value]:
        """The value of each parameter."""
        if not _accepts(function, *values, **keywords):
            raise Raises
        given = _signature(function).bind(*values, **keywords).arguments
        bound = {}
        for name, parameter in _signature(function).parameters.items():
            if parameter.kind == parameter.VAR_KEYWORD:
                raise Unsupported(f"{function.__name__} takes **keywords, which do not compile")
            if parameter.kind == parameter.VAR_POSITIONAL:
                bound[name] = struct(tuple, given.get(name, ()))
            else:
                bound[name] = given[name] if name in given else self.constant(code, parameter.default)
        return bound

    def call(self, code: Code, function: Any, /, *values: Value, **keywords: Value) -> Value:
        return self.call_value(code, Value(Constant(function)), list(values), keywords)

    def call_value(self, code: Code, called: Value, values: list[Value], keywords: Mapping[str, Value]) -> Value:
        called = code.present(called)
        if is_a(called, Method):
            method, this = called.fields
            return self.call_value(code, method, [this, *values], keywords)
        if is_a(called, Closure):
            return self._call_python(code, called, values, keywords)
        if not isinstance(called.type, Constant):
            raise Raises if isinstance(called.type, Number) else unsupported("a call", called)
        function = called.type.value
        if function in self.stages:
            result: Value = self.stages[function](code, *values)
            return result
        if function in COMPILERS and _accepts(COMPILERS[function], code, *values, **keywords):
            try:
                return COMPILERS[function](code, *values, **keywords)
            except Declined:
                pass
        if function in REPLACEMENTS and _accepts(REPLACEMENTS[function], *values, **keywords):
            try:
                return self.call(code, REPLACEMENTS[function], *values, **keywords)
            except Unsupported:
                if not _is_pure_library(function):
                    raise
        if isinstance(function, tuple):  # a method, with arguments that its own version does not take
            function = getattr(*function)
        if inspect.isfunction(function) and dependencies.is_followed(function):
            return self._call_python(code, called, values, keywords)
        return self._call_other(code, function, values, keywords)

    def _call_other(self, code: Code, function: Any, values: list[Value], keywords: Mapping[str, Value]) -> Value:
        name = getattr(function, "__name__", type(function).__name__)
        if isinstance(function, type):
            if issubclass(function, BaseException):
                return struct(BaseException, [Value(Constant(function)), *values])
            if dependencies.is_named_tuple(function) or dataclasses.is_dataclass(function):
                if dependencies.has_own_operators(function):
                    raise Unsupported(f"{name} defines its own operators or constructor. Use a function")
                return functions.construct(code, function, *values, **keywords)
        if isinstance(getattr(function, "__self__", None), random.Random | np.random.RandomState):
            raise Unsupported(RANDOM)
        if _is_pure_library(function):
            return callbacks.call(code, function, values, keywords)
        if not callable(function):
            raise Raises
        raise Unsupported(f"compiled code cannot call {name}. Use plain Python, math or NumPy")

    def _call_python(self, code: Code, called: Value, values: list[Value], keywords: Mapping[str, Value]) -> Value:
        source = Source.of(called)
        arguments = list(self.bind(code, source.function, values, keywords).values())
        if source.is_generator:
            return struct(Generator, [called, struct(tuple, arguments), code.cell(WORD(0))])
        return self.run(code, called, arguments)

    def callee(self, code: Code, called: Value, arguments: list[Value]) -> Routine:
        """The routine for a call that is about to be written."""
        routine = self.routine(called, tuple(general(one.type) for one in _with_captured(called, arguments)))
        if routine.loose:
            raise Unsupported(*routine.loose)
        code.causes += routine.causes
        code.callees.add(routine)
        code.allocations += routine.allocates
        if routine.has_loops:
            code.settle_doubts()
            code.has_loops = True
        code.offers_tasks |= routine.offers_tasks
        return routine

    def run(self, code: Code, called: Value, arguments: list[Value]) -> Value:
        """Calls a Python function with a value for each of its parameters."""
        routine = self.callee(code, called, arguments)
        result = code.words(len(routine.result.slots))
        slots = [slot for one in _with_captured(called, arguments) for slot in one.slots]
        doubts = code.b.call(routine.function, [code.context, result, code.is_transient(), *slots])
        code.add_doubts(doubts)
        if routine.result == NOTHING:
            raise Raises
        if routine.can_fail:
            code.fail_if(code.compare(code.b.and_(doubts, WORD(int(Doubt.FAILURE))), "!=", 0))
        return code.load(routine.result, result)

    def routine(self, called: Value, types: tuple[Type, ...]) -> Routine:
        key = called.type.items[:2] if is_a(called, Closure) else called.type, types
        source = Source.of(called)
        if key in self.routines:
            if (known := self.routines[key]) is None:
                raise Unsupported(f"{source.code.co_name} calls itself. Use a loop")
            return known
        self.routines[key] = None
        try:
            routine = self._compile(source, types, key)
        finally:
            del self.routines[key]
        self.routines[key] = routine
        return routine

    def _checks(self, source: Source, types: tuple[Type, ...]) -> Checks:
        if source.is_ours and source.scope.get("UNCHECKED"):
            return Checks.NONE
        if source.module in _GIVEN_NUMBERS and INT in types and not source.code.co_name.startswith("_"):
            return Checks.ALL
        return Checks.INDICES if source.is_ours and ".library." not in source.module else Checks.ALL

    def _new_function(self, source: Source, types: tuple[Type, ...]) -> tuple[Any, list[Value]]:
        kind = ir.FunctionType(WORD, [POINTER, POINTER, BIT, *(SLOTS[slot] for one in types for slot in one.slots)])
        function = ir.Function(ir.Module(), kind, f"{source.code.co_name.strip('<>')}.{next(self._numbers)}")
        function.linkage = "internal"
        arguments = Value(Struct(tuple, types), tuple(function.args[3:])).fields
        if self._checks(source, types) or not types or getattr(types[0], "cls", None) is not self.root:
            function.attributes.add("alwaysinline")
            return function, arguments
        if source.code.co_name == self.entry:  # the stages that it runs in Python change its arrays
            return function, arguments
        # The loop's methods are optimised on their own first, knowing that its own arrays do not overlap.
        own = [field for field in arguments[0].fields if not attrs.has(getattr(field.type, "cls", object))]
        for slot in (function.args[0], *(slot for field in own for slot in field.slots)):
            if slot.type == POINTER:
                slot.add_attribute("noalias")
        return function, arguments

    def _compile(self, source: Source, types: tuple[Type, ...], key: Any) -> Routine:
        graph = graph_of(source.code, source.code.co_filename)
        assumed = dict[Any, Type]()
        earlier: list[Flow] = []
        for _ in range(_MOST_TRIES):
            function, arguments = self._new_function(source, types)
            code = Code(self, function, self._checks(source, types))
            flow = Flow(code, source, graph, arguments, assumed)
            try:
                result = flow.compile(key)
            except Widened as widened:
                if not all(isinstance(site, tuple) and site[0] == key for site in widened.args[0]):
                    raise
                assumed.clear()
                continue
            if not flow.stale:
                break
            earlier.append(flow)
        else:
            raise Unsupported("its variables keep changing type")
        if "alwaysinline" in function.attributes:
            code.may_stack = function.args[2]
        else:
            containers = [one for kind in types for one in members(kind) if isinstance(one, List | Mutable)]
            code.keeps_memory |= "p" in result.slots or bool(containers)
        if any(one == Foreign() for kind in assumed.values() for one in members(kind)):  # made so in an earlier try
            flow.causes += [cause for one in earlier for cause in one.causes]
            code.causes += [cause for one in earlier for cause in one.code.causes]
        loose = [why for _, why in flow.causes] if source.is_ours else []
        causes = [] if source.is_ours else [f"{source.place(line)}: {why}" for line, why in sorted(flow.causes)]
        if isinstance(result, Foreign) and result.why and not source.is_ours:
            causes.append(f"{source.place(source.code.co_firstlineno)}: in what it returns, {result.why}")
            result = Foreign()
        causes = list(dict.fromkeys([*causes, *code.causes]))
        blamed_on_caller = any(one == Foreign() for kind in types for one in members(kind))
        if flow.incomplete and not (causes or loose or blamed_on_caller):
            causes = [f"{source.place(source.code.co_firstlineno)}: {INTERNAL} (a cause was lost)"]
        return Routine(
            function=function,
            result=result,
            can_fail=code.finish(),
            has_loops=code.has_loops,
            allocates=code.allocations > 0,
            callees=code.callees,
            causes=causes,
            loose=loose,
            is_built_in=source.is_built_in and all(callee.is_built_in for callee in code.callees),
            offers_tasks=code.offers_tasks,
        )
