"""A hash of a plugin's code, by which a recording can tell that the plugin has changed."""

import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any


def _home(value: Any) -> ModuleType | None:
    return value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", None) or "")


def _file(module: ModuleType | None) -> Path | None:
    name = getattr(module, "__file__", None)
    return Path(name) if name and Path(name).is_file() else None


def _pieces(module: ModuleType, folder: Path, seen: set[ModuleType]) -> Iterator[str]:
    """The module's text and plain constants, then those of the modules that it uses from the same folder."""
    seen.add(module)
    yield Path(module.__file__ or "").read_text(encoding="utf-8", errors="replace")
    for name, value in list(vars(module).items()):
        if name.isupper() and isinstance(value, int | float | str):  # may have been imported by name
            yield repr(value)
        elif inspect.ismodule(value) or inspect.isfunction(value) or inspect.isclass(value):
            home = _home(value)
            file = _file(home)
            installed = file is not None and "site-packages" in file.parts and "site-packages" not in folder.parts
            if home and file and home not in seen and file.is_relative_to(folder) and not installed:
                yield from _pieces(home, folder, seen)


@functools.cache
def globals_in(code: CodeType) -> frozenset[str]:
    """The global names that code reads. A notebook's `x` is not among them because the code reads `state.x`."""
    words = zip(code.co_code[::2], code.co_code[1::2], strict=True)  # `dis` would slow every start
    read = (code.co_names[argument >> 1] for operation, argument in words if operation == dis.opmap["LOAD_GLOBAL"])
    nested = (globals_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(read if len(code.co_names) <= 128 else code.co_names).union(*nested)  # more need extended words


def _compiled_pieces(value: Any, home: str, seen: set[Any]) -> Iterator[Any]:
    """What stands for the source of a notebook's class: its bytecode, and the helpers and constants that it uses."""
    if isinstance(value, CodeType):
        yield value.co_code, value.co_names
        members: Iterable[Any] = value.co_consts
    elif isinstance(value, FunctionType | type) and value.__module__ == home and value not in seen:
        seen.add(value)
        if isinstance(value, type):
            members = [*value.__bases__, *(one for name, one in vars(value).items() if not name.startswith("__"))]
        else:
            members = [
                value.__code__,
                value.__defaults__,
                *map(value.__globals__.get, sorted(globals_in(value.__code__))),
            ]
    elif isinstance(value, property | staticmethod):
        members = [value.fget if isinstance(value, property) else value.__func__]
    elif isinstance(value, list | tuple | dict):
        members = value.items() if isinstance(value, dict) else value
    else:
        yield value if isinstance(value, int | float | str) else None
        return
    for member in members:
        yield from _compiled_pieces(member, home, seen)


@functools.cache
def _file_pieces(cls: type, module: ModuleType, folder: Path) -> str:
    """Read once for each class: a later edit does not change the class that is loaded."""
    return "\0".join(_pieces(module, folder, set()))


def source_hash(cls: type) -> str:
    module = _home(cls)
    if module and (file := _file(module)):
        text = _file_pieces(cls, module, file.parent)
    else:
        text = repr(list(_compiled_pieces(cls, cls.__module__, set())))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
