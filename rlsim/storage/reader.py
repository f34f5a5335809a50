"""Reads the committed part of a recording, whether it is closed, live or killed.

The file is open only during each call, so a reader never stands in a writer's way.
"""

import bisect
import contextlib
import functools
import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs
import h5py

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.shell import command_line
from rlsim.contract.spaces import Array
from rlsim.storage import journal
from rlsim.storage.chunks import decode
from rlsim.storage.columns import dataset_names, join_columns
from rlsim.storage.dataset import Kept, bytes_touched, read_box, read_chunk
from rlsim.storage.file_locks import is_open_elsewhere
from rlsim.storage.format import RUNS, SNAPSHOTS, STEPS, Dataset, Table
from rlsim.storage.header import Budget
from rlsim.storage.lock import is_live
from rlsim.storage.opening import open_to_read
from rlsim.storage.superblock import read_superblock
from rlsim.storage.validate import Contents, read_contents

T = TypeVar("T")

_HDF5_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)
_TRIES = 4  # a live file can change between two reads of its index
_THREADED_BYTES = 12 << 20
_KEPT_BYTES = 48 << 20


class Reader:
    """A recording as it was committed when this was made. Committed rows never change."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._location = Path(path).absolute()
        self._identity: tuple[int, ...] = ()
        self._contents: Contents | None = None
        self._runs: dict[str, Array] = {}
        self._kept: dict[str, Kept] = {}
        self.header, self.counts, self.datasets, self.chunks, self.unclosed = self.with_file(self._first_look)

    def _first_look(self, file: Any) -> Contents:
        assert self._contents is not None
        header, counts, datasets, chunks, unclosed = self._contents
        if unclosed:
            self._runs = journal.find(journal.slot_type(header), file["journal"][:], counts)[1]
        else:  # read now, because this table alone is rewritten when the run is resumed
            for dataset in datasets.values():
                if dataset.table == RUNS:
                    found = file[dataset.path].id
                    self._runs[dataset.name] = read_box(found, chunks[dataset.path], list(map(range, found.shape)))
        if self.lengths.min() < 0 or self.lengths.max() != counts.steps:
            raise ValueError("the lengths of its runs do not match its count of steps")
        return self._contents

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        superblock = read_superblock(self._location)
        status = self._location.stat()
        if superblock.foreign_writer:
            raise self._foreign_writer()
        if not superblock.unclosed and status.st_size < superblock.size:
            raise InputError(
                f"{self.path} is truncated: it has {status.st_size:,} of its {superblock.size:,} bytes. Copy it again."
            )
        with open_to_read(self._location, superblock.unclosed) as file:
            identity = status.st_dev, status.st_ino, 0 if superblock.unclosed else status.st_mtime_ns
            if identity != self._identity or not hasattr(self, "header"):
                self._contents = read_contents(file, self._location, superblock.unclosed)
                self._require_same_recording(self._contents)
                self._identity = identity
                self._kept = {}
            yield file

    def _foreign_writer(self) -> InputError:
        if is_open_elsewhere(self._location):
            return InputError(f"Another program has {self.path} open for writing. Close it there, and try again.")
        clear = command_line(["h5clear", "--status", self.path])
        return InputError(
            f"Another program opened {self.path} for writing, and has not closed it. If it has ended, run: {clear}"
        )

    def _require_same_recording(self, now: Contents) -> None:
        """`resume` may have added steps, but the committed ones must be the same."""
        if hasattr(self, "header"):
            was, is_now = (attrs.evolve(header, budget=Budget()) for header in (self.header, now.header))
            extended = now.header.budget != self.header.budget and len(set(self.lengths.tolist())) > 1
            if was.as_json != is_now.as_json or now.counts.steps < self.counts.steps or extended:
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
        return self._runs["length"]

    @property
    def step_chunk(self) -> tuple[int, ...] | None:
        """The steps and runs in a chunk of steps, if the file keeps those."""
        return self.chunks.get(STEPS.path("reward"))

    def declared(self, table: Table, below: str = "") -> dict[str, Dataset]:
        """A table's datasets by name: all, or those below a name."""
        prefix = table.path(f"{below}/" if below else "")
        return {dataset.name: dataset for path, dataset in self.datasets.items() if path.startswith(prefix)}

    def read(
        self, table: Table, names: Iterable[str], rows: range | None = None, runs: range | None = None
    ) -> dict[str, Array]:
        """Some or all committed rows of some datasets, as they are stored."""
        boxes = {table.path(name): self._box(table.path(name), rows, runs) for name in names}
        if table == RUNS:
            spans = {self.datasets[path].name: box[0] for path, box in boxes.items()}
            return {name: self._runs[name][span.start : span.stop].copy() for name, span in spans.items()}
        size = sum(math.prod(map(len, box)) * self.datasets[path].dtype.itemsize for path, box in boxes.items())
        touched = sum(bytes_touched(box, self.chunks[path], self.datasets[path].dtype) for path, box in boxes.items())
        # Reading run after run, or a few rows at a time, would otherwise inflate the same chunks again and again.
        keeping = 2 * size < touched < _KEPT_BYTES
        if sum(chunk.nbytes for kept in list(self._kept.values()) for chunk in list(kept.values())) > _KEPT_BYTES:
            self._kept = {}
        mapper = _pool().map if touched > _THREADED_BYTES else map

        def read_one(file: Any, path: str, box: list[range]) -> Array:
            assert self._contents is not None
            kept = self._kept.setdefault(path, {}) if keeping else None
            try:
                return read_box(h5py.h5d.open(file.id, path.encode()), self._contents.chunks[path], box, mapper, kept)
            except _HDF5_ERRORS as error:
                raise ValueError(f"in {path}, between rows {box[0].start:,} and {box[0].stop:,}, {error}") from None

        return self.with_file(
            lambda file: {self.datasets[path].name: read_one(file, path, box) for path, box in boxes.items()}
        )

    def _box(self, path: str, rows: range | None, runs: range | None) -> list[range]:
        if path not in self.datasets:
            raise unknown("dataset", path, self.datasets)
        dataset = self.datasets[path]
        box = list(map(range, (self.counts.rows(dataset.table, self.header), *dataset.row(self.header.runs))))
        if rows is not None:
            box[0] = box[0][rows.start : rows.stop]
        if runs is not None and dataset.by_run:
            box[1] = box[1][runs.start : runs.stop]
        return box

    def read_columns(
        self, table: Table, columns: Collection[str], rows: range | None = None, runs: range | None = None
    ) -> dict[str, Array]:
        """`read`, with observations and actions flat."""
        problem = self.header.problem
        names = [name for column in columns for name in dataset_names(problem, column)]
        return join_columns(problem, self.read(table, names, rows, runs), columns)

    def read_chunks(self, names: Iterable[str], step: int, run: int) -> dict[str, Array]:
        """The full chunks of steps that start at a step and a run, read-only. This saves the copy that `read` makes."""

        def read_one(file: Any, path: str) -> Array:
            shape = self.chunks[path]
            data = read_chunk(h5py.h5d.open(file.id, path.encode()), (step, run, *[0] * len(shape[2:])))
            return decode(data, shape, self.datasets[path].dtype, shape[0])

        return self.with_file(lambda file: {name: read_one(file, STEPS.path(name)) for name in names})

    def spans(self, table: Table, name: str, rows: range, size: int) -> Iterator[range]:
        """The rows in pieces of about `size` rows, cut where a dataset's chunks are."""
        chunk_rows = self.chunks[table.path(name)][0]
        stride = max(1, size // chunk_rows) * chunk_rows
        for start in range(rows.start - rows.start % stride, rows.stop, stride):
            if span := range(max(start, rows.start), min(start + stride, rows.stop)):
                yield span

    @functools.cached_property
    def snapshot_steps(self) -> list[int]:
        return list(self.read(SNAPSHOTS, ["step"])["step"].tolist())

    def snapshot_before(self, step: int) -> tuple[int, int]:
        """The index and step of the last snapshot that is not after a step."""
        if not self.snapshot_steps:
            raise InputError(f"{self.path} has no snapshots: it was {self.header.provenance}.")
        index = max(0, bisect.bisect_right(self.snapshot_steps, step) - 1)
        return index, self.snapshot_steps[index]

    def snapshot(self, index: int, runs: range, role: str = "") -> dict[str, Array]:
        """Its fields, or those of one role, keyed `role/field`. Each has a row for each run."""
        names = [name for name in self.declared(SNAPSHOTS, role) if name != "step"]
        return {name: rows[0] for name, rows in self.read(SNAPSHOTS, names, range(index, index + 1), runs).items()}

    @property
    def snapshot_types(self) -> dict[str, Any]:
        return {name: dataset.dtype for name, dataset in self.declared(SNAPSHOTS).items()}


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(8, os.cpu_count() or 1), "rlsim-read")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool without its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
