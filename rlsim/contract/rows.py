"""Reading and writing one row of a bank.

A bank holds many values of one layout: an array with a leading row axis for each number or array of the value,
arranged in the value's own tuples. The compiler has its own version of each function here.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsim.contract.spaces import Array


class Inexact(TypeError):
    """A value does not fit the integer or boolean field that it is stored in. The argument is the field's path."""


class Misshapen(ValueError):
    """A value does not have the shape of the field that it is stored in. The argument is the field's path."""


def like(original: tuple[Any, ...], members: list[Any]) -> tuple[Any, ...]:
    """A tuple of the same class."""
    return getattr(type(original), "_make", tuple)(members)


def field_names(value: Any) -> list[str]:
    return list(getattr(value, "_fields", None) or map(str, range(len(value))))


def load(bank: Any, row: int) -> Any:
    """The value in a row. Its arrays are views, so changing them changes the bank."""
    if isinstance(bank, tuple):
        return like(bank, [load(field, row) for field in bank])
    return bank.item(row) if bank.ndim == 1 else bank[row]


def _stores(bank: Any, value: Any, path: str) -> Iterator[tuple[Array, Any, str]]:
    """Each field of a tuple with its member. An array is copied, in case it views a field that is stored before it."""
    if not isinstance(bank, tuple):
        apart = isinstance(value, np.ndarray) and bank.ndim > 1 and not np.may_share_memory(value, bank)
        yield bank, value.copy() if apart else value, path
        return
    if not isinstance(value, tuple) or len(value) != len(bank):
        raise Misshapen(path)
    for name, field, member in zip(field_names(bank), bank, value, strict=True):
        yield from _stores(field, member, f"{path}/{name}")


def store(bank: Any, row: int, value: Any, path: str = "value") -> None:
    """Copy a value into a row. `path` is a literal that names it in errors."""
    if isinstance(bank, tuple):
        if bank or type(value) is not tuple or value:  # an interpreted plugin stores an empty `info` at every step
            for field, member, name in list(_stores(bank, value, path)):
                store(field, row, member, name)
        return
    kind = bank.dtype.kind
    if bank.ndim > 1:
        value, goal = np.asarray(value), bank[row]
        if value.dtype.kind not in "biuf":
            raise Misshapen(path)
        if value.shape != goal.shape:
            if bank.ndim > 2 or value.size != goal.size:
                raise Misshapen(path)
            value = value.reshape(goal.shape)
        goal[...] = value
        if kind != "f" and not np.can_cast(value.dtype, bank.dtype) and not np.array_equal(goal, value):
            raise Inexact(path)
    elif kind == "O" or (type(value) is int and kind != "b") or (type(value) is float and kind == "f"):
        bank[row] = value
    elif value is None or isinstance(value, (tuple, list, str, bytes)) or getattr(value, "ndim", 0) > 0:
        raise Misshapen(path)
    elif kind == "f" or (value in (0, 1) if kind == "b" else value % 1 == 0):
        bank[row] = value
    else:
        raise Inexact(path)


def flat(array: Array) -> Array:
    """A one-dimensional view of a contiguous array."""
    return array.reshape(-1)


def stretch(array: Array, start: int, count: int) -> Array:
    """`array[start : start + count]` of a flat array. Compiled, it costs nothing, because nothing is checked."""
    return array[start : start + count]
