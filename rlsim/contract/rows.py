"""Reading and writing one row of a bank.

A bank holds many values of one layout: an array with a leading row axis for each number or array of the value,
arranged in the value's own tuples, dicts and dataclasses. The compiler has its own version of each function here.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsim.contract.spaces import Array


class Inexact(TypeError):
    """A value does not fit the integer or boolean field that it is stored in. The argument is the field's path."""


class Misshapen(ValueError):
    """A value does not have the shape of the field that it is stored in. The argument is the field's path."""


def is_record(value: Any) -> bool:
    """Whether it is a dict with names for keys, or a plain dataclass. Unlike a tuple's, their fields can be changed."""
    if type(value) is dict:
        return bool(value) and all(isinstance(key, str) and key.isidentifier() for key in value)
    return hasattr(type(value), "__dataclass_fields__") and not hasattr(value, "__post_init__")


def fields(value: Any) -> dict[str, Any]:
    """Of a tuple or a record."""
    if isinstance(value, tuple):
        return dict(zip(getattr(value, "_fields", None) or map(str, range(len(value))), value, strict=True))
    return (
        value if isinstance(value, dict) else {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}
    )


def like(original: Any, members: list[Any]) -> Any:
    """A tuple or a record of the same class."""
    if isinstance(original, tuple):
        return getattr(type(original), "_make", tuple)(members)
    if isinstance(original, dict):
        return dict(zip(original, members, strict=True))
    made = object.__new__(type(original))
    for name, member in zip(fields(original), members, strict=True):
        object.__setattr__(made, name, member)
    return made


def load(bank: Any, row: int) -> Any:
    """The value in a row. Its arrays are views, so changing them changes the bank."""
    if isinstance(bank, np.ndarray):
        return bank.item(row) if bank.ndim == 1 else bank[row]
    return like(bank, [load(field, row) for field in (bank if isinstance(bank, tuple) else fields(bank).values())])


def _stores(bank: Any, value: Any, path: str) -> Iterator[tuple[Array, Any, str]]:
    """Each array of a bank with its member. An array is copied, in case it views a field that is stored before it."""
    if isinstance(bank, np.ndarray):
        apart = isinstance(value, np.ndarray) and bank.ndim > 1 and not np.may_share_memory(value, bank)
        yield bank, value.copy() if apart else value, path
        return
    own = fields(bank)
    if isinstance(bank, tuple):
        if not isinstance(value, tuple) or len(value) != len(bank):
            raise Misshapen(path)
    elif type(value) is type(bank) and fields(value).keys() == own.keys() >= getattr(value, "__dict__", {}).keys():
        value = [fields(value)[name] for name in own]
    else:
        raise Misshapen(path)
    for (name, field), member in zip(own.items(), value, strict=True):
        yield from _stores(field, member, f"{path}/{name}")


def store(bank: Any, row: int, value: Any, path: str = "value") -> None:
    """Copy a value into a row. `path` is a literal that names it in errors."""
    if not isinstance(bank, np.ndarray):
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


def has_records(bank: Any) -> bool:
    return any(map(has_records, bank)) if isinstance(bank, tuple) else not isinstance(bank, np.ndarray)


def keep(bank: Any, row: int, value: Any, path: str) -> None:
    """Store what was loaded, if it has a record, which a plugin may have changed without returning it."""
    if has_records(bank):
        store(bank, row, value, path)


def flat(array: Array) -> Array:
    """A one-dimensional view of a contiguous array."""
    return array.reshape(-1)


def stretch(array: Array, start: int, count: int) -> Array:
    """`array[start : start + count]` of a flat array, which must hold all of it."""
    if not 0 <= start <= start + count <= len(array):
        raise IndexError(f"{count} elements from {start} on are not within an array of {len(array)}")
    return array[start : start + count]
