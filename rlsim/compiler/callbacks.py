"""Calls from compiled code to Python: `print`, and those of NumPy's functions that are not compiled themselves."""

import contextlib
import pickle
import warnings
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from rlsim.compiler import sequences
from rlsim.compiler.context import CALL
from rlsim.compiler.emitter import Code, Value, struct, unsupported
from rlsim.compiler.hook import Call
from rlsim.compiler.layout import type_of
from rlsim.compiler.types import (
    NONE,
    NOTHING,
    Array,
    Constant,
    Foreign,
    List,
    Number,
    Sequence,
    Struct,
    Type,
    example,
    is_tuple,
    members,
)


def _plain(code: Code, value: Value) -> Value:
    """As data that refers to no plugin's class, so that a cached program can describe it."""
    if isinstance(value.type, List):
        return sequences.as_constant(code, value)
    if is_tuple(value.type):
        return struct(tuple, (_plain(code, field) for field in value.fields))
    return value


def _is_data(kind: Type) -> bool:
    match kind:
        case Constant(value):
            return (
                value is None
                or isinstance(value, str | np.dtype)
                or str(getattr(value, "__module__", "")).partition(".")[0] in ("builtins", "numpy", "rlsim")
            )
        case Struct(cls):
            return cls in (tuple, range, slice)
        case Sequence(cls):
            return cls is not frozenset
    return not isinstance(kind, List | Foreign) and type(kind).__name__ in ("Number", "Array", "Maybe", "Type")


def _result_type(result: Any, given: list[Any]) -> Type:
    """A view of an argument stays one, and can be written if all of them can."""
    if isinstance(result, tuple):
        return Struct(tuple, tuple(_result_type(one, given) for one in result))
    kind = type_of(result)
    if isinstance(kind, Array):
        viewed = [one for one in given if isinstance(one, np.ndarray) and np.may_share_memory(one, result)]
        return attrs.evolve(kind, contiguous=not viewed and result.ndim == 1, writeable=result.flags.writeable)
    return kind if isinstance(kind, Number) or kind == NONE else Foreign()


def _tried(function: Any, arguments: Struct, keywords: tuple[str, ...]) -> Type | None:
    """The type of what a function gives for examples of its arguments."""
    for size in 2, 3, 1:
        with contextlib.suppress(Exception), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            given = [example(one, size) for one in arguments.items]
            for kind, one in zip(arguments.items, given, strict=True):
                if isinstance(kind, Array):
                    one.flags.writeable = kind.writeable
            return _result_type(Call(function, arguments, keywords, NOTHING).invoke(given), given)
    return None


def call(
    code: Code, function: Any, values: list[Value], keywords: Mapping[str, Value], result: Type | None = None
) -> Value:
    """Takes microseconds, where compiled code takes nanoseconds. Python checks the type of the result."""
    given = [*values, *keywords.values()]
    arguments = struct(tuple, (_plain(code, one) for one in given))
    if all(map(_is_data, members(arguments.type))):
        result = result or _tried(function, arguments.type, tuple(keywords))
    else:
        result = None
    if result is None or any(isinstance(one, Foreign) for one in members(result)):
        raise unsupported(function.__name__, *given)
    description = pickle.dumps(Call(function, arguments.type, tuple(keywords), result))
    words = code.words(max(len(arguments.slots), len(result.slots)))
    code.store(arguments, words)
    code.settle_doubts()
    code.allocations += 1
    code.call_back(CALL, code.data(len(description).to_bytes(8, "little") + description), words)
    return code.load(result, words)
