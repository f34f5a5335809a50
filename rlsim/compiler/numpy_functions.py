"""NumPy's functions that need the compiler's help: those that make arrays and views, and those that broadcast."""

import functools
import operator
from typing import Any

import numpy as np

from rlsim.compiler import arithmetic, arrays, conversions, numbers, operators
from rlsim.compiler.emitter import NULL, WORD, Checks, Code, Raises, Value, literal
from rlsim.compiler.functions import Declined, compiles
from rlsim.compiler.library import ndarrays
from rlsim.compiler.numbers import as_index
from rlsim.compiler.types import KINDS, NONE, Constant, Number, is_tuple

_OPERATORS: dict[Any, Any] = {
    **{np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.divide: operator.truediv},
    **{np.floor_divide: operator.floordiv, np.mod: operator.mod, np.power: operator.pow},
    **{np.negative: operator.neg, np.abs: abs},
}


def _kind(dtype: Value, usual: Any = None) -> Any:
    if dtype.type == NONE:
        return usual
    try:
        kind = np.dtype(np.dtype(dtype.type.value).str).type
    except (TypeError, AttributeError):
        raise Declined from None
    if kind not in KINDS:
        raise Declined
    return kind


def _lengths(code: Code, shape: Value) -> list[Any]:
    given = shape.fields if is_tuple(shape.type) else [shape]
    if not given or not all(isinstance(one.type, Number) for one in given):
        raise Declined
    return [as_index(code, one, bools=()) for one in given]


def _array(code: Code, value: Value, kind: Any = None) -> Value:
    if isinstance(value.type, Number):
        raise Declined
    return conversions.as_array(code, value, kind)


def _ufunc(function: Any, code: Code, *values: Value) -> Value:
    if len(values) != function.nin:
        raise Declined
    return operators.elementwise(code, _OPERATORS.get(function, function), *values)


for _function in (*arithmetic.RULES, *_OPERATORS):
    if isinstance(_function, np.ufunc):
        compiles(_function)(functools.partial(_ufunc, _function))


@compiles(np.zeros)
def _zeros(code: Code, shape: Value, dtype: Value = NULL) -> Value:
    return arrays.new(code, _kind(dtype, np.float64), _lengths(code, shape))


@compiles(np.empty)
def _empty(code: Code, shape: Value, dtype: Value = NULL) -> Value:
    """A plugin gets zeros, so that its values repeat even if it reads an element that it has not set."""
    return arrays.new(code, _kind(dtype, np.float64), _lengths(code, shape), zeroed=code.checks == Checks.ALL)


@compiles(np.array)
def _new_array(code: Code, values: Value, /, dtype: Value = NULL) -> Value:
    return conversions.from_nested(code, code.present(values), _kind(dtype))


@compiles(np.asarray)
def _asarray(code: Code, values: Value, /, dtype: Value = NULL) -> Value:
    return _array(code, values, _kind(dtype))


@compiles(np.copy, (np.ndarray, "copy"))
def _copy(code: Code, values: Value, /) -> Value:
    return arrays.copy(code, _array(code, values))


@compiles((np.ndarray, "astype"), (np.generic, "astype"))
def _astype(code: Code, value: Value, dtype: Value) -> Value:
    return (numbers.cast if isinstance(value.type, Number) else arrays.copy)(code, value, _kind(dtype, np.float64))


@compiles((np.ndarray, "flatten"))
def _flatten(code: Code, array: Value) -> Value:
    return arrays.flat(code, arrays.copy(code, array))


@compiles(np.ravel)
def _ravel(code: Code, values: Value, /) -> Value:
    array = _array(code, values)
    if not array.type.contiguous:  # whether that gives a view is only known at run time
        raise Declined
    return arrays.flat(code, array)


@compiles(np.reshape, (np.ndarray, "reshape"))
def _reshape(code: Code, values: Value, *shape: Value) -> Value:
    array = _array(code, values)
    b = code.b
    if not array.type.contiguous or not shape:
        raise Declined
    given = [field for one in shape for field in (one.fields if is_tuple(one.type) else [one])]
    lengths = [_lengths(code, one)[0] for one in given]
    size = arrays.size_of(code, array)
    free = [axis for axis, one in enumerate(given) if one.type.literal == -1][:1]
    product = WORD(1)
    for length in (length for axis, length in enumerate(lengths) if axis not in free):
        code.fail_if(b.icmp_unsigned(">=", b.sub(length, WORD(1)), size))
        product = code.product(product, length)
        code.fail_if(code.compare(product, ">", size))
    for axis in free:
        lengths[axis] = b.udiv(size, product)
    code.fail_if(code.compare(code.product(*lengths), "!=", size))
    return arrays.view(array.type, array.slots[0], lengths)


def transposed(code: Code, array: Value, axes: list[int]) -> Value:
    if axes == sorted(axes):
        return array
    shape = arrays.shape_of(array)
    strides = code.strides(array)
    return arrays.view(array.type, array.slots[0], [shape[axis] for axis in axes], [strides[axis] for axis in axes])


@compiles(np.result_type)
def _result_type(code: Code, *dtypes: Value) -> Value:
    return Value(Constant(np.result_type(*map(_kind, dtypes))))


def _reduce(function: Any, code: Code, a: Value, axis: Value = NULL, *, keepdims: Value = literal(False)) -> Value:  # noqa: B008
    array = _array(code, a)
    keep = getattr(keepdims.type, "literal", None)
    rank = array.type.rank
    place = getattr(axis.type, "literal", None)
    if keep is None or (place is None and (axis.type != NONE or keep)) or (rank == 1 and keep):
        raise Declined
    if place is not None and not -rank <= place < rank:
        raise Raises
    if place is None or rank == 1:
        return code.compiler.call(code, function, arrays.flat(code, array))
    place %= rank
    moved = arrays.contiguous(code, transposed(code, array, [*range(place), *range(place + 1, rank), place]))
    *outer, inner = arrays.shape_of(moved)
    rows = arrays.view(moved.type, moved.slots[0], [code.product(*outer), inner])
    results = code.compiler.call(code, ndarrays.along, Value(Constant(function)), rows)
    return arrays.view(results.type, results.slots[0], [*outer[:place], *[WORD(1)] * keep, *outer[place:]])


for _original, _function in ndarrays.REDUCTIONS.items():
    compiles(_original)(functools.partial(_reduce, _function))


def _of_a_vector(function: Any, code: Code, values: Value, /) -> Value:
    if (vector := _array(code, values)).type.rank != 1:
        raise Declined
    return code.compiler.call(code, function, vector)


for _original, _function in (
    (np.cumsum, ndarrays.cumsum),
    (np.nonzero, ndarrays.nonzero),
    (np.linalg.norm, ndarrays.norm),
):
    compiles(_original)(functools.partial(_of_a_vector, _function))


@compiles(np.dot)
def _dot(code: Code, first: Value, second: Value, /) -> Value:
    factors = [_array(code, one) for one in (first, second)]
    if max(one.type.rank for one in factors) > 2:
        raise Declined
    return code.compiler.call(code, ndarrays.matmul, *factors)


@compiles(np.where)
def _where(code: Code, condition: Value, *options: Value) -> Value:
    if not options:
        return _of_a_vector(ndarrays.nonzero, code, condition)
    if len(options) != 2:
        raise Raises

    def choose(test: Value, first: Value, second: Value) -> Value:
        def of_kinds(ours: Value, theirs: Value) -> Value:
            kind = numbers.result_kind(_common, (numbers.kind_of(ours), numbers.kind_of(theirs)))
            return code.select(
                numbers.truth(code, test), numbers.cast(code, ours, kind), numbers.cast(code, theirs, kind)
            )

        return numbers.by_kind(code, [first, second], of_kinds)

    given = [one if isinstance(one.type, Number) else _array(code, one) for one in options]
    return arrays.elementwise(code, choose, _array(code, condition), *given)


def _common(first: Any, second: Any) -> Any:
    return np.where(True, first, second)[()]
