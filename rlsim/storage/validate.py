"""Checks an opened file before anything in it is believed. Recordings get passed around.

No link is followed, no filter is run, and no size is accepted that the file's own length could not hold.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
from cattrs.errors import ForbiddenExtraKeysError

from rlsim.contract.errors import InputError
from rlsim.storage import journal
from rlsim.storage.format import FORMAT, LARGEST_CHUNK, STEPS, VERSION, Counts, Dataset, datasets, table_of
from rlsim.storage.header import Header
from rlsim.storage.superblock import require_sound_heap

_BEST_RATIO = 1100  # deflate cannot shrink data further
_PLUGINS_OWN = ("episodes/learning/", "snapshots/", "evaluations/policy/", "data/")


class Contents(NamedTuple):
    header: Header
    counts: Counts
    datasets: dict[str, Dataset]
    chunks: dict[str, tuple[int, ...]]
    unclosed: bool


def _attribute(file: Any, name: str) -> Any:
    """A root attribute that is a single number or text, or None."""
    found = file.attrs[name] if name in file.attrs and file.attrs.get_id(name).shape == () else None
    return found.decode() if isinstance(found, bytes) else found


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


def _datasets(file: Any) -> Iterator[tuple[str, Any]]:
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
    for name, kind in links:
        if kind != h5py.h5l.TYPE_HARD:
            raise ValueError(f"{name.decode()} is a link, which rlsim neither writes nor follows")
    for name, _ in links:
        if b"/" in name or name in (b"committed", b"journal"):
            found = h5py.h5o.open(file.id, name)
            if isinstance(found, h5py.h5d.DatasetID):
                yield name.decode(), found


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


def _require_shape(declared: Dataset, found: Any, rows: int, header: Header, path: Path, unclosed: bool) -> None:
    row = declared.row(header.runs)
    if found.shape[1:] != row or found.dtype != declared.dtype or rows < 0:
        raise ValueError(f"{declared.path} has the wrong shape or type")
    if not unclosed and found.shape[0] != rows:  # an open file's datasets may have grown since they were opened
        raise ValueError(f"{declared.path} has {found.shape[0]:,} rows where {rows:,} were committed")
    if rows * math.prod(row) * declared.dtype.itemsize > _BEST_RATIO * path.stat().st_size:
        raise ValueError(f"{declared.path} claims more rows than a file of this size can hold")


def read_contents(file: Any, path: Path, unclosed: bool) -> Contents:
    """Raises `ValueError` with the cause if the file is damaged."""
    header = read_header(file, path)
    present = dict(_datasets(file))
    known = {dataset.path: dataset for dataset in datasets(header)}
    for name in ("committed", "journal", *known):
        if name not in present:
            raise ValueError(f"{name} is missing")
    slot_size = journal.slot_type(header).itemsize
    for name, shape, dtype in ("committed", (3,), "i8"), ("journal", (2, slot_size), "u1"):
        _storage(name, present[name], chunked=False)
        if (present[name].shape, present[name].dtype) != (shape, dtype) or slot_size > path.stat().st_size:
            raise ValueError(f"{name} has the wrong shape or type")
    counts = Counts(*file["committed"][:].tolist())
    chunks = {}
    for name, found in present.items():
        if name not in known and name.startswith(_PLUGINS_OWN):
            known[name] = Dataset(name, found.dtype, cell=found.shape[len(table_of(name).axes) :])
        if declared := known.get(name):
            chunks[name] = _storage(name, found, chunked=True)
            _require_shape(declared, found, counts.rows(declared.table, header), header, path, unclosed)
    if len({chunk[:2] for name, chunk in chunks.items() if table_of(name) == STEPS}) > 1:
        raise ValueError("its steps are not stored as rlsim stores them")
    return Contents(header, counts, known, chunks, unclosed)
