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
from typing import Any, NamedTuple

import llvmlite
import numpy as np
import platformdirs

from rlsim import contract
from rlsim.storage.lock import replacing


class Built(NamedTuple):
    code: bytes
    failures: dict[str, list[str]]  # why each stage that should have compiled did not
    constants: list[int]  # those of the digest's collections that are passed at run time


@functools.cache
def versions() -> tuple[Any, ...]:
    """What a program's meaning depends on, besides its own code and layout."""
    folders = Path(__file__).parent, Path(contract.__file__).parent
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))]
    return sys.version, llvmlite.__version__, np.__version__, hashlib.sha256(b"".join(sources)).digest()


def _path(key: str) -> Path:
    return Path(os.environ.get("RLSIM_CACHE_DIR") or platformdirs.user_cache_dir("rlsim")) / f"{key}.program"


def load(key: str) -> Built | None:
    try:
        data = _path(key).read_bytes()
    except OSError:
        return None
    return Built(*pickle.loads(data[32:])) if hashlib.sha256(data[32:]).digest() == data[:32] else None


def save(key: str, built: Built) -> None:
    data = pickle.dumps(tuple(built))
    path = _path(key)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path, path.with_suffix(f".{uuid.uuid4().hex}")) as file:
            file.write(hashlib.sha256(data).digest() + data)
