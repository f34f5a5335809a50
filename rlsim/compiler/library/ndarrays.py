"""NumPy's most used functions. The others are left to NumPy itself, at a few microseconds a call."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rlsim.compiler.library import replaces

F = TypeVar("F", bound=Callable[..., Any])

# Functions of a vector that gives one number. The compiler applies them along any axis.
REDUCTIONS: dict[Any, Any] = {}

_BLOCK = 128  # elements that NumPy adds in one pass


def reduces(*originals: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        REDUCTIONS.update(dict.fromkeys(originals, function))
        return function

    return register


def along(function: Any, rows: Any) -> Any:
    return np.array([function(row) for row in rows])


def _block_sum(values: Any) -> Any:
    """In NumPy's order: eight running sums, and then the rest."""
    total = values.dtype.type(0)
    whole = len(values) - len(values) % 8
    if whole:
        s0, s1, s2, s3, s4, s5, s6, s7 = values[:8]
        for start in range(8, whole, 8):
            v0, v1, v2, v3, v4, v5, v6, v7 = values[start : start + 8]
            s0 = s0 + v0
            s1 = s1 + v1
            s2 = s2 + v2
            s3 = s3 + v3
            s4 = s4 + v4
            s5 = s5 + v5
            s6 = s6 + v6
            s7 = s7 + v7
        total = ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7))
    for value in values[whole:]:
        total += value
    return total


def _widest(values: Any, number: int) -> Any:
    """A number of the type in which NumPy adds or multiplies these."""
    if values.dtype.kind == "f":
        return values.dtype.type(number)
    return np.uint64(number) if values.dtype.kind == "u" else np.int64(number)


@reduces(np.sum)
def _sum(values: Any) -> Any:
    total = _widest(values, 0)
    if values.dtype.kind == "f":
        for start in range(0, len(values), _BLOCK):
            total += _block_sum(values[start : start + _BLOCK])
    else:
        for value in values:
            total += value
    return total


@reduces(np.prod)
def _prod(values: Any) -> Any:
    total = _widest(values, 1)
    for value in values:
        total *= value
    return total


@reduces(np.mean)
def _mean(values: Any) -> Any:
    return _sum(values if values.dtype.kind == "f" else values.astype(float)) / len(values)


@reduces(np.var)
def _var(values: Any) -> Any:
    deviations = values - _mean(values)
    return _mean(deviations * deviations)


@reduces(np.std)
def _std(values: Any) -> Any:
    return np.sqrt(_var(values))


def _position(values: Any, highest: bool) -> int:
    """Of the first NaN, or else of the first of the extreme values."""
    place = 0
    best = values[0]
    for index, value in enumerate(values):
        if value != value:
            return index
        if value > best if highest else value < best:
            place = index
            best = value
    return place


@reduces(np.argmax)
def _argmax(values: Any) -> Any:
    return np.int64(_position(values, True))


@reduces(np.argmin)
def _argmin(values: Any) -> Any:
    return np.int64(_position(values, False))


@reduces(np.max, np.amax)
def _max(values: Any) -> Any:
    return values[_position(values, True)]


@reduces(np.min, np.amin)
def _min(values: Any) -> Any:
    return values[_position(values, False)]


@reduces(np.any)
def _any(values: Any) -> Any:
    return np.bool_(any(values))


@reduces(np.all)
def _all(values: Any) -> Any:
    return np.bool_(all(values))


@replaces(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None) -> Any:
    array = np.asarray(a)
    return np.zeros(array.shape, array.dtype if dtype is None else dtype)


@replaces(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    array = _zeros_like(a, dtype)
    array[...] = fill_value
    return array


@replaces(np.ones_like)
def _ones_like(a: Any, dtype: Any = None) -> Any:
    return _full_like(a, 1, dtype)


@replaces(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    array = np.zeros(shape, np.array([fill_value]).dtype if dtype is None else dtype)
    array[...] = fill_value
    return array


@replaces(np.ones)
def _ones(shape: Any, dtype: Any = float) -> Any:
    return _full(shape, 1, dtype)


@replaces(np.eye, np.identity)
def _eye(size: int, /) -> Any:
    array = np.zeros((size, size))
    for index in range(size):
        array[index, index] = 1
    return array


@replaces(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, /) -> Any:
    if stop is None:
        start, stop = 0, start
    array = np.zeros(max(math.ceil(float(stop - start) / float(step)), 0), np.array([0, start, stop, step]).dtype)
    stride = (start + step) - start
    for index in range(len(array)):
        array[index] = start + step if index == 1 else start + index * stride
    return array


@replaces((np.ndarray, "fill"))
def _fill(array: Any, value: Any) -> None:
    array[...] = value + 0


@replaces((np.ndarray, "tolist"))
def _tolist(array: Any) -> Any:
    return [element.item() if array.ndim == 1 else _tolist(element) for element in array]


@replaces((np.ndarray, "item"))
def _item(array: Any) -> Any:
    (element,) = array.flatten()
    return element.item()


@replaces(np.clip)
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = a if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


@replaces(np.square)
def _square(x: Any, /) -> Any:
    return np.power(x, 2)


@replaces(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    values = np.asarray(a).flatten()
    places = np.zeros(len(values), np.int64)
    count = 0
    for index, value in enumerate(values):
        if value:
            places[count] = index
            count += 1
    return places[:count]


def nonzero(vector: Any) -> Any:
    return (_flatnonzero(vector),)


def _picked(array: Any, indices: Any) -> Any:
    if indices.dtype.kind != "b":
        return indices.copy()
    if len(indices) != len(array):
        raise IndexError
    return _flatnonzero(indices)


def take(array: Any, indices: Any) -> Any:
    places = _picked(array, indices)
    taken = np.zeros((len(places), *array.shape[1:]), array.dtype)
    for index, place in enumerate(places):
        taken[index] = array[place]
    return taken


def put(array: Any, indices: Any, value: Any) -> None:
    element = np.array([value], array.dtype)[0]
    for place in _picked(array, indices):
        array[place] = element


def put_each(array: Any, indices: Any, values: Any) -> None:
    for place, value in zip(_picked(array, indices), values.astype(array.dtype), strict=True):
        array[place] = value


def contains(array: Any, member: Any) -> Any:
    return bool((array == member).any())


@replaces(np.array_equal)
def _array_equal(a1: Any, a2: Any) -> Any:
    first, second = np.asarray(a1), np.asarray(a2)
    return first.shape == second.shape and bool((first == second).all())


def cumsum(vector: Any) -> Any:
    total = _widest(vector, 0)
    sums = np.zeros(len(vector), total.dtype)
    for index, value in enumerate(vector):
        total = total + value if index else total.dtype.type(value)
        sums[index] = total
    return sums


def _inner(first: Any, second: Any) -> Any:
    if len(first) != len(second):
        raise ValueError
    total = np.result_type(first.dtype, second.dtype).type(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


def matmul(first: Any, second: Any) -> Any:
    """Of vectors and matrices."""
    left, right = np.asarray(first), np.asarray(second)
    if left.ndim > 2 or right.ndim > 2:
        return np.matmul(left, right)
    if left.ndim == 2:
        return np.array([matmul(row, right) for row in left])
    if right.ndim == 2:
        return np.array([_inner(left, column) for column in right.T])
    return _inner(left, right)


def norm(vector: Any) -> Any:
    values = vector if vector.dtype.kind == "f" else vector.astype(float)
    return np.sqrt(_inner(values, values))


@replaces(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.asarray(a).flatten()[:, None] * np.asarray(b).flatten()


_COUNT = type(np.count_nonzero([1]))  # which depends on NumPy's version


@replaces(np.count_nonzero)
def _count_nonzero(values: Any) -> Any:
    count = np.int64(0)
    for value in np.ravel(values):
        count += value != 0
    return _COUNT(count)
