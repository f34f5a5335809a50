"""A state, memory or notes is a tree of tuples, dicts and dataclasses. Batched, its leaves have many rows."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rlsim.compiler.layout import aligned
from rlsim.contract.rows import fields, is_mutable, like
from rlsim.contract.spaces import Array

_WIDTHS = {"b": 0, "i": 1, "u": 1, "f": 2}


def _is_branch(value: Any) -> bool:
    return isinstance(value, tuple) or is_mutable(value)


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if not _is_branch(value):
        yield path, value
        return
    for name, member in fields(value).items():
        yield from leaves(member, f"{path}/{name}")


def _mapped(function: Callable[[str, Any], Any], value: Any, path: str, open_mutables: bool) -> Any:
    """The same tree, with `function(path, leaf)` in place of each leaf."""
    if not _is_branch(value) or (is_mutable(value) and not open_mutables):
        return function(path, value)
    return like(value, [_mapped(function, one, f"{path}/{name}", open_mutables) for name, one in fields(value).items()])


def _as_annotated(value: Any) -> Any:
    """The value with a float in each field that is annotated as one."""
    if not _is_branch(value):
        return value
    hints = getattr(type(value), "__annotations__", {})
    members = [
        float(member) if hints.get(name) in (float, "float") and isinstance(member, int) else _as_annotated(member)
        for name, member in fields(value).items()
    ]
    return like(value, members)


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, int | float | np.generic | np.ndarray) and np.asarray(leaf).dtype.kind in "biuf"


def field_name(path: str) -> str:
    """In a snapshot, a value that is a leaf itself has the single field `value`."""
    return path if "/" in path else f"{path}/value"


def allocate(
    example: Any, rows: Callable[[str], int], role: str, types: Mapping[str, Any], open_mutables: bool = True
) -> Any:
    """Room for values like the example, with `rows(path)` of each leaf.

    `types` has those of the fields that have outgrown the example's.
    """

    def room_for(path: str, leaf: Any) -> Array:
        if not _is_numeric(leaf):
            return np.empty(rows(path), object)
        array = np.asarray(leaf)
        dtype = np.dtype(array.dtype if array.ndim else {"b": bool, "f": np.float64}.get(array.dtype.kind, np.int64))
        wider = np.dtype(types.get(field_name(path), dtype))
        room: Array = aligned((rows(path), *array.shape), wider if _WIDTHS[wider.kind] > _WIDTHS[dtype.kind] else dtype)
        return room

    numeric = all(_is_numeric(leaf) for _, leaf in leaves(example))
    return _mapped(room_for, _as_annotated(example), role, open_mutables and numeric)


def fill(batched: Any, example: Any) -> None:
    """Put one value in every row."""
    for (_, field), (_, leaf) in zip(leaves(batched), leaves(example), strict=True):
        if np.any(leaf) or np.any(np.signbit(leaf)):  # untouched zeros take no memory
            field[:] = leaf


def is_foreign(batched: Any) -> bool:
    """Whether it holds objects that only the interpreter can use."""
    return any(field.dtype == object for _, field in leaves(batched))
