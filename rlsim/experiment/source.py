"""A hash of a plugin's code, by which a recording can tell that the plugin has changed."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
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
def source_hash(cls: type) -> str:
    module = _home(cls)
    if module and (file := _file(module)):
        pieces = list(_pieces(module, file.parent, set()))
    else:  # a notebook has no file, so the methods' bytecode stands for it
        codes = [function.__code__ for function in vars(cls).values() if inspect.isfunction(function)]
        own = [code for code in codes if not code.co_name.startswith("__")]
        pieces = [repr((code.co_code, [c for c in code.co_consts if not inspect.iscode(c)])) for code in own]
    return hashlib.sha256("\0".join(pieces).encode()).hexdigest()[:16]
