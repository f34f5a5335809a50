"""Reading and writing one row of a batched value.

A batched value holds many values of one layout: an array with a leading row axis for each number or array of the value,
arranged in the value's own tuples, dicts and dataclasses. The compiler has its own version of each function here.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from rlsim.contract.spaces import Array


class DtypeMismatch(TypeError):
    """A value does not fit the integer or boolean field that it is stored in. The argument is the field's path."""


class ShapeMismatch(ValueError):
    """A value does not have the shape of the field that it is stored in. The argument is the field's path."""


def is_mutable(value: Any) -> bool:
    """Whether it is a dict with names for keys, or a plain dataclass. Unlike a tuple's, their fields can be changed."""
    if type(value) is dict:
        return bool(value) and all(isinstance(key, str) and key.isidentifier() for key in value)
    return hasattr(type(value), "__dataclass_fields__") and not hasattr(value, "__post_init__")


def fields(value: Any) -> dict[str, Any]:
    """Of a tuple, a dict or a dataclass."""
    if isinstance(value, tuple):
        return dict(zip(getattr(value, "_fields", None) or map(str, range(len(value))), value, strict=True))
    return (
        value if isinstance(value, dict) else {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}
    )


def like(original: Any, members: list[Any]) -> Any:
    """A tuple, a dict or a dataclass of the same class."""
    if isinstance(original, tuple):
        return getattr(type(original), "_make", tuple)(members)
    if isinstance(original, dict):
        return dict(zip(original, members, strict=True))
    made = object.__new__(type(original))
    for name, member in zip(fields(original), members, strict=True):
        object.__setattr__(made, name, member)
    return made


def load(batched: Any, row: int, shared: int | None = None) -> Any:
    """The value in a row, or for a field that is too short to have it, in the row `shared`. Its arrays are views."""
    if type(batched) is ndarray:
        row = row if shared is None or row < len(batched) else shared
        return batched.item(row) if batched.ndim == 1 else batched[row]
    return like(
        batched,
        [load(field, row, shared) for field in (batched if isinstance(batched, tuple) else fields(batched).values())],
    )


def _stores(batched: Any, value: Any, path: str) -> Iterator[tuple[Array, Any, str]]:
    """Each array with its member, which is copied in case it views a field that is stored before it."""
    if isinstance(batched, np.ndarray):
        apart = isinstance(value, np.ndarray) and batched.ndim > 1 and not np.may_share_memory(value, batched)
        yield batched, value.copy() if apart else value, path
        return
    own = fields(batched)
    if isinstance(batched, tuple):
        if not isinstance(value, tuple) or len(value) != len(batched):
            raise ShapeMismatch(path)
    elif type(value) is type(batched) and fields(value).keys() == own.keys() >= getattr(value, "__dict__", {}).keys():
        value = [fields(value)[name] for name in own]
    else:
        raise ShapeMismatch(path)
    for (name, field), member in zip(own.items(), value, strict=True):
        yield from _stores(field, member, f"{path}/{name}")


def _as_row(value: Array, batched: Array, path: str) -> Array:
    shape = batched.shape[1:]
    if value.shape != shape and (len(shape) > 1 or value.size != shape[0]):
        raise ShapeMismatch(path)
    return value.reshape(shape)


def _convert_into(goal: Array, value: Array, path: str) -> None:
    if value.dtype.kind not in "biuf":
        raise ShapeMismatch(path)
    goal[...] = value
    if goal.dtype.kind != "f" and not np.can_cast(value.dtype, goal.dtype) and not np.array_equal(goal, value):
        raise DtypeMismatch(path)


def store(batched: Any, row: int, value: Any, path: str = "value", shared: int | None = None) -> None:
    """Copy a value to where `load` finds it. `path` is a literal that names it in errors."""
    if type(batched) is not ndarray:
        for field, member, name in list(_stores(batched, value, path)):
            store(field, row, member, name, shared)
        return
    if shared is not None and row >= len(batched):
        row = shared
    if batched.ndim > 1:
        if type(value) is not ndarray or value.shape != batched.shape[1:]:
            value = _as_row(np.asarray(value), batched, path)
        if value.dtype.kind == batched.dtype.kind == "f":
            batched[row] = value
        elif value.size:
            _convert_into(batched[row], value, path)
        return
    kind = batched.dtype.kind
    if kind == "O" or (type(value) is float and kind == "f") or (type(value) is int and kind != "b"):
        batched[row] = value
    elif value is None or isinstance(value, (tuple, list, str, bytes)) or getattr(value, "ndim", 0) > 0:
        raise ShapeMismatch(path)
    elif kind == "f" or (value in (0, 1) if kind == "b" else value % 1 == 0):
        batched[row] = value
    else:
        raise DtypeMismatch(path)


def has_mutables(batched: Any) -> bool:
    if isinstance(batched, tuple):
        return any(map(has_mutables, batched))
    return not isinstance(batched, np.ndarray)


def keep(batched: Any, row: int, value: Any, path: str) -> None:
    """Store what was loaded, if it has a dict or a dataclass, which a plugin may have changed without returning it."""
    if type(batched) is not ndarray and has_mutables(batched):
        store(batched, row, value, path)


def mask_of(masks: Array, row: int) -> Array:
    """A step's mask of allowed actions. If actions are never restricted, all steps share one."""
    mask: Array = masks[min(row, len(masks) - 1)]
    return mask


def widened(observation: Any) -> Any:
    """One that was kept as it is recorded, as plugins see it."""
    if isinstance(observation, int):
        return observation
    return observation.astype(float) if observation.dtype.kind == "f" else observation


def flat(array: Array) -> Array:
    """A one-dimensional view of a contiguous array."""
    return array.reshape(-1)
