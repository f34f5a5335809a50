"""Columns as observations and actions. A space names every column and category, so it says how to encode a table."""

from collections.abc import Iterable, Mapping
from typing import Self

import attrs
import numpy as np

from rlsim.contract.errors import InputError, logger
from rlsim.contract.names import as_number, category, column_name, feature_name
from rlsim.contract.spaces import Array, Box, Dimension, Discrete, Space
from rlsim.tables.reader import Names, TableReader

MOST_FEATURES = 2000
_WIDEST_FLOAT32 = 1000  # a column's size over its range, beyond which too few digits would be left


def _needs_float64(one: Dimension) -> bool:
    size = max(-one.low, one.high)
    return one.low < one.high and (size > _WIDEST_FLOAT32 * (one.high - one.low) or not 1e-30 < size < 1e30)


@attrs.frozen
class Context:
    """The columns that a policy sees. A number is one feature, and so is each category, which is 1 or 0."""

    table: TableReader
    names: list[str]
    categories: list[str]

    @classmethod
    def of(cls, table: TableReader, given: Names, categories: Names, taken: Iterable[str]) -> Self:
        """`categories` are those that look like numbers. A * passes over the columns that are `taken`."""
        listed = table.pick(categories, taken)
        names = list(dict.fromkeys([*table.pick(given, taken), *listed]))
        return cls(table, names, [name for name in names if name in listed or not table.is_numeric(name)])

    @classmethod
    def like(cls, table: TableReader, space: Space) -> Self:
        if isinstance(space, Discrete):
            names = table.pick([space.name])
            return cls(table, names, names)
        parts = [one.name.partition("=") for one in space.elements]
        names = table.pick([name for name, _, _ in parts])
        return cls(table, names, table.pick([name for name, equals, _ in parts if equals]))

    @property
    def numbers(self) -> list[str]:
        return [name for name in self.names if name not in self.categories]

    def require_small(self) -> None:
        counts = {name: len(self.table.columns[name].codes) for name in self.categories}
        if len(self.names) > 1 and (size := len(self.numbers) + sum(counts.values())) > MOST_FEATURES:
            widest = max(counts, key=counts.__getitem__, default=None)
            cause = f", as {widest!r} has {counts[widest]:,} categories or more" if widest else ""
            raise InputError(
                f"The context of {self.table.name} has at least {size:,} features{cause}. The most is "
                f"{MOST_FEATURES:,}. Name fewer columns as the context: an ID or a date is no use to a policy."
            )

    def space(self) -> Space:
        """Once the table has been read. A lone column of categories is Discrete."""
        columns = self.table.columns
        if not self.names:
            return Discrete(1)
        if self.names == self.categories[:1]:
            return Discrete(len(labels := columns[self.names[0]].labels), self.names[0], tuple(labels))
        self.require_small()
        dimensions = []
        for name in self.names:
            dimensions += [Dimension(feature_name(name, label), 0, 1) for label in columns[name].labels]
            dimensions += [] if name in self.categories else [Dimension(name, columns[name].low, columns[name].high)]
        return Box(tuple(dimensions), dtype="float64" if any(map(_needs_float64, dimensions)) else "float32")

    def places(self, space: Space) -> dict[str, Array]:
        """For each column, the feature of its number, or of each code. For a category that the space lacks, -1."""
        if isinstance(space, Discrete):
            return {name: action_numbers(self.table, name, space) for name in self.names}
        index = {one.name: place for place, one in enumerate(space.elements)}
        places = {name: np.array(index[name]) for name in self.numbers}
        for name in self.categories:
            labels = list(self.table.columns[name].codes)
            places[name] = np.array([index.get(feature_name(name, label), -1) for label in labels])
            if new := [label for label, place in zip(labels, places[name], strict=True) if place < 0]:
                logger.warning(
                    "The column %r has new categories, such as %r. They count as none of the others.", name, new[0]
                )
        return places

    def encode(self, space: Space, places: Mapping[str, Array], columns: Mapping[str, Array], rows: int) -> Array:
        observations = np.zeros((rows, *space.shape), space.dtype)  # type: ignore[union-attr]
        for name, own in places.items():
            if isinstance(space, Discrete):
                observations[:] = own[columns[name]]
            elif name in self.categories:
                features = own[columns[name]]
                observations[np.flatnonzero(features >= 0), features[features >= 0]] = 1
            else:
                observations[:, own] = columns[name]
        return observations


def actions_of(table: TableReader, column: str) -> Discrete:
    """Once the table has been read. Whole numbers that follow one another are recorded as themselves."""
    labels = table.columns[column].labels
    first = as_number(labels[0])
    if first is not None and abs(first) < 2**31 and labels == [str(int(first) + at) for at in range(len(labels))]:
        return Discrete(len(labels), column, start=int(first))
    return Discrete(len(labels), column, tuple(labels))


def action_numbers(table: TableReader, column: str, space: Discrete) -> Array:
    """For each code of a column, the value of the space that has its label, or else its number."""
    index = {category(space.label(value)): value for value in range(space.count)}
    labels = table.columns[column].codes
    if not index.keys() >= labels.keys() and not any(map(as_number, space.labels)):
        index = {str(value + space.start): value for value in range(space.count)} | index
    for label in sorted(labels.keys() - index.keys()):
        raise InputError(f"The column {column!r} of {table.name} holds {label!r}, which the other recording lacks.")
    return np.array([index[label] for label in labels], space.dtype)


def action_names(columns: list[str], pattern: str) -> tuple[str, ...]:
    """Of a column for each action. Under one pattern, such as pay_*, an action is named by what the * stands for."""
    before, star, after = column_name(pattern).partition("*")
    if not star or "*" in after or "," in pattern:
        return tuple(columns)
    return tuple(category(name.removeprefix(before).removesuffix(after)) for name in columns)
