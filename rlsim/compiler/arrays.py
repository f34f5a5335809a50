"""NumPy's arrays in memory: their elements, views of them, and loops over them."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from llvmlite import ir

from rlsim.compiler.context import READ_ONLY, Doubt
from rlsim.compiler.emitter import BIT, BYTE, DOUBLE, WORD, Code, Unsupported, Value, blank
from rlsim.compiler.numbers import cast, of_kind
from rlsim.compiler.types import Array, Number

_MOST_BYTES = 2.0**40


def _element_type(kind: Any) -> Any:
    dtype = np.dtype(kind)
    if dtype.kind == "f":
        return DOUBLE if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(8 * dtype.itemsize)


def shape_of(array: Value) -> list[Any]:
    return list(array.slots[1 : 1 + array.type.rank])


def size_of(code: Code, array: Value) -> Any:
    return code.product(*shape_of(array))


def bytes_of(code: Code, array: Value) -> Any:
    return code.product(size_of(code, array), WORD(np.dtype(array.type.kind).itemsize))


def view(like: Array, data: Any, shape: list[Any], strides: list[Any] | None = None) -> Value:
    return Value(attrs.evolve(like, rank=len(shape), contiguous=strides is None), (data, *shape, *(strides or ())))


def offset(code: Code, array: Value, count: Any) -> Any:
    return code.at(array.slots[0], count, _element_type(array.type.kind))


def address(code: Code, array: Value, indices: list[Any]) -> Any:
    terms = [code.product(index, stride) for index, stride in zip(indices, code.strides(array), strict=False)]
    return offset(code, array, functools.reduce(code.add, terms))


def get(code: Code, kind: Any, pointer: Any) -> Value:
    slot = code.b.load(pointer, typ=_element_type(kind))
    dtype = np.dtype(kind)
    if kind is np.uint64 and code.checks:
        code.doubt(code.compare(slot, "<", 0), Doubt.OVERFLOW)
    if dtype.kind == "b":
        slot = code.b.trunc(slot, BIT)
    if dtype.kind == "f":
        return of_kind(kind, code.b.fpext(slot, DOUBLE))
    return of_kind(kind, (code.b.sext if dtype.kind == "i" else code.b.zext)(slot, WORD))


def put(code: Code, kind: Any, pointer: Any, value: Value, exact: bool = False) -> None:
    slot = cast(code, value, kind, exact).slots[0]
    code.b.store((code.b.fptrunc if slot.type == DOUBLE else code.b.trunc)(slot, _element_type(kind)), pointer)


def row(code: Code, array: Value, index: Any) -> Value:
    """`array[index]`, for an index that is in range."""
    pointer = address(code, array, [index])
    if array.type.rank == 1:
        return get(code, array.type.kind, pointer)
    return view(array.type, pointer, shape_of(array)[1:], None if array.type.contiguous else code.strides(array)[1:])


def require_writeable(array: Value) -> None:
    if not array.type.writeable:
        raise Unsupported(READ_ONLY)


def new(code: Code, kind: Any, shape: list[Any], zeroed: bool = True) -> Value:
    """Unless it is `zeroed`, the caller must set every element."""
    b = code.b
    size = DOUBLE(8)
    for length in shape:
        code.fail_if(code.compare(length, "<", 0))
        size = b.fmul(size, b.sitofp(code.most(length, WORD(1)), DOUBLE))
    code.fail_if(b.fcmp_ordered(">", size, DOUBLE(_MOST_BYTES)))
    count = code.product(*shape, WORD(np.dtype(kind).itemsize))
    data = code.allocate_array(count)
    if zeroed:
        code.external("llvm.memset.p0.i64", ir.VoidType(), data, BYTE(0), count, BIT(0))
    return Value(Array(kind, len(shape)), (data, *shape))


def copy(code: Code, array: Value, kind: Any = None) -> Value:
    made = new(code, kind or array.type.kind, shape_of(array), zeroed=False)
    copy_into(code, made, array)
    return made


def contiguous(code: Code, array: Value) -> Value:
    return array if array.type.contiguous else copy(code, array)


def flat(code: Code, array: Value) -> Value:
    """A view if it is contiguous, and otherwise a copy."""
    if array.type.rank == 1:
        return array
    array = contiguous(code, array)
    return view(array.type, array.slots[0], [size_of(code, array)])


def _broadcast(code: Code, array: Value, shape: list[Any]) -> Value:
    own = shape_of(array)
    if len(own) > len(shape):
        raise Unsupported("an array with more dimensions cannot be put in one with fewer")
    if len(own) == len(shape) and all(ours is theirs for ours, theirs in zip(own, shape, strict=True)):
        return array
    strides = [WORD(0)] * (len(shape) - len(own))
    for length, stride, wanted in zip(own, code.strides(array), shape[len(strides) :], strict=True):
        same = code.compare(length, "==", wanted)
        code.fail_if(code.b.not_(code.b.or_(same, code.compare(length, "==", 1))))
        strides.append(code.b.select(same, stride, WORD(0)))
    return view(array.type, array.slots[0], shape, strides)


def _fill(code: Code, goal: Value, compute: Callable[..., Value], operands: list[Value], exact: bool) -> None:
    with code.loops(shape_of(goal)) as indices:
        elements = [
            one if isinstance(one.type, Number) else get(code, one.type.kind, address(code, one, indices))
            for one in operands
        ]
        put(code, goal.type.kind, address(code, goal, indices), compute(*elements), exact)


def fill(code: Code, goal: Value, compute: Callable[..., Value], *operands: Value, exact: bool = False) -> None:
    """Sets each element from those of the operands, which are numbers, or arrays that do not overlap it."""
    shape = shape_of(goal)
    given = [one for one in (goal, *operands) if isinstance(one.type, Array)]
    alike = BIT(0)
    if all(one.type.contiguous and one.type.rank == goal.type.rank for one in given):  # usually, one plain loop does
        pairs = [pair for one in given for pair in zip(shape_of(one), shape, strict=True) if pair[0] is not pair[1]]
        alike = functools.reduce(code.b.and_, (code.compare(ours, "==", theirs) for ours, theirs in pairs), BIT(1))
        flattened = [flat(code, one) if isinstance(one.type, Array) else one for one in operands]
        if not pairs:
            _fill(code, flat(code, goal), compute, flattened, exact)
            return
        with code.when(alike):
            _fill(code, flat(code, goal), compute, flattened, exact)
    with code.when(code.b.not_(alike)):
        spread = [one if isinstance(one.type, Number) else _broadcast(code, one, shape) for one in operands]
        _fill(code, goal, compute, spread, exact)


def copy_into(code: Code, goal: Value, source: Value, exact: bool = False) -> None:
    fill(code, goal, lambda element: element, source, exact=exact)


def assign(code: Code, goal: Value, value: Value) -> None:
    """`goal[...] = value`, for a number or an array."""
    require_writeable(goal)
    if isinstance(value.type, Number):
        value = cast(code, value, goal.type.kind)  # which may raise though there are no elements
        copy_into(code, goal, value)
    elif value.type.kind is goal.type.kind and value.type.rank == goal.type.rank == 1 and _both_contiguous(goal, value):
        same_length = code.compare(goal.slots[1], "==", value.slots[1])
        with code.when(same_length), code.when(code.b.icmp_unsigned("!=", goal.slots[0], value.slots[0])):
            code.move(goal.slots[0], value.slots[0], bytes_of(code, goal))
        with code.when(code.b.not_(same_length)):
            code.fail_if(code.compare(value.slots[1], "!=", 1))
            copy_into(code, goal, get(code, value.type.kind, value.slots[0]))
    else:
        copy_into(code, goal, apart_from(code, goal, value))


def _both_contiguous(first: Value, second: Value) -> bool:
    return bool(first.type.contiguous and second.type.contiguous)


def apart_from(code: Code, goal: Value, source: Value) -> Value:
    """The source, or if it may overlap the goal, a copy."""
    if isinstance(source.type, Number) or source.type.kind is not goal.type.kind:
        return source
    if not _both_contiguous(goal, source):
        return copy(code, source)
    ends = [offset(code, one, size_of(code, one)) for one in (goal, source)]
    b = code.b
    data = code.variable(source.slots[0])
    with code.when(
        b.and_(b.icmp_unsigned("<", source.slots[0], ends[0]), b.icmp_unsigned("<", goal.slots[0], ends[1]))
    ):
        b.store(copy(code, source).slots[0], data)
    return view(source.type, b.load(data), shape_of(source))


def elementwise(code: Code, compute: Callable[..., Value], *operands: Value) -> Value:
    """A new array of what `compute` gives for each element of the operands, broadcast together."""
    shapes = [shape_of(one) for one in operands if isinstance(one.type, Array)]
    shape = max(shapes, key=len).copy()
    for other in shapes:
        for axis in range(-len(other), 0):
            if shape[axis] is not other[axis]:
                shape[axis] = code.b.select(code.compare(shape[axis], "==", 1), other[axis], shape[axis])
    samples = [one if isinstance(one.type, Number) else blank(Number((one.type.kind,))) for one in operands]
    with code.assuming(BIT(0)):
        kinds = compute(*samples).type.kinds
    # NumPy makes one array, whichever kinds its operands have at run time. Take the likelier, and doubt the others.
    kind = kinds[-1]
    if len(kinds) > 1:
        with code.assuming(BIT(0)):
            sample = compute(*samples)
        code.doubt(code.b.not_(code.is_kind(sample, [kind])), Doubt.CONVERSION)
    made = new(code, np.dtype(kind).type, shape, zeroed=False)
    fill(code, made, compute, *operands)
    return made
