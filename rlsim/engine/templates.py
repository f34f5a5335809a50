"""Makes, starts, saves and restores one plugin's state, memory or notes for many runs."""

from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.plugin import ROLES, defines
from rlsim.contract.rng import AGENT_START, POLICY_START, RESET, Rng
from rlsim.contract.rows import load, store
from rlsim.contract.spaces import Array
from rlsim.engine import trees
from rlsim.engine.buffers import by_run
from rlsim.loading.plugin_errors import blaming

Snapshot = Mapping[str, Array]  # keyed `role/field`, with a row for each run
_STREAMS = {"environment": RESET, "policy": POLICY_START, "agent": AGENT_START}


def opaque(role: str) -> dict[str, Any]:
    """Among the types of fields, this says to hold the role's dicts and dataclasses as objects."""
    return {f"{role}/*": object}


def as_recorded(types: Mapping[str, Any]) -> dict[str, Any]:
    """The types to play with, given those of a recording's snapshots."""
    types = dict(types)
    for role in ROLES:
        if not any(name.startswith(f"{role}/") for name in types):
            types |= opaque(role)
    return types


def require_same_shapes(role: str, ours: Mapping[str, Any], recorded: Mapping[str, Any]) -> None:
    for name in sorted(ours.keys() | recorded.keys()):
        if ours.get(name) != recorded.get(name):
            here, there = (f"has the shape {one[name]}" if name in one else "is absent" for one in (ours, recorded))
            raise InputError(
                f"The {role}'s memory does not fit the recording: its field {name.partition('/')[2]} {here} here, and "
                f"{there} there. Use the plugin and the settings that shape it as they were recorded."
            )


def copy_fields(role: str, goal: Snapshot, snapshot: Snapshot) -> None:
    """`goal` has all the fields of one role."""
    shapes = {name: values.shape[1:] for name, values in snapshot.items() if name.startswith(f"{role}/")}
    require_same_shapes(role, {name: values.shape[1:] for name, values in goal.items()}, shapes)
    for name, values in goal.items():
        values[:] = snapshot[name]


def _most_rows(batched: Any) -> int:
    return max((len(values) for _, values in trees.leaves(batched)), default=0)


@attrs.frozen(eq=False)
class Template:
    role: str
    name: str
    plugin: Any
    example: Any  # what one run starts with
    is_random: bool  # other runs start with something else

    @classmethod
    def of(cls, role: str, name: str, plugin: Any, key: int) -> Self:
        rng = Rng(key, 0, _STREAMS[role])
        with blaming(role, name):
            example = plugin.reset(rng) if role == "environment" else plugin.start(rng)
        has_drawn = rng.seed() != Rng(key, 0, _STREAMS[role]).seed()
        return cls(role, name, plugin, () if example is None else example, has_drawn)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        leaves = trees.leaves(self.example, self.role)
        return {
            trees.field_name(path): np.shape(one) for path, one in leaves if isinstance(one, int | float | np.ndarray)
        }

    @property
    def size(self) -> int:
        """In bytes, for one run."""
        return sum(getattr(leaf, "nbytes", 8) for _, leaf in trees.leaves(self.example))

    def allocate(self, runs: int, types: Mapping[str, Any], copies: int = 1) -> Any:
        """A plugin that asks for the interpreter, or saves what it holds itself, keeps its own objects."""
        own_objects = (
            not self.plugin.compiled or defines(self.plugin, "save") or opaque(self.role).keys() <= types.keys()
        )
        apart = self._kept_apart(copies)

        def rows(path: str) -> int:
            return runs * copies if f"{path}/".startswith(apart) else runs

        batched = trees.allocate(self.example, rows, self.role, types, open_mutables=not own_objects)
        paths = [f"{path}/" for path, _ in trees.leaves(batched, self.role)]
        for prefix in apart if self.role == "agent" else ():
            if trees.is_foreign(batched) or not any(path.startswith(prefix) for path in paths):
                raise InputError(
                    f"The agent {self.name} names {prefix.split('/')[1]!r} in per_env, so its notes must be a named "
                    "tuple of numbers and arrays that has this field."
                )
        return batched

    def _kept_apart(self, copies: int) -> tuple[str, ...]:
        """How the paths begin of the fields that each copy of the environment has its own of."""
        if copies == 1 or self.role == "policy":
            return ()
        return tuple(f"agent/{name}/" for name in self.plugin.per_env or ()) if self.role == "agent" else ("",)

    def start(self, batched: Any, keys: Array, snapshot: Snapshot | None = None) -> None:
        """Give each run the memory or notes of a snapshot, or else those that its plugin starts with."""
        if snapshot is not None:
            self.restore(batched, len(keys), snapshot)
        elif not self.is_random and not trees.is_foreign(batched):
            trees.fill(batched, self.example)
        else:
            with blaming(self.role, self.name):
                for run, key in enumerate(keys.tolist()):
                    value = self.plugin.start(Rng(key, 0, _STREAMS[self.role]))
                    for lane in range(run, _most_rows(batched), len(keys)):
                        store(batched, lane, value, self.role, run)

    def started(self, keys: Array, types: Mapping[str, Any], snapshot: Snapshot | None = None, copies: int = 1) -> Any:
        """`allocate` and `start`."""
        batched = self.allocate(len(keys), types, copies)
        self.start(batched, keys, snapshot)
        return batched

    def can_save(self, batched: Any) -> bool:
        return not trees.is_foreign(batched) or (defines(self.plugin, "save") and defines(self.plugin, "load"))

    def _fields(self, batched: Any, runs: int) -> dict[str, Array]:
        leaves = trees.leaves(batched, self.role)
        return {trees.field_name(path): by_run(values, runs) for path, values in leaves if values.size}

    def save(self, batched: Any, runs: int) -> dict[str, Array]:
        """As fields of a snapshot, which may be views."""
        if not trees.is_foreign(batched):
            return self._fields(batched, runs)
        with blaming(self.role, self.name):
            values = [self.plugin.save(load(batched, row)) for row in range(_most_rows(batched))]
            saved = trees.allocate(values[0], lambda _: len(values), self.role, {})
            if trees.is_foreign(saved):
                raise TypeError("save() must return an array, or a named tuple of numbers and arrays")
            for row, value in enumerate(values):
                store(saved, row, value, self.role)
        return self._fields(saved, runs)

    def restore(self, batched: Any, runs: int, snapshot: Snapshot) -> None:
        if not trees.is_foreign(batched):
            copy_fields(self.role, self._fields(batched, runs), snapshot)
            return
        with blaming(self.role, self.name):
            saved = trees.allocate(self.plugin.save(self.example), lambda _: _most_rows(batched), self.role, {})
            copy_fields(self.role, self._fields(saved, runs), snapshot)
            for row in range(_most_rows(batched)):
                store(batched, row, self.plugin.load(load(saved, row)), self.role)
