"""Arithmetic on single numbers, as Python and NumPy do it.

What kind of number an operation gives is found by trying it in Python, so NumPy's rules are not repeated here.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from rlsim.compiler.context import Doubt
from rlsim.compiler.emitter import BIT, DOUBLE, WORD, Checks, Code, Raises, Unsupported, Value, literal
from rlsim.compiler.types import BOOL_KINDS, FLOAT_KINDS, KINDS, Number

Rule = Callable[..., Value]  # (code, function, the result's kind, *operands of one kind each)

COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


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


def _outside(code: Code, word: Any, low: int, high: int) -> Any:
    return code.b.icmp_unsigned(
        ">", code.b.sub(word, WORD(low)), WORD(high - low - (2**64 if high - low >= 2**63 else 0))
    )


def _fitted(code: Code, kind: Any, slot: Any) -> Value:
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


def _operand(code: Code, value: Value, kind: Any) -> Any:
    """As NumPy takes it for a loop of one kind."""
    if kind in FLOAT_KINDS:
        return _to_float32(code, code.real(value)) if kind is np.float32 else code.real(value)
    if kind_of(value) is int and kind not in (*BOOL_KINDS, int, np.int64):
        code.doubt(_outside(code, code.integer_slot(value), *_limits(kind)), Doubt.CONVERSION)
    return code.integer_slot(value)


def _magnitude(code: Code, real: Any) -> Any:
    return code.external("llvm.fabs.f64", DOUBLE, real)


def _reaches(code: Code, real: Any, bound: float) -> Any:
    """Whether a float is that large, or NaN."""
    return code.b.fcmp_unordered(">=", _magnitude(code, real), DOUBLE(bound))


def _truncated(code: Code, real: Any) -> Any:
    large = _reaches(code, real, 2.0**63)
    code.doubt(large, Doubt.OVERFLOW)
    return code.b.fptosi(code.b.select(large, DOUBLE(0), real), WORD)


def cast(code: Code, value: Value, kind: Any, exact: bool = False) -> Value:
    """As on putting it in an array. With `exact`, a fraction is a doubt for a whole kind."""
    if value.type.kinds == (kind,):
        return of_kind(kind, value.slots[0])
    if kind in FLOAT_KINDS:
        return _fitted(code, kind, code.real(value))

    def compute(one: Value) -> Value:
        if kind in BOOL_KINDS and not exact:
            return _fitted(code, kind, truth(code, one))
        word = _truncated(code, one.slots[0]) if kind_of(one) in FLOAT_KINDS else one.slots[0]
        if exact and kind_of(one) in FLOAT_KINDS:
            code.doubt(code.b.fcmp_unordered("!=", code.b.sitofp(word, DOUBLE), one.slots[0]), Doubt.CONVERSION)
        if kind not in (int, np.int64) and kind_of(one) not in BOOL_KINDS and (exact or code.checks):
            code.doubt(_outside(code, word, *((0, 1) if kind in BOOL_KINDS else _limits(kind))), Doubt.CONVERSION)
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


# Rules


def _checked(code: Code, kind: Any) -> bool:
    """NumPy's integers wrap around, as the machine's do. Python's do not."""
    return kind is int and code.checks == Checks.ALL


def _require_exact_as_float(code: Code, value: Value) -> None:
    known = value.type.literal is not None and abs(value.type.literal) <= 2**53
    if _checked(code, kind_of(value)) and not known:
        code.doubt(_outside(code, value.slots[0], -(2**53), 2**53), Doubt.OVERFLOW)


def _comparison(code: Code, function: Any, result: Any, first: Value, second: Value) -> Value:
    symbol, common = COMPARISONS[function], result_kind(operator.mul, (kind_of(first), kind_of(second)))
    if common not in FLOAT_KINDS:
        return _fitted(code, result, code.compare(first.slots[0], symbol, second.slots[0]))
    for value in first, second:
        _require_exact_as_float(code, value)
    compare = code.b.fcmp_unordered if symbol == "!=" else code.b.fcmp_ordered
    return _fitted(code, result, compare(symbol, _operand(code, first, common), _operand(code, second, common)))


_INSTRUCTIONS = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_INSTRUCTIONS |= {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}


def _ring(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    b, name = code.b, _INSTRUCTIONS[function]
    x, y = (_operand(code, value, result) for value in operands)
    if result in FLOAT_KINDS:
        return _fitted(code, result, getattr(b, f"f{name}")(x, y))
    # Telling LLVM that rlsim's own integers do not overflow lets it prove their indices in range.
    trusted = {"flags": ["nsw"]} if result is int and not code.checks and name in ("add", "sub", "mul") else {}
    word = getattr(b, name)(x, y, **trusted)
    if _checked(code, result):  # in ways that vector instructions have, unlike the processor's overflow flag
        if name == "mul":
            code.doubt(_reaches(code, b.fmul(*map(code.real, operands)), 2.0**63 - 2**12), Doubt.OVERFLOW)
        elif name in ("add", "sub"):
            signs = b.and_(b.xor(x, word), b.xor(y, word) if name == "add" else b.xor(x, y))
            code.doubt(code.compare(signs, "<", 0), Doubt.OVERFLOW)
    return _fitted(code, result, word)


def _division(code: Code, function: Any, result: Any, first: Value, second: Value) -> Value:
    x, y = _operand(code, first, result), _operand(code, second, result)
    if result is float:
        code.doubt(code.b.fcmp_ordered("==", y, DOUBLE(0)), Doubt.ARITHMETIC)
        for value in (first, second) if float not in (kind_of(first), kind_of(second)) else ():
            _require_exact_as_float(code, value)
    return _fitted(code, result, code.b.fdiv(x, y))


def _float_divmod(code: Code, x: Any, y: Any) -> tuple[Any, Any]:
    b = code.b
    code.doubt(b.or_(b.fcmp_ordered("==", y, DOUBLE(0)), _reaches(code, x, math.inf)), Doubt.ARITHMETIC)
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
    quotient, rest = b.sdiv(x, y), b.srem(x, y)
    crosses = b.and_(code.compare(rest, "!=", 0), code.compare(b.xor(rest, y), "<", 0))
    return b.sub(quotient, b.zext(crosses, WORD)), b.select(crosses, b.add(rest, y), rest)


def _floor_division(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    if result is np.float32 and function is operator.floordiv:
        raise Unsupported("// does not compile for float32. Use float64")
    divide = _float_divmod if result in FLOAT_KINDS else _integer_divmod
    return _fitted(
        code, result, divide(code, *(_operand(code, one, result) for one in operands))[function is operator.mod]
    )


def _shift(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    b, (x, count) = code.b, (_operand(code, value, result) for value in operands)
    code.doubt(_outside(code, count, 0, 8 * np.dtype(result).itemsize - 1), Doubt.OVERFLOW)
    count = b.and_(count, WORD(63))
    if function is operator.rshift:
        return _fitted(code, result, b.ashr(x, count))
    word = b.shl(x, count)
    if _checked(code, result):
        code.doubt(code.compare(b.ashr(word, count), "!=", x), Doubt.OVERFLOW)
    return _fitted(code, result, word)


def _float_power(code: Code, result: Any, base: Value, exponent: Value) -> Value:
    x, y = _operand(code, base, result), _operand(code, exponent, result)
    power = code.b.fmul(x, x) if exponent.type.literal == 2 else code.external("llvm.pow.f64", DOUBLE, x, y)
    # For an infinite base, NumPy's ** 0.5 is not always the C library's.
    code.doubt(_reaches(code, power if result is float else x, math.inf), Doubt.ARITHMETIC)
    return _fitted(code, result, power)


def _power(code: Code, function: Any, result: Any, base: Value, exponent: Value) -> Value:
    known, b = exponent.type.literal, code.b
    if result in FLOAT_KINDS:
        return _float_power(code, result, base, exponent)
    if kind_of(base) is np.bool_:
        raise Unsupported("** does not compile for NumPy's bools")
    x, count = _operand(code, base, result), _operand(code, exponent, result)
    word, square = WORD(1), x
    for bit in range(6):
        word = b.select(code.compare(b.and_(count, WORD(1 << bit)), "!=", 0), b.mul(word, square), word)
        square = b.mul(square, square)
    if result is not int:
        code.doubt(_outside(code, count, 0, 63), Doubt.OVERFLOW)
        return _fitted(code, result, word)
    real = _float_power(code, float, base, exponent)
    code.doubt(b.or_(code.compare(count, ">", 63), _reaches(code, real.slots[0], 2.0**63 - 2**13)), Doubt.OVERFLOW)
    if known is not None:
        return real if known < 0 else of_kind(int, word)
    return code.select(code.compare(count, "<", 0), real, of_kind(int, word))


def _sign_change(code: Code, function: Any, result: Any, value: Value) -> Value:
    b, x = code.b, value.slots[0]
    if function is operator.invert:
        return _fitted(code, result, b.xor(x, WORD(1 if result is np.bool_ else -1)))
    if function is operator.pos:
        return of_kind(result, x)
    if result in FLOAT_KINDS:
        return of_kind(result, b.fneg(x) if function is operator.neg else _magnitude(code, x))
    if _checked(code, result):
        code.doubt(code.compare(x, "==", -(2**63)), Doubt.OVERFLOW)
    return _fitted(code, result, b.neg(x) if function is operator.neg else code.most(x, b.neg(x)))


_ROUNDINGS: dict[Any, str] = {math.floor: "floor", math.ceil: "ceil", math.trunc: "trunc", round: "rint"}
_ROUNDINGS |= {np.floor: "floor", np.ceil: "ceil", np.trunc: "trunc", np.rint: "rint"}


def _rounding(code: Code, function: Any, result: Any, value: Value) -> Value:
    if kind_of(value) not in FLOAT_KINDS:
        if kind_of(value) is np.int64 and result is int:  # `math` may go through a float
            code.doubt(_outside(code, value.slots[0], -(2**53), 2**53), Doubt.OVERFLOW)
        return cast(code, value, result)
    return cast(code, of_kind(float, code.external(f"llvm.{_ROUNDINGS[function]}.f64", DOUBLE, value.slots[0])), result)


_ELEMENTARY: dict[Any, str] = {}
for _name in ["sqrt", "exp", "log", "log2", "log10", "sin", "cos", "fabs", "copysign"]:
    _ELEMENTARY |= {getattr(module, _name): f"llvm.{_name}.f64" for module in (math, np)}
for _name in ["expm1", "log1p", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "atan2", "hypot"]:
    _ELEMENTARY |= {getattr(module, _name): _name for module in (math, np)}
_ELEMENTARY |= {math.pow: "llvm.pow.f64", math.erf: "erf", math.fmod: "fmod"}


def _elementary(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    reals = [_operand(code, value, result) for value in operands]
    real = code.external(_ELEMENTARY[function], DOUBLE, *reals)
    if function is math.sqrt:
        code.doubt(code.b.fcmp_ordered("<", reals[0], DOUBLE(0)), Doubt.ARITHMETIC)
    elif result is float and function not in (math.fabs, math.copysign):
        code.doubt(_reaches(code, real, math.inf), Doubt.ARITHMETIC)
    return _fitted(code, result, real)


def _classification(code: Code, function: Any, result: Any, value: Value) -> Value:
    size, name = _magnitude(code, code.real(value)), function.__name__
    if name == "isnan":
        return _fitted(code, result, code.b.fcmp_unordered("uno", size, size))
    return _fitted(code, result, code.b.fcmp_ordered("==" if name == "isinf" else "<", size, DOUBLE(math.inf)))


def _extreme(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    """NumPy's, in which NaN wins."""
    b, symbol, (x, y) = (
        code.b,
        ">" if function is np.maximum else "<",
        (_operand(code, one, result) for one in operands),
    )
    wins = (
        b.or_(b.fcmp_ordered(symbol, x, y), b.fcmp_unordered("uno", x, x))
        if result in FLOAT_KINDS
        else code.compare(x, symbol, y)
    )
    return of_kind(result, b.select(wins, x, y))


def _logic(code: Code, function: Any, result: Any, *operands: Value) -> Value:
    name = {np.logical_and: "and_", np.logical_or: "or_", np.logical_xor: "xor", np.logical_not: "not_"}[function]
    return _fitted(code, result, getattr(code.b, name)(*(truth(code, value) for value in operands)))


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
