"""Turns lists of plugins and of settings' values into one named request for each combination."""

import collections
import hashlib
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.loading.discovery import PluginRef, find, gather
from rlsim.loading.plugin_set import choose, find_policy
from rlsim.loading.settings import owners, route, settings_of
from rlsim.loading.values import as_typed, convert, parse_value
from rlsim.runs.request import Request

MOST_CELLS = 100_000
_LONGEST_NAME = 120
_TOKENS = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'|.""", re.DOTALL)


def split_on_commas(text: str) -> list[str]:
    """The pieces between commas that are outside brackets and quotes."""
    pieces = [""]
    depth = 0
    for token in _TOKENS.findall(text):
        depth += (token in "[{") - (token in "]}")
        if token == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    return [piece.strip() for piece in pieces]


def _takes_whole(key: str, value: Any, classes: Mapping[str, type]) -> bool:
    """Whether a list is one value of the setting, as [32,32] is of `hidden`."""
    try:
        for role, _, name in (full.partition(".") for full in owners(key, classes)):
            convert(value, settings_of(classes[role])[name].kind)
    except ValueError:
        return False
    return True


def _values(key: str, given: Any, classes: Mapping[str, type]) -> Sequence[Any]:
    values: Sequence[Any] = [given]
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(given, str) and len(pieces := split_on_commas(given)) > 1:
        values = [parse_value(piece) for piece in pieces]
    elif isinstance(given, range) or (isinstance(given, list | tuple) and not _takes_whole(key, given, classes)):
        values = given
    if not values:
        raise InputError(f"{key} has no values. Give at least one.")
    return values


def _require_few(cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(f"This sweep has {cells:,} cells or more, and the most is {MOST_CELLS:,}. Give fewer values.")


def _listed(role: str, given: Any) -> Sequence[Any]:
    if isinstance(given, list | tuple) and not given:
        raise InputError(f"{role} is an empty list. Name at least one.")
    return split_on_commas(given) if isinstance(given, str) else given if isinstance(given, list | tuple) else [given]


@attrs.frozen
class _Choice:
    """One choice of plugins: as the user gave them, and as they were found."""

    given: dict[str, Any]
    refs: dict[str, PluginRef]

    @classmethod
    def of(cls, given: dict[str, Any], settings: Mapping[str, Any], own: Sequence[PluginRef]) -> "_Choice":
        environment = find("environment", given["environment"], own)
        named = cls(given, {"environment": environment, "policy": find_policy(given["policy"], own)[0]})
        first = {key: _values(key, value, named.classes)[0] for key, value in settings.items() if named.has(key)}
        return cls(given, choose(given["environment"], given["policy"], given["agent"], first, own))

    @property
    def classes(self) -> dict[str, type]:
        return {role: one.cls for role, one in self.refs.items()}

    def has(self, key: str) -> bool:
        return bool(owners(key, self.classes))

    def passes_on(self, key: str) -> bool:
        """Whether a plugin takes the key among its `options`, as `gym` does."""
        return bool(route({key: None}, self.classes, strict=False))

    def name(self, settings: Mapping[str, Any]) -> str:
        """A file name that says what the cell is, and stays the same when the sweep is given more values."""
        plugins = [
            "-".join(filter(None, [one.name, one.text]))
            + (f"@{one.distribution}" if "@" in str(self.given[role]) else "")
            + ("" if one.base is None else f" {one.base!r}")
            for role, one in self.refs.items()
            if self.given[role] is not None or self.given["policy"] == one.name
        ]
        exact = "_".join(["-".join(plugins), *(f"{key}={as_typed(settings[key])}" for key in sorted(settings))])
        safe = re.sub(r"[^\w.=+@-]+", "-", exact, flags=re.ASCII)[:_LONGEST_NAME]
        return exact if safe == exact else f"{safe.strip('-')}_{hashlib.sha256(exact.encode()).hexdigest()[:6]}"


def _axes(choices: Sequence[_Choice], settings: Mapping[str, Any]) -> Iterator[dict[str, Sequence[Any]]]:
    """For each choice of plugins, the values of the settings that apply to it."""
    declared = {key for key in settings if any(choice.has(key) for choice in choices)}
    for key in settings.keys() - declared:
        if not any(choice.passes_on(key) for choice in choices):
            raise unknown(
                "setting", key, {name for one in choices for cls in one.classes.values() for name in settings_of(cls)}
            )
    for choice in choices:
        keys = [key for key in settings if (choice.has(key) if key in declared else choice.passes_on(key))]
        yield {key: _values(key, settings[key], choice.classes) for key in keys}


def expand(request: Request) -> dict[str, Request]:
    """A request for each cell, by the cell's name. Each setting only multiplies the plugins that have it."""
    roles = {role: _listed(role, getattr(request, role)) for role in ("environment", "policy", "agent")}
    _require_few(math.prod(map(len, roles.values())))
    own = gather(request.plugins)
    choices = [
        _Choice.of(dict(zip(roles, given, strict=True)), request.settings, own)
        for given in itertools.product(*roles.values())
    ]
    grids = list(_axes(choices, request.settings))
    _require_few(sum(math.prod(map(len, axes.values())) for axes in grids))
    cells = [
        (choice.name(settings), attrs.evolve(request, **choice.given, settings=settings))
        for choice, axes in zip(choices, grids, strict=True)
        for settings in (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    ]
    for name, count in collections.Counter(name.casefold() for name, _ in cells).most_common(1):
        if count > 1:
            raise InputError(f"The cell {name} comes up {count} times. Give each plugin and each value once.")
    return dict(cells)
