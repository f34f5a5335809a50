"""Python's values as compiled code sees them: their types, and their slots as words.

Numbers and the contents of arrays are passed at run time, so changing one does not recompile. Text is part of the type.
"""

import ctypes
import functools
import inspect
import itertools
import struct
from collections.abc import Callable, Collection, Iterator
from typing import Any

import attrs
import numpy as np

from rlsim.compiler import dependencies
from rlsim.compiler.types import (
    BOOL,
    FLOAT_KINDS,
    INT,
    KINDS,
    NOTHING,
    TEXT,
    Array,
    Constant,
    Foreign,
    Maybe,
    Number,
    Sequence,
    Struct,
    Type,
    members,
    number,
    unify,
)
from rlsim.contract.rows import fields, is_mutable

_LONGEST_TUPLE = 32  # a longer one is passed as a list is
_LONGEST_SEARCH = 4096  # dicts and sets are searched in order
_DEEPEST = 8
_LONGEST_KNOWN = 1024  # a longer loop gains nothing from knowing its length
LARGE_BYTES = 256 << 10


def _foreign(value: Any) -> Foreign:
    return Foreign(f"compiled code cannot use a {type(value).__name__}")


def _kind_of(value: Any) -> Any:
    """An IntEnum's member counts as an int. Other subclasses may have their own arithmetic."""
    kind = np.dtype(value.dtype.str).type if isinstance(value, np.generic) else type(value)
    return int if isinstance(value, int) and hasattr(value, "_value_") else kind


def _item_type(values: Collection[Any], depth: int) -> Type:
    """One type for all of a collection's items."""
    kinds = set(map(type, values))
    if kinds and kinds <= set(KINDS) - {np.uint64} and (int not in kinds or max(map(abs, values)) < 2**63):
        return number(*kinds)
    if kinds and kinds <= {list}:
        return Sequence(list, _item_type(list(itertools.chain(*values)), depth + 1))
    return functools.reduce(unify, (type_of(value, depth + 1) for value in values), NOTHING)


def _sequence(cls: Any, values: Collection[Any], depth: int) -> Type:
    item = _item_type(values, depth)
    return next((one for one in members(item) if isinstance(one, Foreign)), Sequence(cls, item))


def type_of(value: Any, depth: int = 0) -> Type:
    """Of a constant, whose arrays cannot be written."""
    if depth > _DEEPEST:
        return _foreign(value)
    if (kind := _kind_of(value)) in KINDS:
        fits = kind not in (int, np.uint64) or -(2**63) <= int(value) < 2**63
        return Number((kind,)) if fits else Foreign("an integer constant needs more than 64 bits")
    if isinstance(value, str):
        return Constant(str.__str__(value))
    if type(value) is np.ndarray:
        kind = np.dtype(value.dtype.str).type
        usable = kind in KINDS and value.dtype.isnative and value.ndim > 0 and value.flags.aligned
        return Array(kind, value.ndim, value.flags.c_contiguous, writeable=False) if usable else _foreign(value)
    if isinstance(value, tuple) and dependencies.has_own_operators(type(value)):
        return Foreign(f"{type(value).__name__} defines its own operators. Use a function")
    if isinstance(value, tuple) and (len(value) <= _LONGEST_TUPLE or type(value) is not tuple):
        return Struct(type(value), tuple(type_of(item, depth + 1) for item in value))
    if type(value) in (list, tuple):
        return _sequence(type(value), value, depth)
    if type(value) in (set, frozenset, dict) and len(value) > _LONGEST_SEARCH:
        return Foreign(
            f"a {type(value).__name__} of over {_LONGEST_SEARCH:,} entries is too long to search. Use an array"
        )
    if type(value) in (set, frozenset):
        return _sequence(frozenset, value, depth)
    if type(value) in (dict, range):
        return Struct(type(value), tuple(type_of(part, depth + 1) for part in fields_of(value)))
    known = value is None or value is ... or isinstance(value, np.dtype) or inspect.ismodule(value) or callable(value)
    return Constant(value) if known else _foreign(value)


def fields_of(value: Any, names: tuple[str, ...] = ()) -> Any:
    """The values that a `Struct` holds."""
    if names:
        return [value[name] if isinstance(value, dict) else getattr(value, name) for name in names]
    if isinstance(value, dict):
        return tuple(value), tuple(value.values())
    if isinstance(value, range):
        return value.start, value.step, len(value)
    return value if isinstance(value, tuple) else ()


@attrs.define
class LayoutInference:
    """Finds the type of an attrs object, with only the attributes that its methods can reach."""

    share_large: bool  # pass large arrays that hold data as constants, so that threads need no copies
    code: list[Any] = attrs.field(factory=list)  # the methods that were reached
    shared: bool = False  # there was such an array

    def part(self, part: Any, names: frozenset[str], depth: int = 0, unread: Collection[str] = ()) -> Struct:
        """What the `unread` methods use is left out."""
        methods, names = dependencies.methods_reached(type(part), names, unread)
        self.code += sorted(methods.items(), key=lambda method: method[0])
        found = {}
        for name, value in dependencies.members(part, (names & set(dir(part))) - methods.keys()).items():
            # A property makes a new array each time, whereas compiled code would change one and the same.
            fresh = isinstance(inspect.getattr_static(type(part), name, None), property)
            found[name] = type_of(value) if fresh and not attrs.has(type(value)) else self._of(value, names, depth + 1)
        return Struct(type(part), tuple(found.values()), tuple(found))

    def _of(self, value: Any, names: frozenset[str], depth: int) -> Type:
        if attrs.has(type(value)) and depth <= _DEEPEST:
            return self.part(value, names, depth)
        if depth == 1 and is_mutable(value):  # a batched value of the outermost object
            own = fields(value)
            return Struct(type(value), tuple(self._of(one, names, depth) for one in own.values()), tuple(own))
        kind = type_of(value, depth)
        if isinstance(kind, Struct) and isinstance(value, tuple):
            return Struct(kind.cls, tuple(self._of(item, names, depth) for item in value))
        if isinstance(kind, Array) and value.flags.writeable:
            if depth > 1 and self.share_large and value.nbytes > LARGE_BYTES and value.any():
                self.shared = True
                return kind
            return attrs.evolve(kind, writeable=True)
        return Foreign("compiled code cannot call a bound method") if inspect.ismethod(value) else kind


def signature(kind: Type, code: list[Any]) -> str:
    """A type as text. The classes and functions that it refers to are added to `code`."""
    match kind:
        case Struct(cls, items, names):
            code += [] if attrs.has(cls) else [cls]
            return f"{cls.__name__}{names}({','.join(signature(item, code) for item in items)})"
        case Sequence(cls, item):
            return f"{cls.__name__}[{signature(item, code)}]"
        case Maybe(inner):
            return f"{signature(inner, code)}?"
        case Constant(value):
            code.append(value)
            return "constant"
    return repr(kind)


def known_slots(kind: Type, value: Any, parts: int = 0) -> Iterator[int | None]:
    """For each slot of an attrs object, the value that is compiled in, or None. `parts` counts the enclosing ones.

    Known lengths let LLVM drop most checks of indices, and known bools the branches that are not taken.
    The outermost object's own arrays may have any number of rows.
    """
    match kind:
        case Array():
            lengths = [length if length <= _LONGEST_KNOWN else None for length in value.shape]
            if parts == 1:
                lengths[0] = None
            yield from [None, *lengths]
            yield from [] if kind.contiguous else [None] * kind.rank
        case Struct(cls, items, names) if items:
            static = {one.name for one in getattr(cls, "__attrs_attrs__", ()) if one.metadata.get("static")}
            for index, (item, field) in enumerate(zip(items, fields_of(value, names), strict=True)):
                if names and names[index] in static:
                    yield int(field)
                else:
                    yield from known_slots(item, field, parts + attrs.has(cls))
        case Number() if kind == BOOL and parts > 1:
            yield int(value)
        case _:
            yield from [None] * len(kind.slots)


def _float_word(value: float) -> int:
    word: int = struct.unpack("q", struct.pack("d", value))[0]
    return word


def pack(kind: Type, value: Any, address: Callable[[Any, bool], int]) -> Iterator[int]:
    """The slots of a value. `address(array, writeable)` says where an array's data lies, and keeps it there."""
    match kind:
        case Number(kinds):
            own = _kind_of(value)
            yield from ([KINDS.index(own)] if len(kinds) > 1 else [])
            if not all(one in FLOAT_KINDS for one in kinds):
                yield 0 if own in FLOAT_KINDS else int(value)
            if kind.slots.endswith("f"):
                yield _float_word(value)
        case Array():
            yield from (address(value, kind.writeable), *value.shape)
            yield from () if kind.contiguous else (stride // value.itemsize for stride in value.strides)
        case Struct(_, items, names):
            for item, field in zip(items, fields_of(value, names) if items else (), strict=True):
                yield from pack(item, field, address)
        case Maybe(inner):
            yield from [0] * len(kind.slots) if value is None else [1, *pack(inner, value, address)]
        case Sequence(cls, item):
            values = (
                list(map(ord, value)) if cls is str else dependencies.in_order(value) if cls is frozenset else value
            )
            if item in (INT, Number((float,))):
                words = np.array(values, np.int64 if item == INT else np.float64)
            else:
                words = np.array([word for one in values for word in pack(item, one, address)], np.int64)
            yield from (address(words, False), len(values))


def words_at(address: int, count: int) -> Any:
    return (ctypes.c_int64 * count).from_address(address)


class _View:
    def __init__(self, **interface: Any) -> None:
        self.__array_interface__ = interface


def unpack(kind: Type, words: Iterator[int]) -> Any:
    """The inverse of `pack`, for data. Arrays are views."""
    match kind:
        case Number(kinds):
            slots = [next(words) for _ in kind.slots]
            own: Any = KINDS[slots[0]] if len(kinds) > 1 else kinds[0]
            if own in FLOAT_KINDS:
                return own(struct.unpack("d", struct.pack("q", slots[-1]))[0])
            integer_slot = slots[len(kinds) > 1]
            return own(integer_slot)
        case Array():
            dtype = np.dtype(kind.kind)
            address = next(words)
            shape = tuple(itertools.islice(words, kind.rank))
            strides = None if kind.contiguous else tuple(next(words) * dtype.itemsize for _ in shape)
            data = address, not kind.writeable
            return np.asarray(_View(shape=shape, strides=strides, typestr=dtype.str, data=data, version=3))
        case Struct(cls, items) if cls is range:
            start, step, count = itertools.islice(words, 3)
            return range(start, start + step * count, step)
        case Struct(cls, items) if cls is slice:
            return slice(*[unpack(item, words) for item in items])
        case Struct(cls, items):
            return getattr(cls, "_make", tuple)([unpack(item, words) for item in items])
        case Maybe(inner):
            present, *slots = itertools.islice(words, len(kind.slots))
            return unpack(inner, iter(slots)) if present else None
        case Sequence(cls, item):
            address, count = next(words), next(words)
            stored = iter(words_at(address, count * len(item.slots))[:])
            values = [unpack(item, stored) for _ in range(count)]
            return "".join(map(chr, values)) if kind == TEXT else cls(values)
    assert isinstance(kind, Constant)
    return kind.value


def aligned(shape: tuple[int, ...], dtype: Any) -> Any:
    """Zeros on cache lines of their own: vector loads are fastest there, and no other thread's writes disturb them."""
    size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
    room = np.zeros(size + 256, np.uint8)
    return np.ndarray(shape, dtype, room, 128 - room.ctypes.data % 64)


class Addresses:
    """For `pack`. With `private`, an array that may be written is copied, and arrays that overlap still do."""

    def __init__(self, private: bool = False) -> None:
        self._private = private
        self.kept: list[Any] = []
        self._copies: dict[int, Any] = {}

    def __call__(self, array: Any, writeable: bool) -> int:
        self.kept.append(array)
        if not (writeable and self._private):
            return int(array.ctypes.data)
        base = array.base if isinstance(array.base, np.ndarray) else array
        low, high = np.lib.array_utils.byte_bounds(base)
        if id(base) not in self._copies:
            self._copies[id(base)] = copy = aligned((high - low,), np.uint8)
            if base.tobytes().strip(b"\0"):  # untouched zeros take no memory
                ctypes.memmove(copy.ctypes.data, low, high - low)
        return int(self._copies[id(base)].ctypes.data + array.ctypes.data - low)
