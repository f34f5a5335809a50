"""The types of the data that compiled methods use, and that data as a row of 64-bit words.

Numbers and arrays are passed at run time, so changing one does not recompile. Text is part of the layout.
"""

import inspect
import struct
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim.engine.compiler.reach import in_order, members, names_in, names_reached

_LONGEST_TUPLE = 32  # longer ones of numbers are passed as arrays
_LONGEST_SEARCH = 256  # dicts and sets are searched in order
_DEEPEST = 8


@attrs.frozen
class Layout:
    """How one value is passed. `detail` is an array's dtype and rank, a text, a None's number type, or a class."""

    kind: Literal["bool", "int", "float", "none", "text", "array", "tuple", "part"]
    detail: Any = None
    members: tuple[tuple[str, "Layout"], ...] = ()
    methods: tuple[tuple[str, FunctionType, bool], ...] = ()  # name, function, and whether it takes `self`

    def describe(self, code: list[Any]) -> str:
        """The types, as text. The functions and tuple classes that it refers to are added to `code`."""
        code += [function for _, function, _ in self.methods] + [self.detail] * (self.kind == "tuple")
        detail = self.detail.__name__ if isinstance(self.detail, type) else self.detail
        members = ",".join(f"{name}={member.describe(code)}" for name, member in self.members)
        return f"{self.kind}{detail!r}({members}){[(name, bound) for name, _, bound in self.methods]}"


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)


class Listed(np.ndarray[Any, Any]):
    """A list of numbers."""


class Lookup(NamedTuple):
    """A dict's keys and values."""

    names: Any
    entries: Any


def read_only(value: Any) -> Any:
    """The value with views that cannot be written in place of its arrays."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(read_only, value))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def as_constant(value: Any) -> Any:
    """A collection in the form that Numba takes: numbers of one type, and lists of them as read-only arrays."""
    if type(value) is dict and 0 < len(value) <= _LONGEST_SEARCH:
        return Lookup(as_constant(tuple(value)), as_constant(tuple(value.values())))
    if isinstance(value, set | frozenset) and len(value) <= _LONGEST_SEARCH:
        value = in_order(value)
    if not isinstance(value, list | tuple) or hasattr(value, "_fields"):
        return value
    if not all(map(_is_number, value)):
        return tuple(map(as_constant, value))
    numbers = read_only(np.array(value).view(Listed))
    return numbers if isinstance(value, list) or len(value) > _LONGEST_TUPLE else tuple(numbers.tolist())


def inherited(code: CodeType, name: str) -> str:
    """The name under which a layout holds what `super().name` means in a method."""
    return f"super().{name} in {code.co_qualname}:{code.co_firstlineno}"


def _supers(cls: type, function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    if "__class__" not in code.co_freevars or not function.__closure__:
        return {}
    owner = function.__closure__[code.co_freevars.index("__class__")].cell_contents
    later = cls.__mro__[cls.__mro__.index(owner) + 1 :] if owner in cls.__mro__ else ()
    found = {name: vars(base)[name] for base in reversed(later) for name in names_in(code) if name in vars(base)}
    return {inherited(code, name): method for name, method in found.items()}


def _methods(
    cls: type, names: frozenset[str], unread: Collection[str]
) -> tuple[list[tuple[str, FunctionType, bool]], frozenset[str]]:
    """The methods that the names lead to, and all the names that those methods and their helpers mention."""
    methods, supers, own = [], dict[str, Any](), set(dir(cls))
    waiting = own & names
    while waiting:
        name = waiting.pop()
        found = inspect.getattr_static(cls, name, None) if name in own else supers.get(name)
        function = found.__func__ if isinstance(found, staticmethod) else found
        if inspect.isfunction(function):
            methods.append((name, function, function is found))
        if inspect.isfunction(function) and name not in unread:
            supers |= _supers(cls, function)
            mentioned = names_reached(function).union(supers)
            waiting |= (mentioned - names) & own.union(supers)
            names |= mentioned
    return sorted(methods, key=lambda method: method[0]), names


def survey(value: Any, names: frozenset[str], depth: int = 0) -> Layout | None:
    """The layout of the attributes that code mentioning `names` can use; None if the value cannot be passed."""
    value = as_constant(value)
    if isinstance(value, bool | np.bool_):
        return Layout("bool")
    if _is_number(value):
        return (
            Layout("float") if isinstance(value, float | np.floating) else Layout("int") if abs(value) < 2**63 else None
        )
    if isinstance(value, str):
        return Layout("text", str(value))
    if isinstance(value, np.ndarray):
        passable = value.dtype.kind in "biuf" and value.dtype != np.float16
        return Layout("array", (value.dtype.name, value.ndim, value.flags.writeable)) if passable else None
    if depth > _DEEPEST:
        return None
    if isinstance(value, tuple) and len(value) <= _LONGEST_TUPLE:
        items = [(str(index), survey(item, names, depth + 1)) for index, item in enumerate(value)]
        known = tuple((index, item) for index, item in items if item)
        return Layout("tuple", type(value), known) if len(known) == len(items) else None
    return survey_part(value, names, depth) if attrs.has(type(value)) else None


def survey_part(part: Any, names: frozenset[str], depth: int = 0, unread: Collection[str] = ()) -> Layout:
    """`survey` for an attrs object. What its `unread` methods use is left out."""
    methods, names = _methods(type(part), names, unread)
    fields, found = attrs.fields_dict(type(part)), []
    attributes = (names & set(dir(part))) - {name for name, _, _ in methods}
    for name, value in members(part, attributes).items():
        if value is None:  # typed as optional, so that both `is None` and arithmetic compile
            whole = name in fields and "int" in str(fields[name].type)
            found.append((name, Layout("none", "int64" if whole else "float64")))
            continue
        # A property makes a new array each time, whereas compiled code would change one and the same.
        fresh = isinstance(inspect.getattr_static(type(part), name, None), property)
        if member := survey(read_only(value) if fresh else value, names, depth + 1):
            found.append((name, member))
    return Layout("part", type(part), tuple(found), tuple(methods))


def pack(layout: Layout, value: Any, alive: list[Any], depth: int = 0) -> Iterator[int]:
    """The words of a value. `alive` collects the arrays that they point to.

    The outermost object's arrays are shared with Python. Its parts get their own copy of each writeable array,
    so that threads do not share scratch space and no two arrays overlap.
    """
    value = as_constant(value)
    if layout.kind in ("bool", "int"):
        yield int(value)
    elif layout.kind == "float":
        yield struct.unpack("q", struct.pack("d", value))[0]
    elif layout.kind == "array":
        private = depth > 1 and value.flags.writeable
        alive.append(array := _apart(value) if private else np.asarray(value, order="C"))
        yield from (array.ctypes.data, *array.shape)
    for name, member in layout.members:
        if layout.kind == "part":
            yield from pack(member, getattr(value, name), alive, depth + 1)
        else:
            yield from pack(member, value[int(name)], alive, depth)


def contents(layout: Layout, value: Any) -> Iterator[Any]:
    """The numbers and arrays that `pack` would pass."""
    value = as_constant(value)
    if layout.kind in ("bool", "int", "float", "array"):
        yield value
    for name, member in layout.members:
        yield from contents(member, getattr(value, name) if layout.kind == "part" else value[int(name)])


def aligned(shape: tuple[int, ...], dtype: Any) -> Any:
    """Zeros on cache lines of their own: vector loads are fastest there, and no other thread's writes disturb them."""
    size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
    room = np.zeros(size + 256, np.uint8)
    return np.ndarray(shape, dtype, room, 128 - room.ctypes.data % 64)


def _apart(array: Any) -> Any:
    copy = aligned(array.shape, array.dtype)
    copy[...] = array
    return copy
