"""Compiled programs on disk: one checksummed file a key, replaced atomically.

So a damaged file, a folder that cannot be written and two processes compiling at once only cost a compilation.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys


class CalledBack(Exception):
    """Unwinds compiled code after a stage that runs in Python has raised."""


@functools.cache
def versions() -> tuple[Any, ...]:
    """What a program's meaning depends on, besides its own code and layout."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return sys.version, numba.__version__, np.__version__, hashlib.sha256(b"".join(sources)).digest()


@functools.cache
def machine() -> tuple[Any, ...]:
    """What its machine code depends on besides."""
    options = sorted((name, value) for name, value in os.environ.items() if name.startswith("NUMBA_"))
    return cpu_target.target_context.codegen().magic_tuple(), options


def _path(key: str) -> Path:
    return Path(os.environ.get("RLSIM_CACHE_DIR") or platformdirs.user_cache_dir("rlsim")) / f"{key}.program"


@global_compiler_lock
def load(key: str) -> tuple[Any, dict[str, str]] | None:
    try:
        data = _path(key).read_bytes()
    except OSError:
        return None
    if hashlib.sha256(data[32:]).digest() != data[:32]:
        return None
    # Numba's own cache would first import all of its compiler, and SciPy. Machine code only needs the runtime.
    rtsys.initialize(cpu_target.target_context)
    reduced, failures = pickle.loads(data[32:])
    return CompileResult._rebuild(cpu_target.target_context, *reduced), failures


def save(key: str, result: Any, failures: dict[str, str]) -> None:
    if result.library.has_dynamic_globals:  # addresses that only hold in this process
        return
    data, path = serialize.dumps((result._reduce(), failures)), _path(key)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(data).digest() + data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
