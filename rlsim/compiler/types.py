"""The types of compiled values. They tell apart all that Python does, such as a float from a NumPy float.

A value is a row of 64-bit slots, each an integer ("i"), a float ("f") or a pointer ("p").
"""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np

PYTHON_KINDS = (bool, int, float)
FLOAT_KINDS = (float, np.float32, np.float64)
BOOL_KINDS = (bool, np.bool_)
# A Number's tag is an index into this.
KINDS = (
    *PYTHON_KINDS,
    *(np.dtype(code).type for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]),
)


@attrs.frozen(cache_hash=True)
class Type:
    """Itself the type of no value at all, such as an item of a list that is always empty."""

    @property
    def slots(self) -> str:
        return ""


@attrs.frozen(cache_hash=True)
class Number(Type):
    """Of one of several kinds. The float slot is valid for all of them, and the integer slot for the whole ones."""

    kinds: tuple[Any, ...]
    literal: int | None = None  # the value of a bool or an int, if it is known

    @cached_property
    def slots(self) -> str:
        floats = [kind in FLOAT_KINDS for kind in self.kinds]
        return ("i" if len(self.kinds) > 1 else "") + ("i" if not all(floats) else "") + ("f" if any(floats) else "")


def _identity(value: Any) -> Hashable:
    return (type(value), value) if isinstance(value, str | np.dtype) else id(value)


@attrs.frozen(cache_hash=True)
class Constant(Type):
    """A value that is known while compiling: None, a text, a function, a class or a module."""

    value: Any = attrs.field(eq=_identity)


@attrs.frozen(cache_hash=True)
class Foreign(Type):
    """A value that can be passed around, but not used. Without a `why`, the cause has been reported already."""

    why: str = ""


@attrs.frozen(cache_hash=True)
class Maybe(Type):
    """A value or None, or with `unbound`, a variable that may not have been assigned. The first slot says which."""

    inner: Type
    unbound: bool = False

    @cached_property
    def slots(self) -> str:
        return "i" + self.inner.slots


@attrs.frozen(cache_hash=True)
class Struct(Type):
    """Values side by side that never change: a tuple, an attrs object, a range, an iterator."""

    cls: Any
    items: tuple[Type, ...]
    names: tuple[str, ...] = ()

    @cached_property
    def slots(self) -> str:
        return "".join(item.slots for item in self.items)


@attrs.frozen(cache_hash=True)
class Cell(Type):
    """An integer on the stack, which an iterator or an `Rng` changes."""

    slots = "p"


@attrs.frozen(cache_hash=True)
class Array(Type):
    """A NumPy array: its data, its shape, and unless it is contiguous its strides, which count elements."""

    kind: Any
    rank: int
    contiguous: bool = True
    writeable: bool = True

    @property
    def slots(self) -> str:
        return "p" + "i" * self.rank * (1 if self.contiguous else 2)


@attrs.frozen(cache_hash=True)
class Sequence(Type):
    """A constant list, long tuple, set or text: its items' slots and their count. A text's items are code points."""

    cls: Any
    item: Type

    slots = "pi"


@attrs.frozen(cache_hash=True)
class List(Type):
    """A list that compiled code made. `sites` are where, so that it can be made with room for more kinds of item."""

    item: Type
    sites: frozenset[Any]

    slots = "p"


@attrs.frozen(cache_hash=True)
class Mutable(Type):
    """A dataclass, or a dict with fixed text keys, whose fields can be changed."""

    item: Struct
    sites: frozenset[Any]

    slots = "p"


NOTHING = Type()
NONE = Constant(None)
UNBOUND = Maybe(NOTHING, unbound=True)
BOOL, INT, FLOAT = (Number((kind,)) for kind in PYTHON_KINDS)
TEXT = Sequence(str, INT)


def number(*kinds: Any) -> Number:
    return Number(tuple(kind for kind in KINDS if kind in kinds))


def is_tuple(kind: Type) -> bool:
    return isinstance(kind, Struct) and isinstance(kind.cls, type) and issubclass(kind.cls, tuple)


def is_text(kind: Type) -> bool:
    return kind == TEXT or (isinstance(kind, Constant) and isinstance(kind.value, str))


def members(kind: Type) -> Iterator[Type]:
    """A type, and all that it holds."""
    yield kind
    if isinstance(kind, Struct):
        for item in kind.items:
            yield from members(item)
    elif isinstance(kind, Maybe):
        yield from members(kind.inner)
    elif isinstance(kind, Sequence | List | Mutable):
        yield from members(kind.item)


def describe(kind: Type) -> str:
    """In a plugin author's terms."""
    match kind:
        case Number():
            return "a number"
        case Array():
            return f"a {kind.rank}-dimensional array of {np.dtype(kind.kind)}"
        case Constant(None):
            return "None"
        case Constant(str()) | Sequence(cls=_) if is_text(kind):
            return "text"
        case Constant(value):
            return str(getattr(value, "__name__", value))
        case Maybe(inner):
            return f"{describe(inner)} or None"
        case Struct(cls) if cls is tuple:
            return f"a tuple of {len(kind.items)}"
        case Struct(cls) | Sequence(cls) | Mutable(Struct(cls)):
            return f"a {cls.__name__}"
        case List():
            return "a list"
    return "this value"


def unify(first: Type, second: Type) -> Type:
    """A type that holds the values of both exactly, or else a `Foreign`."""
    if first == second or second == NOTHING or isinstance(first, Foreign):
        return second if first == NOTHING else first
    if first == NOTHING or isinstance(second, Foreign):
        return second
    for unbound in True, False:
        inner = [_inside(kind, unbound) for kind in (first, second)]
        if inner != [first, second]:
            unified = unify(*inner)
            return unified if isinstance(unified, Foreign) else Maybe(unified, unbound)
    return _unify_alike(first, second) or Foreign(
        f"a value is {describe(first)} in one place and {describe(second)} in another. Make them alike"
    )


def _inside(kind: Type, unbound: bool) -> Type:
    if isinstance(kind, Maybe) and kind.unbound == unbound:
        return kind.inner
    return NOTHING if kind == NONE and not unbound else kind


def _unify_alike(first: Type, second: Type) -> Type | None:
    match first, second:
        case Number(), Number():
            return number(*first.kinds, *second.kinds)
        case Array(), Array() if (first.kind, first.rank) == (second.kind, second.rank):
            contiguous = first.contiguous and second.contiguous
            return Array(first.kind, first.rank, contiguous, first.writeable and second.writeable)
        case Struct(), Struct() if (first.cls, first.names, len(first.items)) == (
            second.cls,
            second.names,
            len(second.items),
        ):
            return Struct(first.cls, tuple(map(unify, first.items, second.items)), first.names)
        case List(), List():
            return List(unify(first.item, second.item), first.sites | second.sites)
        case Mutable(), Mutable() if isinstance(item := unify(first.item, second.item), Struct):
            return Mutable(item, first.sites | second.sites)
    return TEXT if is_text(first) and is_text(second) else None


def general(kind: Type) -> Type:
    """Without literal ints, so that `f(1)` and `f(2)` share their code."""
    if isinstance(kind, Number) and kind.kinds == (int,):
        return INT
    return Struct(kind.cls, tuple(map(general, kind.items)), kind.names) if is_tuple(kind) else kind  # type: ignore[attr-defined]


_TWINS = {bool: np.bool_, int: np.int64, float: np.float64}
_TWINS |= {theirs: ours for ours, theirs in _TWINS.items()}


def roomy(kind: Type) -> Type:
    """As a list or a record holds it: with room for what is usually put in the same place later."""
    if isinstance(kind, Number):
        return number(*kind.kinds, *map(_TWINS.get, kind.kinds))
    if isinstance(kind, Struct) and (is_tuple(kind) or kind.names):
        return Struct(kind.cls, tuple(map(roomy, kind.items)), kind.names)
    return TEXT if is_text(kind) else kind


def example(kind: Type, size: int = 2) -> Any:
    """A Python value of a type, on which to try what an operation gives. Raises `LookupError` if there is none."""
    match kind:
        case Number():
            return kind.kinds[-1](size if kind.literal is None else kind.literal)
        case Constant(value):
            return value
        case Array():
            shape = (size,) * kind.rank
            return (np.arange(size**kind.rank).reshape(shape) ** 2 % 5 + (kind.kind in FLOAT_KINDS)).astype(kind.kind)
        case Struct(cls) if is_tuple(kind):
            return getattr(cls, "_make", tuple)(example(item, size) for item in kind.items)
        case Struct(cls) if cls is slice or cls is range:
            return cls(size)
        case Sequence(cls):
            return "ab" if cls is str else cls([example(kind.item, size)] * size)
        case List():
            return [] if kind.item == NOTHING else [example(kind.item, size)] * size
    raise LookupError(kind)
