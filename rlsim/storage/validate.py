"""Checks an opened file before anything in it is believed. Recordings get passed around.

No link is followed, no filter is run, and no size is accepted that the file's own length could not hold.
"""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from cattrs.errors import ForbiddenExtraKeysError

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.storage import journal
from rlsim.storage.format import FORMAT, LARGEST_CHUNK, STEPS, VERSION, Counts, Dataset, datasets, table_of
from rlsim.storage.header import Header
from rlsim.storage.superblock import require_sound_heap

_BEST_RATIO = 1100  # deflate cannot shrink data further
_PLUGINS_OWN = ("episodes/learning/", "snapshots/", "evaluations/policy/", "data/")


def _attribute(file: Any, name: str) -> Any:
    """A root attribute that is a single number or text, or None."""
    if not h5py.h5a.exists(file.id, name.encode()) or (attribute := h5py.h5a.open(file.id, name.encode())).shape != ():
        return None
    attribute.read(found := np.zeros((), attribute.dtype))
    return value.decode() if isinstance(value := found.item(), bytes) else value


def read_header(file: Any, path: Path) -> Header:
    require_sound_heap(path)
    if _attribute(file, "format") != FORMAT:
        raise InputError(f"{path} is an HDF5 file, but not an rlsim recording.")
    version = int(_attribute(file, "format_version"))
    if version > VERSION:
        raise InputError(f"{path} has format version {version}, and this rlsim reads up to {VERSION}. Upgrade rlsim.")
    try:
        if version < 1:
            raise ValueError(f"format version {version}")
        return Header.from_json(_attribute(file, "experiment"), _attribute(file, "problem"))
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        RecursionError,
        OverflowError,
        ForbiddenExtraKeysError,
    ) as error:
        raise ValueError(f"its description of the experiment is invalid: {str(error)[:200]}") from None


def _paths(file: Any) -> list[str]:
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
    for name, kind in links:
        if kind != h5py.h5l.TYPE_HARD:
            raise ValueError(f"{name.decode()} is a link, which rlsim neither writes nor follows")
    paths = [name.decode() for name, _ in links]
    groups = {path.rpartition("/")[0] for path in paths}
    return [path for path in paths if path not in groups]


def _open(file: Any, path: str) -> Any:
    """Each name on the way is checked, so no link is followed."""
    names = path.encode().split(b"/")
    for depth in range(1, len(names) + 1):
        if not file.id.links.exists(inner := b"/".join(names[:depth])):
            raise ValueError(f"{path} is missing")
        if file.id.links.get_info(inner).type != h5py.h5l.TYPE_HARD:
            raise ValueError(f"{inner.decode()} is a link, which rlsim neither writes nor follows")
    return h5py.h5d.open(file.id, path.encode())


def _storage(path: str, dataset: Any, chunked: bool) -> tuple[int, ...]:
    """The chunk shape of a dataset that is stored as rlsim stores it."""
    storage = dataset.get_create_plist()
    filters = [storage.get_filter(index)[0] for index in range(storage.get_nfilters())]
    expected = (h5py.h5d.CHUNKED, [h5py.h5z.FILTER_DEFLATE]) if chunked else (h5py.h5d.CONTIGUOUS, [])
    if storage.get_external_count() or (storage.get_layout(), filters) != expected or dataset.dtype.kind not in "biuf":
        raise ValueError(f"{path} is not stored as rlsim stores it")
    chunk: tuple[int, ...] = storage.get_chunk() if chunked else ()
    if math.prod(chunk) * dataset.dtype.itemsize > LARGEST_CHUNK:
        raise ValueError(f"{path} claims chunks of {chunk}")
    return chunk


class Contents:
    """What a file holds. A dataset is checked when it is first opened. Damage raises `ValueError` with its cause."""

    def __init__(self, file: Any, path: Path, unclosed: bool) -> None:
        self.header = read_header(file, path)
        self.unclosed = unclosed
        self._size = path.stat().st_size
        self.fixed = {dataset.path: dataset for dataset in datasets(self.header)}
        self.checked: dict[str, tuple[Dataset, tuple[int, ...]]] = {}  # each with the shape of its chunks
        self._paths: list[str] | None = None
        self.counts = Counts(*self._whole(file, "committed", (3,), "i8").tolist())

    def _whole(self, file: Any, name: str, shape: tuple[int, ...], dtype: str) -> Array:
        _storage(name, found := _open(file, name), chunked=False)
        if (found.shape, found.dtype) != (shape, dtype) or shape[-1] > self._size:
            raise ValueError(f"{name} has the wrong shape or type")
        found.read(h5py.h5s.ALL, h5py.h5s.ALL, values := np.zeros(shape, dtype))
        return values

    def journal(self, file: Any) -> Array:
        return self._whole(file, "journal", (2, journal.slot_type(self.header).itemsize), "u1")

    def paths(self, file: Any) -> list[str]:
        """Of every dataset, the plugins' own too."""
        if self._paths is None:
            own = (path for path in _paths(file) if path not in self.fixed and path.startswith(_PLUGINS_OWN))
            self._paths = [*self.fixed, *own]
        return self._paths

    def has(self, file: Any, path: str) -> bool:
        """Whether there is such a dataset of the plugins' own."""
        if self._paths is not None or not path.startswith(_PLUGINS_OWN):
            return path in (self._paths or ())
        try:
            _open(file, path)
        except (KeyError, RuntimeError, ValueError):
            return path in self.paths(file)
        return True

    def _require_shape(self, declared: Dataset, found: Any) -> None:
        row = declared.row(self.header.runs)
        rows = self.counts.rows(declared.table, self.header)
        shape = found.shape
        if shape[1:] != row or found.dtype != declared.dtype or rows < 0:
            raise ValueError(f"{declared.path} has the wrong shape or type")
        if not self.unclosed and shape[0] != rows:  # an open file's datasets may have grown since they were opened
            raise ValueError(f"{declared.path} has {shape[0]:,} rows where {rows:,} were committed")
        if rows * math.prod(row) * declared.dtype.itemsize > _BEST_RATIO * self._size:
            raise ValueError(f"{declared.path} claims more rows than a file of this size can hold")

    def open(self, file: Any, path: str) -> tuple[Any, tuple[int, ...]]:
        """A dataset's low-level identifier, and the shape of its chunks."""
        if path in self.checked:
            return h5py.h5d.open(file.id, path.encode()), self.checked[path][1]
        found = _open(file, path)
        declared = self.fixed.get(path) or Dataset(path, found.dtype, cell=found.shape[len(table_of(path).axes) :])
        chunk = _storage(path, found, chunked=True)
        self._require_shape(declared, found)
        if declared.table == STEPS and any(
            one.table == STEPS and other[:2] != chunk[:2] for one, other in list(self.checked.values())
        ):
            raise ValueError("its steps are not stored as rlsim stores them")
        self.checked[path] = declared, chunk
        return found, chunk

    def check_all(self, file: Any) -> None:
        for path in self.paths(file):
            self.open(file, path)
        self.journal(file)
