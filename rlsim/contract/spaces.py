"""The sets that observations and actions come from.

A plugin sees a value of a `Discrete` space as an int from 0, and a value of any other space as one flat array,
of int64 if every element is whole and of float64 otherwise.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from rlsim.contract.errors import InputError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

MOST_ELEMENTS = 2**24  # in one observation or action


def _floats(values: Iterable[float]) -> tuple[float, ...]:
    return tuple(map(float, values))


def _texts(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(str, values))


def _ints(values: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(int, values))


def _members(members: Mapping[str, "Space"]) -> dict[str, "Space"]:
    return dict(members)


def _dtype_name(dtype: Any) -> str:
    if np.dtype(dtype).kind not in "iuf":
        raise InputError(f"A Box holds integers or floats, not {np.dtype(dtype)}.")
    return str(np.dtype(dtype).name)


@attrs.frozen
class Dimension:
    """One element of a `Box`. `typical` is the range that bins, input scaling and plots use."""

    name: str = attrs.field(converter=str)
    low: float = attrs.field(default=-math.inf, converter=float)
    high: float = attrs.field(default=math.inf, converter=float)
    unit: str = attrs.field(default="", converter=str)
    typical: tuple[float, ...] = attrs.field(default=(), converter=_floats)
    circular: bool = False  # `high` is the same place as `low`

    def __attrs_post_init__(self) -> None:
        if not self.low <= self.high or len(self.typical) not in (0, 2):
            raise InputError(f"Dimension {self.name!r} needs low <= high, and a typical range of two numbers or none.")
        if self.circular and not 0 < self.high - self.low < math.inf:
            raise InputError(f"Dimension {self.name!r} is circular, so it needs a finite low and high.")

    @property
    def span(self) -> tuple[float, ...]:
        """The typical range, or else the bounds."""
        return self.typical or (self.low, self.high)


@attrs.frozen
class Coordinate:
    """Places each value of a `Discrete` space on an axis, such as the angle of each throw."""

    name: str = attrs.field(converter=str)
    values: tuple[float, ...] = attrs.field(converter=_floats, repr=False)
    unit: str = attrs.field(default="", converter=str)


@attrs.frozen
class Discrete:
    """The integers 0 … count - 1. A recording adds `start` to them."""

    count: int = attrs.field(converter=int)
    name: str = attrs.field(default="", converter=str)
    labels: tuple[str, ...] = attrs.field(default=(), converter=_texts)
    coordinates: tuple[Coordinate, ...] = attrs.field(default=(), converter=tuple[Coordinate, ...])
    start: int = attrs.field(default=0, converter=int)

    def __attrs_post_init__(self) -> None:
        if not 0 < self.count <= 2**53:
            raise InputError(f"A Discrete space has from 1 to 2**53 values, not {self.count}.")
        lengths = {len(self.labels) or self.count, *(len(axis.values) for axis in self.coordinates)}
        if lengths != {self.count}:
            raise InputError(f"A Discrete space of {self.count} values needs as many labels and coordinates.")

    size = 1
    shape = ()

    @cached_property
    def dtype(self) -> str:
        """The smallest signed integer that fits."""
        return str(np.min_scalar_type(min(self.start, -self.count, -self.start - self.count)).name)

    @property
    def elements(self) -> tuple[Dimension, ...]:
        return (Dimension(self.name, 0, self.count - 1),)

    @property
    def storable(self) -> tuple[int, int]:
        """The lowest and the highest index that a recording can hold."""
        limits = np.iinfo(self.dtype)
        return limits.min - min(self.start, 0), limits.max - max(self.start, 0)

    def label(self, index: int) -> str:
        """A value in the problem's own words."""
        if not 0 <= index < self.count:  # as an episode's last observation may be
            return str(index + self.start)
        if self.labels:
            return self.labels[index]
        places = [f"{axis.values[index]:.10g}{with_space(axis.unit)}" for axis in self.coordinates]
        return " and ".join(places) or str(index + self.start)


@attrs.frozen
class Box:
    """An array of numbers: one `Dimension` for each element, or a single one for every element of `shape`."""

    dimensions: tuple[Dimension, ...] = attrs.field(converter=tuple[Dimension, ...])
    shape: tuple[int, ...] = attrs.field(converter=_ints)
    dtype: str = attrs.field(default="float32", converter=_dtype_name)
    kind: Literal["box", "multi_discrete", "multi_binary"] = "box"  # Gymnasium's name for it

    @shape.default
    def _one_row(self) -> tuple[int, ...]:
        return (len(self.dimensions),)

    def __attrs_post_init__(self) -> None:
        if min(self.shape, default=1) < 1 or self.size > MOST_ELEMENTS:
            raise InputError(f"A Box holds from 1 to {MOST_ELEMENTS:,} elements, which {self.shape} does not.")
        if len(self.dimensions) not in (1, self.size) or not all(isinstance(d, Dimension) for d in self.dimensions):
            raise InputError(f"A Box of shape {self.shape} needs a list of 1 or {self.size} Dimensions.")

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def elements(self) -> tuple[Dimension, ...]:
        """The dimension of each element of the flat array."""
        return self.dimensions * (self.size // len(self.dimensions))


@attrs.frozen
class Group:
    """Several spaces, by name. The flat array holds their elements in the declared order."""

    members: Mapping[str, "Space"] = attrs.field(converter=_members)
    kind: Literal["dict", "tuple"] = "dict"

    def __attrs_post_init__(self) -> None:
        for name in self.members or [""]:
            require_plain(name, "member of a Group")

    @cached_property
    def size(self) -> int:
        return sum(member.size for member in self.members.values())

    @cached_property
    def dtype(self) -> str:
        return str(np.result_type(*(member.dtype for member in self.members.values())).name)

    @cached_property
    def elements(self) -> tuple[Dimension, ...]:
        return tuple(element for member in self.members.values() for element in member.elements)


Space: TypeAlias = Discrete | Box | Group


def with_space(unit: str) -> str:
    """The unit as it follows a number."""
    return unit if unit in ("", "°") else f" {unit}"


def dataset_name(key: object) -> str:
    """A slash would start a new group in the file."""
    return str(key).replace("/", ".")


def require_plain(name: object, what: str) -> None:
    """Refuse a name that cannot name a dataset."""
    if not isinstance(name, str) or name in ("", ".") or "/" in name or "\0" in name:
        raise InputError(f"{name!r} cannot name a {what}: use text without a slash.")


def leaves(space: Space, path: str = "", at: int = 0) -> Iterator[tuple[str, Discrete | Box, slice]]:
    """Each space that is not a group, with its path below `path` and its place in the flat array."""
    if not isinstance(space, Group):
        yield path, space, slice(at, at + space.size)
        return
    for name, member in space.members.items():
        yield from leaves(member, f"{path}/{name}", at)
        at += member.size


def is_integer(space: Space) -> bool:
    return np.dtype(space.dtype).kind != "f"


def integer_elements(space: Space) -> Array:
    """For each element of the flat array, whether it only takes integers."""
    return np.concatenate([np.full(leaf.size, is_integer(leaf)) for _, leaf, _ in leaves(space)])


def nearest(space: Space, values: Array) -> Array:
    """Flat values, with those of Discrete spaces moved inside them."""
    if isinstance(space, Discrete):
        return values.clip(0, space.count - 1)
    inside = values.copy() if isinstance(space, Group) else values
    for _, leaf, place in leaves(space):
        if isinstance(leaf, Discrete):
            inside[..., place] = nearest(leaf, values[..., place])
    return inside


def element_names(space: Space, most: int | None = None) -> list[str]:
    """A name for each element of the flat array, or for the first few, for tables and axes."""
    names = []
    for path, leaf, _ in leaves(space):
        shared = isinstance(leaf, Box) and len(leaf.dimensions) < leaf.size
        for index, element in enumerate(leaf.elements[:most]):
            own = f"{element.name}[{index}]" if shared else element.name
            names.append(".".join(filter(None, [*path.split("/"), own])))
    return names[:most]


def is_alike(first: Space, second: Space) -> bool:
    """Whether what was learned in one space fits the other."""
    return (type(first), first.size, getattr(first, "count", 0)) == (
        type(second),
        second.size,
        getattr(second, "count", 0),
    )


def flat_shape(space: Space) -> tuple[int, ...]:
    """The shape of a value as plugins see it."""
    return () if isinstance(space, Discrete) else (space.size,)


def zeros(space: Space, *rows: int) -> Array:
    """Room for `rows` values as plugins see them."""
    return np.zeros((*rows, *flat_shape(space)), np.int64 if is_integer(space) else np.float64)
