"""Arrays that hold one plugin's state, memory or notes for many runs, and their form in a snapshot."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rlsim.compiler.layout import aligned
from rlsim.contract.errors import InputError
from rlsim.contract.plugin import Plugin, defines
from rlsim.contract.rows import fields, is_record, like, load, store
from rlsim.contract.spaces import Array

HELD = {"environment": "state", "policy": "memory", "agent": "notes"}

_WIDTHS = {"b": 0, "i": 1, "u": 1, "f": 2}


def opaque(role: str) -> dict[str, Any]:
    """For `widened`: hold the role's dicts and dataclasses as they are, and not field by field."""
    return {f"{role}/*": object}


def mapped(function: Callable[[str, Any], Any], value: Any, path: str, records: bool = True) -> Any:
    """The same tuples and records, with `function(path, leaf)` in place of each leaf."""
    if not (isinstance(value, tuple) or (records and is_record(value))):
        return function(path, value)
    return like(value, [mapped(function, member, f"{path}/{name}", records) for name, member in fields(value).items()])


def leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple) or is_record(value):
        for name, member in fields(value).items():
            yield from leaves(member, f"{path}/{name}")
    else:
        yield path, value


def _annotated(value: Any) -> Any:
    """The value with a float in each field that is annotated as one."""
    if not (isinstance(value, tuple) or is_record(value)):
        return value
    hints, pairs = getattr(type(value), "__annotations__", {}), fields(value).items()
    floats = (float, "float")
    return like(value, [float(v) if hints.get(n) in floats and isinstance(v, int) else _annotated(v) for n, v in pairs])


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, int | float | np.generic | np.ndarray) and np.asarray(leaf).dtype.kind in "biuf"


def make_bank(example: Any, lanes: int, path: str, widened: Mapping[str, Any]) -> Any:
    """Room for `lanes` values like the example. `widened` gives the type of fields that outgrew the example's."""

    def field(path: str, leaf: Any) -> Array:
        if not _is_numeric(leaf):
            return np.empty(lanes, object)
        array = np.asarray(leaf)
        dtype = array.dtype if array.ndim else {"b": bool, "f": np.float64}.get(array.dtype.kind, np.int64)
        wide = np.dtype(widened.get(path, dtype))
        outgrown = _WIDTHS[wide.kind] > _WIDTHS[np.dtype(dtype).kind]
        room: Array = aligned((lanes, *array.shape), wide if outgrown else dtype)
        return room

    plain = all(_is_numeric(leaf) for _, leaf in leaves(example, path))
    return mapped(field, _annotated(example), path, records=plain and not opaque(path).keys() & widened.keys())


def bank_for(plugin: Plugin, example: Any, lanes: int, role: str, widened: Mapping[str, Any]) -> Any:
    """A plugin that asks for the interpreter, or saves what it holds itself, keeps its own objects."""
    own = not plugin.compiled or defines(plugin, "save")
    return make_bank(example, lanes, role, {**widened, **opaque(role)} if own else widened)


def fill(bank: Any, example: Any) -> None:
    """Put one value in every row."""
    for (_, field), (_, leaf) in zip(leaves(bank, ""), leaves(example, ""), strict=True):
        if np.any(leaf) or np.any(np.signbit(leaf)):  # untouched zeros take no memory
            field[:] = leaf


def is_foreign(bank: Any) -> bool:
    """Whether it holds objects that only the interpreter can use."""
    return any(field.dtype == object for _, field in leaves(bank, ""))


def can_save(plugin: Plugin, bank: Any) -> bool:
    return not is_foreign(bank) or (defines(plugin, "save") and defines(plugin, "load"))


def dataset_path(path: str) -> str:
    """A value that is not a tuple has the single field `value`."""
    return f"snapshots/{path}" if "/" in path else f"snapshots/{path}/value"


def recorded_types(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The type that each field has in a recording's snapshots, as `make_bank` takes them."""
    unsaved = [role for role in HELD if not any(path.startswith(f"snapshots/{role}/") for path in columns)]
    return {path: kind for role in unsaved for path, kind in opaque(role).items()} | {
        path.removeprefix("snapshots/").removesuffix(suffix): column.dtype
        for path, column in columns.items()
        for suffix in ("", "/value")
        if column.table == "snapshots"
    }


def saved(plugin: Plugin, bank: Any, runs: int, role: str) -> dict[str, Array]:
    """The first `runs` rows as datasets."""
    if is_foreign(bank):
        values = [plugin.save(load(bank, lane)) for lane in range(runs)]
        bank = make_bank(values[0], runs, role, {})
        if is_foreign(bank):
            raise TypeError("save() must return an array, or a named tuple of numbers and arrays")
        for lane, value in enumerate(values):
            store(bank, lane, value, role)
    return {dataset_path(path): field[:runs] for path, field in leaves(bank, role) if field.size}


def restore(plugin: Plugin, bank: Any, runs: int, role: str, snapshot: Mapping[str, Array], example: Any) -> None:
    """The inverse of `saved`."""
    plain = make_bank(plugin.save(example), runs, role, {}) if is_foreign(bank) else bank
    arrays = {dataset_path(path): field for path, field in leaves(plain, role) if field.size}
    require_same_shapes(role, {path: field.shape[1:] for path, field in arrays.items()}, shapes_in(snapshot, role))
    for path, field in arrays.items():
        field[:runs] = snapshot[path]
    for lane in range(runs if plain is not bank else 0):
        store(bank, lane, plugin.load(load(plain, lane)), role)


def shapes_in(snapshot: Mapping[str, Array], role: str) -> dict[str, tuple[int, ...]]:
    return {path: array.shape[1:] for path, array in snapshot.items() if path.startswith(f"snapshots/{role}/")}


def require_same_shapes(
    role: str, ours: Mapping[str, tuple[int, ...]], recorded: Mapping[str, tuple[int, ...]]
) -> None:
    for path in sorted(ours.keys() | recorded.keys()):
        if ours.get(path) != recorded.get(path):
            now, then = (
                f"has the shape {shapes[path]}" if path in shapes else "is absent" for shapes in (ours, recorded)
            )
            raise InputError(
                f"The {role}'s memory does not fit the recording: its field {path.split('/', 2)[2]} {now} here, and "
                f"{then} there. Use the plugin and the settings that shape it as they were recorded."
            )
