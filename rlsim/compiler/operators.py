"""What Python's operators do, for each type of operand."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rlsim.compiler import arithmetic, arrays, conversions, indexing, numbers, sequences
from rlsim.compiler.emitter import BIT, WORD, Code, Raises, Unsupported, Value, literal, struct, unsupported
from rlsim.compiler.library import builtins, ndarrays
from rlsim.compiler.sequences import is_a, is_list
from rlsim.compiler.types import (
    NONE,
    PYTHON_KINDS,
    TEXT,
    Array,
    Constant,
    Foreign,
    List,
    Maybe,
    Mutable,
    Number,
    Sequence,
    example,
    is_text,
    is_tuple,
    members,
)

_AUGMENTED = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul"
_IN_PLACE = {getattr(operator, f"i{name}"): getattr(operator, f"__{name}__") for name in _AUGMENTED.split()}
_KEEP_FLOATS = operator.add, operator.sub, operator.mul, operator.truediv
FORMATTED = Value(Foreign("text cannot be built in compiled code. Give print() its values as separate arguments"))


class NumberClass:
    """What `type()` gives for a number, whose kind may only be known at run time."""


def truth(code: Code, value: Value) -> Value:
    """`bool(value)`."""
    match value.type:
        case Number(literal=None):
            return code.boolean(numbers.truth(code, value))
        case Number(literal=known) | Constant(known):
            return literal(bool(known))
        case Maybe(inner):
            result = code.variable(WORD(0))
            with code.when(code.compare(value.slots[0], "!=", 0)):
                code.b.store(truth(code, Value(inner, value.slots[1:])).slots[0], result)
            return code.boolean(code.compare(code.b.load(result), "!=", 0))
        case Array():
            code.fail_if(code.compare(arrays.size_of(code, value), "!=", 1))
            return truth(code, arrays.get(code, value.type.kind, value.slots[0]))
    if is_tuple(value.type) or is_a(value, frozenset):
        return literal(bool(value.type.items))
    if isinstance(value.type, Sequence | List) or is_a(value, range, dict):
        return code.boolean(
            code.compare(sequences.length(code, value.fields[0] if is_a(value, dict) else value), "!=", 0)
        )
    raise unsupported("a test", value)


def bit(code: Code, value: Value) -> Any:
    return code.compare(truth(code, value).slots[0], "!=", 0)


def _not(code: Code, value: Value) -> Value:
    known = (true := truth(code, value)).type.literal
    return code.boolean(code.compare(true.slots[0], "==", 0)) if known is None else literal(not known)


def _identical(code: Code, first: Value, second: Value) -> Value:
    for one, other in (first, second), (second, first):
        if one.type == NONE and not isinstance(other.type, Foreign):
            if isinstance(other.type, Maybe):
                return code.boolean(code.compare(other.slots[0], "==", 0))
            return literal(other.type == NONE)
        if is_a(one, NumberClass) and isinstance(other.type, Constant):
            return code.boolean(code.is_kind(one.fields[0], [other.type.value]))
        if one.type == Constant(...) and not isinstance(other.type, Foreign):
            return literal(other.type == one.type)
        if isinstance(one.type, Number) and one.type.kinds == (bool,) and isinstance(other.type, Number):
            same = code.compare(code.integer_slot(other), "==", one.slots[0])
            return code.boolean(code.b.and_(code.is_kind(other, [bool]), same))
    if all(isinstance(one.type, Constant) and not is_text(one.type) for one in (first, second)):
        return literal(first.type.value is second.type.value)
    raise Unsupported(
        next(
            (one.type.why for one in (first, second) if isinstance(one.type, Foreign)),
            "`is` only compiles for None, True and False. Compare with ==",
        )
    )


def _family(value: Value) -> Any:
    """Values of different families are never equal."""
    if is_text(value.type):
        return str
    if is_tuple(value.type) or is_list(value):
        return list if is_list(value) else tuple
    if isinstance(value.type, Sequence) and value.type.cls is tuple:
        return tuple
    if isinstance(value.type, Number) and set(value.type.kinds) <= set(PYTHON_KINDS):
        return int
    return type(None) if value.type == NONE else None


def _compare_tuples(code: Code, function: Any, first: Value, second: Value) -> Value:
    """The first fields that differ decide."""
    result = BIT(function(len(first.type.items), len(second.type.items)))
    for ours, theirs in reversed(list(zip(first.fields, second.fields, strict=False))):
        if any(isinstance(one, Array) for one in (*members(ours.type), *members(theirs.type))):
            raise unsupported("a comparison", ours, theirs)
        same = bit(code, apply(code, operator.eq, ours, theirs))
        verdict = BIT(0) if function is operator.eq else bit(code, apply(code, function, ours, theirs))
        result = code.b.select(same, result, verdict)
    return code.boolean(result)


def _equal(code: Code, first: Value, second: Value) -> Value:
    for one, other in (first, second), (second, first):
        if isinstance(one.type, Maybe):
            result = code.variable(bit(code, _equal(code, Value(NONE), other)))
            with code.when(code.compare(one.slots[0], "!=", 0)):
                inner = apply(code, operator.eq, Value(one.type.inner, one.slots[1:]), other)
                code.b.store(bit(code, inner), result)
            return code.boolean(code.b.load(result))
    families = _family(first), _family(second)
    if isinstance(first.type, Constant) and isinstance(second.type, Constant):
        return literal(bool(first.type.value == second.type.value))
    if families[0] != families[1] and None not in families:
        return literal(False)
    if {str, type(None)} & set(families) and Number in (type(first.type), type(second.type)):
        return literal(False)
    if is_tuple(first.type) and is_tuple(second.type):
        return _compare_tuples(code, operator.eq, first, second)
    if families[0] is str:
        first, second = (code_points(code, one) for one in (first, second))
    if None not in families:
        return code.compiler.call(code, builtins.same_items, first, second)
    raise unsupported("==", first, second)


def code_points(code: Code, text: Value) -> Value:
    return Value(Sequence(tuple, TEXT.item), code.convert(text, TEXT).slots)


def _contains(code: Code, container: Value, member: Value) -> Value:
    container = code.present(container)
    if is_text(container.type):
        if not is_text(member.type):
            raise unsupported("in", member, container)
        return code.compiler.call(code, builtins.has_run, code_points(code, container), code_points(code, member))
    if isinstance(container.type, Array):
        return code.compiler.call(code, ndarrays.contains, container, member)
    hashed = is_a(container, dict, frozenset) or getattr(container.type, "cls", None) is frozenset
    if hashed and any(isinstance(one, Array) or is_list(Value(one)) for one in members(member.type)):
        raise Raises
    if is_a(container, frozenset):
        container = struct(tuple, container.fields)
    elif isinstance(container.type, Sequence):
        container = Value(Sequence(tuple, container.type.item), container.slots)
    elif not is_a(container, sequences.Iterator, sequences.Generator):
        container = sequences.as_sequence(code, container)
    if not is_tuple(container.type):
        return code.compiler.call(code, builtins.contains, container, member)
    tests = [truth(code, apply(code, operator.eq, field, member)) for field in container.fields]
    if all(test.type.literal is not None for test in tests):
        return literal(any(test.type.literal for test in tests))
    return code.boolean(functools.reduce(code.b.or_, [bit(code, test) for test in tests]))


def elementwise(code: Code, function: Any, *operands: Value) -> Value:
    """One of NumPy's functions of numbers, on numbers or on anything that it takes for an array."""
    given = [code.present(one) for one in operands]
    given = [one if isinstance(one.type, Number) else conversions.as_array(code, one) for one in given]
    if any(isinstance(one.type, Array) for one in given):
        return arrays.elementwise(code, functools.partial(arithmetic.apply, code, function), *given)

    def compute(*values: Value) -> Value:
        weak = all(numbers.kind_of(one) in PYTHON_KINDS for one in values)
        return arithmetic.apply(code, function, *(numbers.as_numpy(code, one) if weak else one for one in values))

    return numbers.by_kind(code, given, compute)


def _fits(operand: Value, array: Value) -> bool:
    return isinstance(operand.type, Number) or (
        isinstance(operand.type, Array) and operand.type.rank <= array.type.rank
    )


def _in_place(code: Code, function: Any, target: Value, other: Value) -> Value:
    if isinstance(target.type, Array):
        arrays.require_writeable(target)
        if function in _KEEP_FLOATS and target.type.kind is np.float64 and _fits(other, target):  # with no temporary
            compute = functools.partial(arithmetic.apply, code, function)
            arrays.fill(code, target, compute, target, arrays.apart_from(code, target, other))
            return target
        result = apply(code, function, target, other)
        if not np.can_cast(result.type.kind, target.type.kind, "same_kind") or result.type.rank != target.type.rank:
            raise Raises
        for ours, theirs in zip(arrays.shape_of(target), arrays.shape_of(result), strict=True):
            code.fail_if(code.compare(ours, "!=", theirs))
        arrays.copy_into(code, target, result)
        return target
    if isinstance(target.type, List) and function is operator.add and not isinstance(other.type, Array):
        code.compiler.call(code, builtins.extend, target, other)
        return target
    if is_list(target) or isinstance(target.type, Mutable):
        raise unsupported("this change in place", target)
    return apply(code, function, target, other)


def _on_sequences(code: Code, function: Any, first: Value, second: Value) -> Value | None:
    if is_tuple(first.type) and is_tuple(second.type):
        if function in arithmetic.COMPARISONS:
            return _compare_tuples(code, function, first, second)
        if function is operator.add:
            return struct(tuple, [*first.fields, *second.fields])
    if function is operator.add and is_list(first) and is_list(second):
        return code.compiler.call(code, builtins.joined, first, second)
    if function is operator.mul:
        for values, times in ((first, second), (second, first)):
            if isinstance(times.type, Number) and set(times.type.kinds) <= {int, np.int64}:
                if is_list(values):
                    return code.compiler.call(code, builtins.repeated, values, times)
                if is_tuple(values.type) and times.type.literal is not None:
                    return struct(tuple, values.fields * times.type.literal)
    if function in (operator.add, operator.mod) and (is_text(first.type) or FORMATTED in (first, second)):
        return FORMATTED
    if function is operator.add and is_a(first, slice):  # which stands in for a field of an f-string
        return FORMATTED
    return None


def refusal(function: Any, *values: Value) -> Exception:
    """It is only a bug if Python itself would refuse such operands."""
    try:
        function(*(example(value.type) for value in values))
    except TypeError:
        return Raises()
    except Exception:
        pass
    return unsupported(function.__name__, *values)


def apply(code: Code, function: Any, *operands: Value) -> Value:
    if function in _SPECIAL:
        return _SPECIAL[function](code, *operands)
    if function in _IN_PLACE:
        return _in_place(code, _IN_PLACE[function], code.present(operands[0]), operands[1])
    kinds = [one.type for one in operands]
    plain = all(isinstance(kind, Number) for kind in kinds) or any(isinstance(kind, Array) for kind in kinds)
    if function in (operator.eq, operator.ne) and not plain:
        equal = _equal(code, *operands)
        return equal if function is operator.eq else _not(code, equal)
    values = [code.present(one) for one in operands]
    if function is operator.matmul and plain:
        return code.compiler.call(code, ndarrays.matmul, *values)
    if all(isinstance(one.type, Number) for one in values):
        return arithmetic.apply(code, function, *values)
    if any(isinstance(one.type, Array) for one in values) and NONE not in kinds:
        return elementwise(code, function, *values)
    if len(values) == 2 and (result := _on_sequences(code, function, *values)):
        return result
    raise refusal(function, *values)


_SPECIAL: dict[Any, Callable[..., Value]] = {
    operator.getitem: indexing.get_item,
    operator.setitem: indexing.set_item,
    operator.not_: _not,
    operator.is_: _identical,
    operator.is_not: lambda code, *operands: _not(code, _identical(code, *operands)),
    operator.contains: _contains,
}
