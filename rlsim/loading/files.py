"""Runs a file of plugins as a module. Its helpers lie beside it, as a script's do."""

import contextlib
import hashlib
import importlib
import os
import sys
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from rlsim.loading.plugin_errors import importing

# Each file's module, with the text of the file and of each helper that it imported.
_imported: dict[Path, tuple[ModuleType, dict[Path, bytes]]] = {}
_folders: list[str] = []


def _is_current(texts: dict[Path, bytes]) -> bool:
    return all(path.is_file() and path.read_bytes() == text for path, text in texts.items())


def _beside(folder: Path) -> dict[str, Path]:
    """The imported modules that were found through a folder's being on the path."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        stem = folder.joinpath(*name.split("."))
        if file in (f"{stem}.py", str(stem / "__init__.py")):
            found[name] = Path(file)
    return found


def _forget_helpers(folder: Path) -> None:
    """Forget those that have been edited, and those of other folders, whose names this file's helpers may share."""
    for path, (_, texts) in _imported.items():
        if (edited := not _is_current(texts)) or path.parent != folder:
            for name, file in _beside(path.parent).items():
                if file in texts and (edited or any(folder.glob(f"{name.partition('.')[0]}*"))):
                    del sys.modules[name]
        if edited:  # Python trusts bytecode after an edit that keeps the size, within the same second
            for file in texts:
                with contextlib.suppress(OSError):
                    Path(cache_from_source(str(file))).unlink()


def import_file(path: Path) -> ModuleType:
    """The module is run again when it or one of its helpers has changed."""
    if path in _imported and _is_current(_imported[path][1]):
        return _imported[path][0]
    text = path.read_bytes()
    folder = str(path.parent)
    _forget_helpers(path.parent)
    if folder not in sys.path or folder in _folders:  # last, so that it hides no installed package
        _folders[:] = [folder, *(other for other in _folders if other != folder)]
        sys.path[:] = [*(entry for entry in sys.path if entry not in _folders), *_folders]
    importlib.invalidate_caches()
    module = ModuleType(f"rlsim_file_{path.stem}_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    known = {file for _, texts in _imported.values() for file in texts if _is_current(texts)}
    others = {name for name, file in _beside(path.parent).items() if file not in known}  # the user's own imports
    with importing("plugin file", path.name):
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    helpers = [file for name, file in _beside(path.parent).items() if name not in others]
    _imported[path] = module, {path: text} | {file: file.read_bytes() for file in helpers}
    return module
