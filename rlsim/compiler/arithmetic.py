"""Arithmetic on single numbers, as Python and NumPy do it.

What kind of number an operation gives is found by trying it in Python, so NumPy's rules are not repeated here.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir

from rlsim.compiler.context import Doubt
from rlsim.compiler.emitter import DOUBLE, WORD, Checks, Code, Raises, Unsupported, Value, literal
from rlsim.compiler.numbers import (
    by_kind,
    cast,
    fitted,
    is_outside,
    kind_of,
    magnitude,
    of_kind,
    operand,
    reaches,
    result_kind,
    truth,
)
from rlsim.compiler.types import FLOAT_KINDS, KINDS

Rule = Callable[..., Value]  # (code, function, the result's kind, *operands of one kind each)

COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


def apply(code: Code, function: Any, *values: Value) -> Value:
    """One of the functions in `RULES`."""
    if all(value.type.literal is not None for value in values) and function in (*COMPARISONS, operator.neg):
        return literal(function(*(value.type.literal for value in values)))

    def compute(*operands: Value) -> Value:
        kinds = tuple(map(kind_of, operands))
        if (result := result_kind(function, kinds)) is None:
            raise Raises
        if result not in KINDS:
            raise Unsupported(f"arithmetic that gives {result.__name__} does not compile. Start from floats")
        return RULES[function](code, function, result, *operands)

    return by_kind(code, values, compute)


def _checked(code: Code, kind: Any) -> bool:
    """NumPy's integers wrap around, as the machine's do. Python's do not."""
    return kind is int and code.checks == Checks.ALL


def _require_exact_as_float(code: Code, value: Value) -> None:
    known = value.type.literal is not None and abs(value.type.literal) <= 2**53
    if _checked(code, kind_of(value)) and not known:
        code.doubt(is_outside(code, value.slots[0], -(2**53), 2**53), Doubt.OVERFLOW)


def _narrow(code: Code, value: Value, kind: Any) -> Any:
    """`operand`, as a machine float32 for that kind. LLVM drops a round trip through the double that a slot holds."""
    slot = operand(code, value, kind)
    return code.b.fptrunc(slot, ir.FloatType()) if kind is np.float32 else slot


def _widened(code: Code, kind: Any, real: Any) -> Value:
    return of_kind(kind, code.b.fpext(real, DOUBLE))


def _comparison(code: Code, function: Any, result: Any, first: Value, second: Value) -> Value:
    symbol = COMPARISONS[function]
    common = result_kind(operator.mul, (kind_of(first), kind_of(second)))
    if common not in FLOAT_KINDS:
        return fitted(code, result, code.compare(first.slots[0], symbol, second.slots[0]))
    for value in first, second:
        _require_exact_as_float(code, value)
    compare = code.b.fcmp_unordered if symbol == "!=" else code.b.fcmp_ordered
    return fitted(code, result, compare(symbol, _narrow(code, first, common), _narrow(code, second, common)))


_INSTRUCTIONS = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_INSTRUCTIONS |= {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}


def _ring(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    b = code.b
    name = _INSTRUCTIONS[function]
    x, y = (_narrow(code, value, result) for value in operands)
    if result in FLOAT_KINDS:
        return _widened(code, result, getattr(b, f"f{name}")(x, y))
    # Telling LLVM that rlsim's own integers do not overflow lets it prove their indices in range.
    trusted = {"flags": ["nsw"]} if result is int and not code.checks and name in ("add", "sub", "mul") else {}
    word = getattr(b, name)(x, y, **trusted)
    if _checked(code, result):  # in ways that vector instructions have, unlike the processor's overflow flag
        if name == "mul":
            code.doubt(reaches(code, b.fmul(*map(code.real, operands)), 2.0**63 - 2**12), Doubt.OVERFLOW)
        elif name in ("add", "sub"):
            signs = b.and_(b.xor(x, word), b.xor(y, word) if name == "add" else b.xor(x, y))
            code.doubt(code.compare(signs, "<", 0), Doubt.OVERFLOW)
    return fitted(code, result, word)


def _division(code: Code, function: Any, result: Any, first: Value, second: Value) -> Value:
    x, y = _narrow(code, first, result), _narrow(code, second, result)
    if result is float:
        code.doubt(code.b.fcmp_ordered("==", y, DOUBLE(0)), Doubt.ARITHMETIC)
        if float not in (kind_of(first), kind_of(second)):
            for value in (first, second):
                _require_exact_as_float(code, value)
    return _widened(code, result, code.b.fdiv(x, y))


def _float_divmod(code: Code, x: Any, y: Any) -> tuple[Any, Any]:
    b = code.b
    code.doubt(b.or_(b.fcmp_ordered("==", y, DOUBLE(0)), reaches(code, x, math.inf)), Doubt.ARITHMETIC)
    rest = b.frem(x, y)
    exact = b.fcmp_ordered("==", rest, DOUBLE(0))
    crosses = b.and_(b.not_(exact), b.xor(b.fcmp_ordered("<", y, DOUBLE(0)), b.fcmp_ordered("<", rest, DOUBLE(0))))
    quotient = b.fsub(b.fdiv(b.fsub(x, rest), y), b.uitofp(crosses, DOUBLE))
    floor = code.external("llvm.floor.f64", DOUBLE, quotient)
    floor = b.fadd(floor, b.uitofp(b.fcmp_ordered(">", b.fsub(quotient, floor), DOUBLE(0.5)), DOUBLE))
    zeros = [code.external("llvm.copysign.f64", DOUBLE, DOUBLE(0), sign) for sign in (b.fdiv(x, y), y)]
    floor = b.select(b.fcmp_ordered("==", quotient, DOUBLE(0)), zeros[0], floor)
    return floor, b.select(exact, zeros[1], b.select(crosses, b.fadd(rest, y), rest))


def _integer_divmod(code: Code, x: Any, y: Any) -> tuple[Any, Any]:
    b = code.b
    traps = b.or_(code.compare(y, "==", 0), b.and_(code.compare(y, "==", -1), code.compare(x, "==", -(2**63))))
    code.doubt(traps, Doubt.ARITHMETIC)
    y = b.select(traps, WORD(1), y)
    quotient = b.sdiv(x, y)
    rest = b.srem(x, y)
    crosses = b.and_(code.compare(rest, "!=", 0), code.compare(b.xor(rest, y), "<", 0))
    return b.sub(quotient, b.zext(crosses, WORD)), b.select(crosses, b.add(rest, y), rest)


def _floor_division(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    if result is np.float32 and function is operator.floordiv:
        raise Unsupported("// does not compile for float32. Use float64")
    divide = _float_divmod if result in FLOAT_KINDS else _integer_divmod
    return fitted(
        code, result, divide(code, *(operand(code, one, result) for one in operands))[function is operator.mod]
    )


def _shift(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    b = code.b
    (x, count) = (operand(code, value, result) for value in operands)
    code.doubt(is_outside(code, count, 0, 8 * np.dtype(result).itemsize - 1), Doubt.OVERFLOW)
    count = b.and_(count, WORD(63))
    if function is operator.rshift:
        return fitted(code, result, b.ashr(x, count))
    word = b.shl(x, count)
    if _checked(code, result):
        code.doubt(code.compare(b.ashr(word, count), "!=", x), Doubt.OVERFLOW)
    return fitted(code, result, word)


def _float_power(code: Code, result: Any, base: Value, exponent: Value) -> Value:
    x, y = operand(code, base, result), operand(code, exponent, result)
    power = code.b.fmul(x, x) if exponent.type.literal == 2 else code.external("llvm.pow.f64", DOUBLE, x, y)
    # For an infinite base, NumPy's ** 0.5 is not always the C library's.
    code.doubt(reaches(code, power if result is float else x, math.inf), Doubt.ARITHMETIC)
    return fitted(code, result, power)


def _power(code: Code, function: Any, result: Any, base: Value, exponent: Value) -> Value:
    known, b = exponent.type.literal, code.b
    if result in FLOAT_KINDS:
        return _float_power(code, result, base, exponent)
    if kind_of(base) is np.bool_:
        raise Unsupported("** does not compile for NumPy's bools")
    x, count = operand(code, base, result), operand(code, exponent, result)
    word = WORD(1)
    square = x
    for bit in range(6):
        word = b.select(code.compare(b.and_(count, WORD(1 << bit)), "!=", 0), b.mul(word, square), word)
        square = b.mul(square, square)
    if result is not int:
        code.doubt(is_outside(code, count, 0, 63), Doubt.OVERFLOW)
        return fitted(code, result, word)
    real = _float_power(code, float, base, exponent)
    code.doubt(b.or_(code.compare(count, ">", 63), reaches(code, real.slots[0], 2.0**63 - 2**13)), Doubt.OVERFLOW)
    if known is not None:
        return real if known < 0 else of_kind(int, word)
    return code.select(code.compare(count, "<", 0), real, of_kind(int, word))


def _sign_change(code: Code, function: Any, result: Any, value: Value) -> Value:
    b = code.b
    x = value.slots[0]
    if function is operator.invert:
        return fitted(code, result, b.xor(x, WORD(1 if result is np.bool_ else -1)))
    if function is operator.pos:
        return of_kind(result, x)
    if result in FLOAT_KINDS:
        return of_kind(result, b.fneg(x) if function is operator.neg else magnitude(code, x))
    if _checked(code, result):
        code.doubt(code.compare(x, "==", -(2**63)), Doubt.OVERFLOW)
    return fitted(code, result, b.neg(x) if function is operator.neg else code.most(x, b.neg(x)))


_ROUNDINGS: dict[Any, str] = {math.floor: "floor", math.ceil: "ceil", math.trunc: "trunc", round: "rint"}
_ROUNDINGS |= {np.floor: "floor", np.ceil: "ceil", np.trunc: "trunc", np.rint: "rint"}


def _rounding(code: Code, function: Any, result: Any, value: Value) -> Value:
    if kind_of(value) not in FLOAT_KINDS:
        if kind_of(value) is np.int64 and result is int:  # `math` may go through a float
            code.doubt(is_outside(code, value.slots[0], -(2**53), 2**53), Doubt.OVERFLOW)
        return cast(code, value, result)
    return cast(code, of_kind(float, code.external(f"llvm.{_ROUNDINGS[function]}.f64", DOUBLE, value.slots[0])), result)


_ELEMENTARY: dict[Any, str] = {}
for _name in ["sqrt", "exp", "log", "log2", "log10", "sin", "cos", "fabs", "copysign"]:
    _ELEMENTARY |= {getattr(module, _name): f"llvm.{_name}.f64" for module in (math, np)}
for _name in ["expm1", "log1p", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "atan2", "hypot"]:
    _ELEMENTARY |= {getattr(module, _name): _name for module in (math, np)}
_ELEMENTARY |= {math.pow: "llvm.pow.f64", math.erf: "erf", math.fmod: "fmod"}


def _elementary(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    reals = [operand(code, value, result) for value in operands]
    real = code.external(_ELEMENTARY[function], DOUBLE, *reals)
    if function is math.sqrt:
        code.doubt(code.b.fcmp_ordered("<", reals[0], DOUBLE(0)), Doubt.ARITHMETIC)
    elif result is float and function not in (math.fabs, math.copysign):
        code.doubt(reaches(code, real, math.inf), Doubt.ARITHMETIC)
    return fitted(code, result, real)


def _classification(code: Code, function: Any, result: Any, value: Value) -> Value:
    size = magnitude(code, code.real(value))
    name = function.__name__
    if name == "isnan":
        return fitted(code, result, code.b.fcmp_unordered("uno", size, size))
    return fitted(code, result, code.b.fcmp_ordered("==" if name == "isinf" else "<", size, DOUBLE(math.inf)))


def _extreme(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    """NumPy's, in which NaN wins."""
    b = code.b
    symbol = ">" if function is np.maximum else "<"
    x, y = (_narrow(code, one, result) for one in operands)
    wins = (
        b.or_(b.fcmp_ordered(symbol, x, y), b.fcmp_unordered("uno", x, x))
        if result in FLOAT_KINDS
        else code.compare(x, symbol, y)
    )
    extreme = b.select(wins, x, y)
    return _widened(code, result, extreme) if result in FLOAT_KINDS else of_kind(result, extreme)


def _logic(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    name = {np.logical_and: "and_", np.logical_or: "or_", np.logical_xor: "xor", np.logical_not: "not_"}[function]
    return fitted(code, result, getattr(code.b, name)(*(truth(code, value) for value in operands)))


_FUNCTIONS: dict[Rule, Iterable[Any]] = {
    _comparison: COMPARISONS,
    _ring: _INSTRUCTIONS,
    _division: [operator.truediv],
    _floor_division: [operator.floordiv, operator.mod],
    _shift: [operator.lshift, operator.rshift],
    _power: [operator.pow],
    _sign_change: [operator.neg, operator.pos, operator.invert, abs],
    _rounding: _ROUNDINGS,
    _elementary: _ELEMENTARY,
    _classification: [math.isnan, math.isinf, math.isfinite, np.isnan, np.isinf, np.isfinite],
    _extreme: [np.maximum, np.minimum],
    _logic: [np.logical_and, np.logical_or, np.logical_xor, np.logical_not],
}
RULES = {function: rule for rule, functions in _FUNCTIONS.items() for function in functions}
