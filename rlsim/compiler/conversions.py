"""Arrays from nested lists and tuples of numbers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlsim.compiler import arrays, sequences
from rlsim.compiler.context import Doubt
from rlsim.compiler.emitter import BIT, WORD, Code, Unsupported, Value, unsupported
from rlsim.compiler.types import INT, NOTHING, Array, Foreign, List, Number, Sequence, Struct, Type, is_tuple


def _leaves(kind: Type, depth: int = 0) -> Iterator[tuple[int, Any]]:
    """The kinds of number inside, each with its depth."""
    match kind:
        case Number(kinds):
            yield from ((depth, one) for one in kinds)
        case Array():
            yield depth + kind.rank, kind.kind
        case Struct(cls) if cls is range:
            yield from _leaves(INT, depth + 1)
        case Struct() if is_tuple(kind) and kind.items:
            for item in kind.items:
                yield from _leaves(item, depth + 1)
        case List() | Sequence() if getattr(kind, "cls", list) in (list, tuple):
            yield from [(depth + 1, float)] if kind.item == NOTHING else _leaves(kind.item, depth + 1)
        case Foreign(why):
            raise Unsupported(why)
        case _:
            raise unsupported("making an array", Value(kind))


def _shape(code: Code, value: Value, rank: int) -> list[Any]:
    if isinstance(value.type, Array):
        return arrays.shape_of(value)
    count = sequences.length(code, value)
    if rank == 1:
        return [count]
    code.fail_if(code.compare(count, "==", 0))
    first = value.fields[0] if is_tuple(value.type) else sequences.item(code, value, WORD(0))
    return [count, *_shape(code, first, rank - 1)]


def _visit(code: Code, value: Value, shape: list[Any], indices: list[Any], found: Callable[..., None]) -> None:
    if isinstance(value.type, Number):
        found(indices, value)
        return
    count = sequences.length(code, value)
    code.fail_if(code.compare(count, "!=", shape[len(indices)]))
    if is_tuple(value.type):
        for index, field in enumerate(value.fields):
            _visit(code, field, shape, [*indices, WORD(index)], found)
        return
    with code.loop(count) as index:
        _visit(code, sequences.item(code, value, index), shape, [*indices, index], found)


def from_nested(code: Code, value: Value, kind: Any = None) -> Value:
    """`np.array(value, kind)`."""
    if isinstance(value.type, Array):
        return arrays.copy(code, value, kind)
    leaves = set(_leaves(value.type))
    ranks, kinds = {depth for depth, _ in leaves}, {one for _, one in leaves}
    if len(ranks) > 1 or 0 in ranks:
        raise Unsupported("an array needs at least one dimension, and rows that are alike")
    goal = kind or np.result_type(*kinds).type
    made = arrays.new(code, goal, _shape(code, value, max(ranks)))
    # Which dtype NumPy picks depends on the kinds that turn up. It is the widest if any number is of that.
    widest = [one for one in kinds if np.dtype(one) == goal]
    settled = code.variable(BIT(1) if kind or goal is np.float64 and len(widest) == len(kinds) else BIT(0))
    if goal is np.float64:
        code.b.store(code.b.or_(code.b.load(settled), code.compare(made.slots[1], "==", 0)), settled)

    def found(indices: list[Any], element: Value) -> None:
        arrays.put(code, goal, arrays.address(code, made, indices), element)
        code.b.store(code.b.or_(code.b.load(settled), code.is_kind(element, widest or kinds)), settled)

    _visit(code, value, arrays.shape_of(made), [], found)
    code.doubt(code.b.not_(code.b.load(settled)), Doubt.CONVERSION)
    return made


def as_array(code: Code, value: Value, kind: Any = None) -> Value:
    """`np.asarray(value, kind)`."""
    value = code.present(value)
    if isinstance(value.type, Array) and kind in (None, value.type.kind):
        return value
    return from_nested(code, value, kind)
