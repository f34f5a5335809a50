"""Which functions and constants a function reaches, and a digest that changes whenever one of them does."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import operator
import sys
from collections.abc import Collection, Iterable
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from rlsim.loading.source_hash import globals_in

SUPER = "super()."  # before the name of a method that is reached that way

_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba"}
_OPERATORS = {f"__{side}{name.strip('_')}__" for name in dir(operator) for side in ("", "r")} - {"__doc__", "__name__"}
_OPERATORS |= {"__bool__", "__len__", "__iter__", "__getattr__", "__getattribute__", "__post_init__"}


def is_followed(value: Any) -> bool:
    """Whether this is a function, module or class whose insides are compiled, unlike those of Python and NumPy."""
    if not isinstance(value, FunctionType | ModuleType | type):
        return False
    return _home(value) not in _LIBRARIES


def _home(value: Any) -> str:
    return (value.__name__ if isinstance(value, ModuleType) else value.__module__ or "").partition(".")[0]


def is_named_tuple(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def has_own_operators(cls: type) -> bool:
    """Whether a named tuple's or a dataclass's author has changed what operators and its constructor do."""
    methods = (item for base in cls.__mro__ if is_followed(base) for item in vars(base).items())
    written = {
        name for name, one in methods if inspect.isfunction(one) and not one.__code__.co_filename.startswith("<")
    }
    return bool(written & (_OPERATORS | {"__new__", "__init__", "__setattr__"}))


def undecorated(value: Any) -> Any:
    """The Python function behind one that its author has already given to Numba."""
    return value.py_func if type(value).__name__ == "CPUDispatcher" else value


@functools.cache
def names_in(code: CodeType) -> frozenset[str]:
    """Every global and attribute name that the code mentions."""
    nested = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(code.co_names).union(*nested)


def references(function: FunctionType) -> dict[str, Any]:
    """The globals and closure variables that a function uses."""
    scope = function.__globals__
    found = {name: scope[name] for name in sorted(globals_in(function.__code__)) if name in scope}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        found[name] = cell.cell_contents if name != "__class__" else None  # `methods_reached` follows `super()`
    return {name: undecorated(value) for name, value in found.items()}


def names_reached(function: FunctionType) -> frozenset[str]:
    """The names that a function mentions, and those of the helpers that it may hand its arguments to."""
    return (_names_reached_once if is_ours(function) else _names_reached)(function)


def _names_reached(function: FunctionType) -> frozenset[str]:
    names: set[str] = set()
    seen = set()
    waiting = [(function, frozenset[str]())]
    while waiting:
        value, used = item = waiting.pop()
        if item in seen:
            continue
        seen.add(item)
        if inspect.isfunction(value):
            names |= (used := names_in(value.__code__))
        inside = references(value) if inspect.isfunction(value) else members(value, used)
        waiting += [
            (one, frozenset() if inspect.isfunction(one) else used) for one in inside.values() if _is_theirs(one)
        ]
    return frozenset(names)


_names_reached_once = functools.cache(_names_reached)


def methods_reached(
    cls: type, names: frozenset[str], unread: Collection[str] = ()
) -> tuple[dict[str, list[FunctionType]], frozenset[str]]:
    """The methods that some names lead to, and all the names that those and their helpers mention.

    A method comes with the versions that it overrides, which `super()` may reach.
    """
    methods = {}
    own = set(dir(cls))
    waiting = own & names
    while waiting:
        name = waiting.pop()
        versions = [getattr(one, "__func__", one) for base in cls.__mro__ if (one := vars(base).get(name)) is not None]
        if versions and inspect.isfunction(versions[0]):
            methods[name] = [one for one in versions if inspect.isfunction(one)] if name not in unread else []
            mentioned = frozenset[str]().union(*map(names_reached, methods[name]))
            waiting |= (mentioned - names) & own
            names |= mentioned
    return methods, names


def is_built_in(module: str) -> bool:
    """Whether it is rlsim's own, or one of the plugins that come with it."""
    return module.partition(".")[0] in ("rlsim", "rlsim_plugins")


def is_ours(value: Any) -> bool:
    return _home(value) == "rlsim"


def _is_theirs(value: Any) -> bool:
    return is_followed(value) and (inspect.isfunction(value) or not is_ours(value))


def members(owner: Any, names: Iterable[str]) -> dict[str, Any]:
    """Those of the names that are attributes of a module, class or object."""
    found = {}
    for name in sorted(names):
        with contextlib.suppress(Exception):  # a name that only coincides with a property may raise anything
            found[name] = undecorated(getattr(owner, name))
    return found


def _code_digest(code: CodeType) -> bytes:
    constants = [
        _code_digest(value) if isinstance(value, CodeType) else _in_fixed_order(value) for value in code.co_consts
    ]
    place = Path(code.co_filename).name, code.co_firstlineno, code.co_linetable  # messages name the line
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_argcount, code.co_kwonlyargcount
    parts = code.co_code, code.co_exceptiontable, names, place, constants
    return hashlib.sha256(repr(parts).encode()).digest()


def in_order(values: Iterable[Any]) -> tuple[Any, ...]:
    """A set's members as it yields them. For text, that differs in each process, so it is sorted."""
    return tuple(sorted(values) if all(isinstance(value, str) for value in values) else values)


def _in_fixed_order(constant: Any) -> Any:
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


class Digest:
    """A hash of values and of everything that compiled code would reach through them."""

    def __init__(self, within: FunctionType | None = None) -> None:
        self._hash = hashlib.sha256()
        self._seen: dict[Any, int] = {within: 0}  # `within` may call itself
        self.collections: list[Any] = []  # all that were met, in an order that the hash fixes

    def covers(self, owner: Any, name: str) -> bool:
        """Whether an attribute of a module or class went into the hash."""
        whole = isinstance(owner, type) and issubclass(owner, Enum)
        return whole or any(
            seen is owner or (type(seen) is tuple and seen[0] is owner and name in seen[1]) for seen in self._seen
        )

    def hex(self) -> str:
        return self._hash.hexdigest()[:32]

    def add(self, value: Any, names: frozenset[str] = frozenset()) -> None:
        """`names` are the attributes that may be used, should the value be a module or class."""
        if isinstance(value, dict | set | frozenset | tuple | list | np.ndarray):
            self.collections.append(value)
        if is_named_tuple(value) or (isinstance(value, type) and dataclasses.is_dataclass(value)):
            self._follow_record(value)
        elif isinstance(value, type) and issubclass(value, Enum):
            self._note(*value)
        elif is_followed(value):
            self._follow(value, names)
        elif isinstance(value, dict):
            self._note(type(value).__name__)
            self.add(list(value.items()), names)
        elif isinstance(value, set | frozenset):
            self._note(in_order(value))
        elif isinstance(value, tuple | list):
            self._note(len(value))
            self.add(type(value))
            for member in value:
                self.add(member, names)
        elif isinstance(value, np.ndarray):
            self._note(value.dtype, value.shape, value.strides)
            self._hash.update(b"" if value.dtype.hasobject else np.ascontiguousarray(value).data)
        elif isinstance(value, int | float | complex | str | bytes | range | Enum | np.generic | np.dtype | None):
            self._note(value)
        else:  # a function or module of a library, or something that will be refused
            self._note(getattr(value, "__module__", ""), getattr(value, "__name__", type(value).__name__))

    def _note(self, *values: Any) -> None:
        self._hash.update(repr(values).encode())

    def _follow_record(self, cls: Any) -> None:
        """Any of its methods may be called, wherever an instance gets to."""
        if cls in self._seen:
            self._note(self._seen[cls])
            return
        self._seen[cls] = len(self._seen)
        self._note(
            cls.__name__,
            str(inspect.signature(cls)),
            has_own_operators(cls),
            repr(vars(cls).get("__dataclass_params__")),
        )
        for base in filter(is_followed, cls.__mro__):
            own = {name: one for name, one in vars(base).items() if not name.startswith("_") or inspect.isfunction(one)}
            for name, one in own.items():
                if not name.startswith("__") and name not in ("_asdict", "_replace"):
                    self.add((name, getattr(one, "fget", None) or getattr(one, "__func__", one)))

    def _follow(self, value: Any, names: frozenset[str]) -> None:
        identity = value if inspect.isfunction(value) else (value, names)
        if identity in self._seen:
            self._note(self._seen[identity])
            return
        self._seen[identity] = len(self._seen)
        if not inspect.isfunction(value):
            self.add(members(value, names), names)
        elif is_ours(value):
            self._note(_digest_of_ours(value))
        else:
            self.add_function(value)

    def add_function(self, function: FunctionType) -> None:
        self._note(function.__qualname__, _code_digest(function.__code__))
        self.add((function.__defaults__, function.__kwdefaults__, references(function)), names_in(function.__code__))


@functools.cache
def _digest_of_ours(function: FunctionType) -> str:
    """Unlike a plugin's, rlsim's own code and constants do not change while a process runs."""
    digest = Digest(within=function)
    digest.add_function(function)
    return digest.hex()
