"""Reads the committed part of a recording, whether it is closed, live or killed.

The file is open only during each call, so a reader never stands in a writer's way.
"""

import bisect
import contextlib
import functools
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs
import h5py

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.shell import command_line
from rlsim.contract.spaces import Array
from rlsim.recording import journal
from rlsim.recording.catalog import Catalog, read_catalog
from rlsim.recording.chunks import decode
from rlsim.recording.claim import is_live
from rlsim.recording.file_locks import is_open_elsewhere
from rlsim.recording.header import Budget
from rlsim.recording.opening import open_to_read
from rlsim.recording.stream import Kept, bytes_touched, read_box, read_chunk
from rlsim.recording.superblock import read_superblock

T = TypeVar("T")

_HDF5_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)
_TRIES = 4  # a live file can change between two reads of its index
_THREADED_BYTES = 12 << 20
_KEPT_BYTES = 48 << 20


class Reader:
    """A recording as it was committed when this was made. Committed rows never change."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._location = Path(path), Path(path).absolute()
        self._identity: tuple[int, ...] = ()
        self._catalog: Catalog | None = None
        self._runs: dict[str, Array] = {}
        self._kept: dict[str, Kept] = {}
        self.header, self.counts, self.columns, self.chunks = self.with_file(self._first_look)

    def _first_look(self, file: Any) -> Catalog:
        assert self._catalog is not None
        header, counts, columns, chunks = self._catalog
        self.unclosed = self._was_unclosed
        if self.unclosed:
            self._runs = journal.find(journal.slot_type(header), file["journal"][:], counts)[1]
        else:  # read now, because this table alone is rewritten when the run is resumed
            for path in (path for path, column in columns.items() if column.table == "runs"):
                dataset = file[path].id
                self._runs[path] = read_box(dataset, chunks[path], list(map(range, dataset.shape)))
        lengths = self._runs["runs/length"]
        if lengths.min() < 0 or lengths.max() != counts.steps:
            raise ValueError("the lengths of its runs do not match its count of steps")
        return self._catalog

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        superblock, status = read_superblock(self._location), self._location.stat()
        if superblock.foreign_writer:
            raise self._foreign_writer()
        if not superblock.unclosed and status.st_size < superblock.size:
            raise InputError(
                f"{self.path} is truncated: it has {status.st_size:,} of its {superblock.size:,} bytes. Copy it again."
            )
        with open_to_read(self._location, superblock.unclosed) as file:
            identity = status.st_dev, status.st_ino, 0 if superblock.unclosed else status.st_mtime_ns
            if identity != self._identity or not hasattr(self, "header"):
                self._catalog = read_catalog(file, self._location, superblock.unclosed)
                self._was_unclosed = superblock.unclosed
                self._require_same_recording(self._catalog)
                self._identity, self._kept = identity, {}
            yield file

    def _foreign_writer(self) -> InputError:
        if is_open_elsewhere(self._location):
            return InputError(f"Another program has {self.path} open for writing. Close it there, and try again.")
        clear = command_line(["h5clear", "--status", self.path])
        return InputError(
            f"Another program opened {self.path} for writing, and has not closed it. If it has ended, run: {clear}"
        )

    def _require_same_recording(self, now: Catalog) -> None:
        """`resume` may have added steps, but the committed ones must be the same."""
        if hasattr(self, "header"):
            was, is_now = (attrs.evolve(header, budget=Budget()) for header in (self.header, now.header))
            extended = now.header.budget != self.header.budget and len(set(self._runs["runs/length"].tolist())) > 1
            if was.to_json() != is_now.to_json() or now.counts.steps < self.counts.steps or extended:
                raise InputError(f"{self.path} has been replaced since it was opened. Open it again.")

    def with_file(self, action: Callable[[Any], T]) -> T:
        """The result of an action on the opened file. Whatever HDF5 raises becomes a message."""
        for attempt in range(_TRIES):
            try:
                with self._opened() as file:
                    return action(file)
            except InputError:
                raise
            except _HDF5_ERRORS as error:
                cause = str(error).strip("'\"")
                time.sleep(0.005 * attempt)
        superblock = read_superblock(self._location)
        fault = "truncated or damaged" if superblock.unclosed else "damaged"
        raise InputError(f"{self.path} is {fault}: {cause}.")

    @property
    def status(self) -> Literal["closed", "live", "killed"]:
        return "closed" if not self.unclosed else "live" if is_live(self._location) else "killed"

    @property
    def lengths(self) -> Array:
        """Each run's number of steps."""
        return self._runs["runs/length"]

    def below(self, path: str) -> list[str]:
        """The datasets at or below a path."""
        return [name for name in self.columns if name == path or name.startswith(f"{path}/")]

    def rows(self, path: str) -> int:
        return self.counts.rows(path.partition("/")[0], self.header.runs)

    def read(self, path: str, rows: range | None = None, runs: range | None = None) -> Array:
        """Some or all committed rows of one dataset."""
        return self.read_many([path], rows, runs)[path]

    def read_many(self, paths: Iterable[str], rows: range | None = None, runs: range | None = None) -> dict[str, Array]:
        boxes = {}
        for path in paths:
            if path not in self.columns:
                raise unknown("dataset", path, self.columns)
            box = list(map(range, (self.rows(path), *self.columns[path].row(self.header.runs))))
            box[0] = box[0] if rows is None else box[0][rows.start : rows.stop]
            if runs is not None and self.columns[path].by_run:
                box[1] = box[1][runs.start : runs.stop]
            boxes[path] = box
        size = sum(math.prod(map(len, box)) * self.columns[path].dtype.itemsize for path, box in boxes.items())

        # Reading run after run, or a few rows at a time, would otherwise inflate the same chunks again and again.
        touched = sum(bytes_touched(box, self.chunks[path], self.columns[path].dtype) for path, box in boxes.items())
        keeping = 2 * size < touched < _KEPT_BYTES
        if sum(chunk.nbytes for kept in list(self._kept.values()) for chunk in list(kept.values())) > _KEPT_BYTES:
            self._kept = {}

        def read(file: Any) -> dict[str, Array]:
            assert self._catalog is not None
            found = {}
            for path, box in boxes.items():
                if path in self._runs:
                    found[path] = self._runs[path][box[0].start : box[0].stop].copy()
                    continue
                try:
                    dataset, mapper = (
                        h5py.h5d.open(file.id, path.encode()),
                        _pool().map if touched > _THREADED_BYTES else map,
                    )
                    kept = self._kept.setdefault(path, {}) if keeping else None
                    found[path] = read_box(dataset, self._catalog.chunks[path], box, mapper, kept)
                except _HDF5_ERRORS as error:
                    raise ValueError(f"in {path}, between rows {box[0].start:,} and {box[0].stop:,}, {error}") from None
            return found

        return self.with_file(read)

    def read_chunks(self, paths: Iterable[str], step: int, run: int) -> dict[str, Array]:
        """The full chunks of steps that start at a step and a run, read-only. This saves the copy that `read` makes."""

        def read(file: Any) -> dict[str, Array]:
            found = {}
            for path in paths:
                shape, dataset = self.chunks[path], h5py.h5d.open(file.id, path.encode())
                data = read_chunk(dataset, (step, run, *[0] * len(shape[2:])))
                found[path] = decode(data, shape, self.columns[path].dtype, shape[0])
            return found

        return self.with_file(read)

    def spans(self, path: str, rows: range, size: int) -> Iterator[range]:
        """The rows in pieces of about `size` rows, cut where the dataset's chunks are."""
        height = self.chunks[path][0]
        stride = max(1, size // height) * height
        for start in range(rows.start - rows.start % stride, rows.stop, stride):
            if span := range(max(start, rows.start), min(start + stride, rows.stop)):
                yield span

    def episodes_by(self, step: int) -> int:
        """How many episodes ended within the first `step` steps."""

        def end(row: int) -> int:
            return int(sum(self.read_many(["episodes/start", "episodes/length"], range(row, row + 1)).values())[0])  # type: ignore[index]

        count = self.counts.episodes
        return count if step >= self.counts.steps else bisect.bisect_right(range(count), step, key=end)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(8, os.cpu_count() or 1), "rlsim-read")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool without its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
