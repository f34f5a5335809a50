"""Single numbers: the kinds that they may have at run time, and fitting one to another kind."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from rlsim.compiler.context import Doubt
from rlsim.compiler.emitter import BIT, DOUBLE, WORD, Code, Raises, Unsupported, Value
from rlsim.compiler.types import BOOL_KINDS, FLOAT_KINDS, Number


def of_kind(kind: Any, slot: Any) -> Value:
    return Value(Number((kind,)), (slot,))


def kind_of(value: Value) -> Any:
    return value.type.kinds[0]


@functools.cache
def result_kind(function: Any, kinds: tuple[Any, ...]) -> Any:
    """None if Python refuses these kinds."""
    try:
        with np.errstate(all="ignore"):
            result = function(*(kind(1) for kind in kinds))
    except TypeError:
        return None
    except (ValueError, ArithmeticError):  # 1 is outside its domain
        return float
    return np.dtype(result.dtype.str).type if isinstance(result, np.generic) else type(result)


def _cases(code: Code, value: Value) -> list[tuple[Any, Value]]:
    """The value as each kind that it may have, with the condition for that."""
    kinds = value.type.kinds
    if len(kinds) == 1:
        return [(None, value)]
    slots = (code.real(value) if kind in FLOAT_KINDS else code.integer_slot(value) for kind in kinds)
    return [(code.is_kind(value, [kind]), of_kind(kind, slot)) for kind, slot in zip(kinds, slots, strict=True)]


def by_kind(code: Code, values: Sequence[Value], compute: Callable[..., Value]) -> Value:
    """Computes for each combination of kinds, and selects. LLVM merges those that come to the same."""
    result = None
    for case in itertools.product(*(_cases(code, value) for value in values)):
        conditions = [condition for condition, _ in case if condition is not None]
        condition = functools.reduce(code.b.and_, conditions) if conditions else None
        with code.assuming(condition):
            try:
                one = compute(*(value for _, value in case))
            except Raises:
                code.doubt(BIT(1), Doubt.CONVERSION)
                continue
        result = one if result is None else code.select(condition, one, result)
    if result is None:
        raise Raises
    return result


def truth(code: Code, value: Value) -> Any:
    if value.type.slots.endswith("f"):
        return code.b.fcmp_unordered("!=", code.real(value), DOUBLE(0))
    return code.compare(code.integer_slot(value), "!=", 0)


# Fitting a value to a kind


def _to_float32(code: Code, real: Any) -> Any:
    return code.b.fpext(code.b.fptrunc(real, ir.FloatType()), DOUBLE)


def _limits(kind: Any) -> tuple[int, int]:
    limits = np.iinfo(np.int64 if kind is int else kind)
    return int(limits.min), min(int(limits.max), 2**63 - 1)


def is_outside(code: Code, word: Any, low: int, high: int) -> Any:
    return code.b.icmp_unsigned(
        ">", code.b.sub(word, WORD(low)), WORD(high - low - (2**64 if high - low >= 2**63 else 0))
    )


def fitted(code: Code, kind: Any, slot: Any) -> Value:
    """A result, wrapped or rounded as its kind is."""
    if kind is np.float32:
        slot = _to_float32(code, slot)
    elif kind is np.uint64:  # compiled code only holds those that an int64 would
        code.doubt(code.compare(slot, "<", 0), Doubt.OVERFLOW)
    elif kind in BOOL_KINDS:
        slot = code.b.zext(slot if slot.type == BIT else code.compare(slot, "!=", 0), WORD)
    elif kind not in FLOAT_KINDS and kind is not int and (dtype := np.dtype(kind)).itemsize < 8:
        narrow = code.b.trunc(slot, ir.IntType(8 * dtype.itemsize))
        slot = (code.b.sext if dtype.kind == "i" else code.b.zext)(narrow, WORD)
    return of_kind(kind, slot)


def operand(code: Code, value: Value, kind: Any) -> Any:
    """As NumPy takes it for a loop of one kind."""
    if kind is np.float32 and kind_of(value) in BOOL_KINDS:
        return code.b.fpext(code.b.uitofp(truth(code, value), ir.FloatType()), DOUBLE)
    if kind in FLOAT_KINDS:
        return _to_float32(code, code.real(value)) if kind is np.float32 else code.real(value)
    if kind_of(value) is int and kind not in (*BOOL_KINDS, int, np.int64):
        code.doubt(is_outside(code, code.integer_slot(value), *_limits(kind)), Doubt.CONVERSION)
    return code.integer_slot(value)


def magnitude(code: Code, real: Any) -> Any:
    return code.external("llvm.fabs.f64", DOUBLE, real)


def reaches(code: Code, real: Any, bound: float) -> Any:
    """Whether a float is that large, or NaN."""
    return code.b.fcmp_unordered(">=", magnitude(code, real), DOUBLE(bound))


def _truncated(code: Code, real: Any) -> Any:
    large = reaches(code, real, 2.0**63)
    code.doubt(large, Doubt.OVERFLOW)
    return code.b.fptosi(code.b.select(large, DOUBLE(0), real), WORD)


def cast(code: Code, value: Value, kind: Any, exact: bool = False) -> Value:
    """As on putting it in an array. With `exact`, a fraction is a doubt for a whole kind."""
    if value.type.kinds == (kind,):
        return of_kind(kind, value.slots[0])
    if kind in FLOAT_KINDS:
        return fitted(code, kind, code.real(value))

    def compute(one: Value) -> Value:
        if kind in BOOL_KINDS and not exact:
            return fitted(code, kind, truth(code, one))
        word = _truncated(code, one.slots[0]) if kind_of(one) in FLOAT_KINDS else one.slots[0]
        if exact and kind_of(one) in FLOAT_KINDS:
            code.doubt(code.b.fcmp_unordered("!=", code.b.sitofp(word, DOUBLE), one.slots[0]), Doubt.CONVERSION)
        if kind not in (int, np.int64) and kind_of(one) not in BOOL_KINDS and (exact or code.checks):
            code.doubt(is_outside(code, word, *((0, 1) if kind in BOOL_KINDS else _limits(kind))), Doubt.CONVERSION)
        return of_kind(kind, word)

    return by_kind(code, [value], compute)


def as_numpy(code: Code, value: Value) -> Value:
    """A Python number as NumPy's functions take it when it meets no other."""
    return by_kind(code, [value], lambda one: of_kind(np.dtype(kind_of(one)).type, one.slots[0]))


def as_python(code: Code, value: Value) -> Value:
    return by_kind(code, [value], lambda one: cast(code, one, type(np.zeros((), kind_of(one)).item())))


def as_index(code: Code, value: Value, bools: Sequence[Any] = (bool,)) -> Any:
    """The word of a number that must be whole. NumPy's arrays take no bool for an integer."""
    if not isinstance(value.type, Number):
        raise Raises if not hasattr(value.type, "why") else Unsupported(value.type.why)
    wrong = [kind for kind in value.type.kinds if kind in (*FLOAT_KINDS, *BOOL_KINDS) and kind not in bools]
    if len(wrong) == len(value.type.kinds):
        raise Raises
    if wrong:
        code.doubt(code.is_kind(value, wrong), Doubt.CONVERSION)
    return code.integer_slot(value)
