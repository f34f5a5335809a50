"""Which functions and constants a function reaches, and a digest that changes whenever one of them does."""

import contextlib
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from rlsim.experiment.source import globals_in

_KNOWN_TO_NUMBA = sys.stdlib_module_names | {"numpy", "numba"}


def is_followed(value: Any) -> bool:
    """Whether this is a function, module or class whose insides we compile, rather than leave to Numba."""
    if isinstance(value, type) and issubclass(value, tuple | BaseException | Enum):
        return False
    if not isinstance(value, FunctionType | ModuleType | type):
        return False
    return _home(value) not in _KNOWN_TO_NUMBA


def _home(value: Any) -> str:
    return (value.__name__ if isinstance(value, ModuleType) else value.__module__ or "").partition(".")[0]


def is_record(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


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
        found[name] = cell.cell_contents if name != "__class__" else None  # the layout resolves `super()`
    return {name: undecorated(value) for name, value in found.items()}


def names_reached(function: FunctionType) -> frozenset[str]:
    """The names that a function mentions, and those of the helpers that it may hand its arguments to."""
    return (_names_reached_once if is_ours(function) else _names_reached)(function)


def _names_reached(function: FunctionType) -> frozenset[str]:
    names: set[str] = set()
    seen, waiting = set(), [(function, frozenset[str]())]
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

    def hex(self) -> str:
        return self._hash.hexdigest()[:32]

    def add(self, value: Any, names: frozenset[str] = frozenset()) -> None:
        """`names` are the attributes that may be used, should the value be a module or class."""
        if is_followed(value):
            self._follow(value, names)
        elif is_record(value):
            self.add((value.__name__, value._fields, value._field_defaults, [sorted(vars(c)) for c in value.__mro__]))
        elif isinstance(value, dict):
            self._note(type(value).__name__)
            self.add(list(value.items()), names)
        elif isinstance(value, set | frozenset):
            self._note(in_order(value))
        elif isinstance(value, tuple | list):
            self._note(type(value).__name__, getattr(value, "_fields", ()), len(value))
            for member in value:
                self.add(member, names)
        elif isinstance(value, np.ndarray):
            self._note(value.dtype, value.shape)
            self._hash.update(b"" if value.dtype.hasobject else value.tobytes())
        elif isinstance(value, type) and issubclass(value, Enum):
            self._note(*value)
        elif isinstance(value, int | float | complex | str | bytes | range | Enum | np.generic | np.dtype | None):
            self._note(value)
        else:  # a function or module that Numba knows, or something that it will refuse
            self._note(getattr(value, "__module__", ""), getattr(value, "__name__", type(value).__name__))

    def _note(self, *values: Any) -> None:
        self._hash.update(repr(values).encode())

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
