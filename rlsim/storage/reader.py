"""Reads the committed part of a recording, whether it is closed, live or killed.

The file is open only for a moment at a time, so a reader never stands in a writer's way.
"""

import bisect
import contextlib
import contextvars
import functools
import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.shell import command_line
from rlsim.contract.spaces import Array
from rlsim.storage import journal
from rlsim.storage.chunks import decode
from rlsim.storage.columns import dataset_names, join_columns
from rlsim.storage.dataset import Kept, bytes_touched, read_box, read_chunk
from rlsim.storage.file_locks import is_open_elsewhere
from rlsim.storage.format import RUNS, SNAPSHOTS, STEPS, Counts, Dataset, Table
from rlsim.storage.header import Budget, Header
from rlsim.storage.lock import is_live
from rlsim.storage.opening import open_to_read
from rlsim.storage.superblock import read_superblock
from rlsim.storage.validate import Contents

T = TypeVar("T")

_HDF5_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)
_TRIES = 4  # a live file can change between two reads of its index
_THREADED_BYTES = 12 << 20
_KEPT_BYTES = 48 << 20

_open_file = contextvars.ContextVar[tuple[Any, Any]]("open_file", default=(None, None))


class Reader:
    """A recording as it was committed when this was made. Committed rows never change.

    Unless `thorough`, a dataset is not checked until it is used, which makes opening several times as quick.
    """

    def __init__(self, path: str | os.PathLike[str], thorough: bool = True) -> None:
        self.path = Path(path)
        self._location = Path(path).absolute()
        self._thorough = thorough
        self._identity: tuple[int, ...] = ()
        self._contents: Contents
        self._runs: dict[str, Array] = {}
        self._token = object()  # of its chunks in the cache
        self.header, self.counts, self.unclosed = self.with_file(self._first_look)

    def _first_look(self, file: Any) -> tuple[Header, Counts, bool]:
        contents = self._contents
        if contents.unclosed:
            self._runs = journal.find(journal.slot_type(contents.header), contents.journal(file), contents.counts)[1]
        else:  # read now, because this table alone is rewritten when the run is resumed
            for dataset in contents.fixed.values():
                if dataset.table == RUNS and (self._thorough or not dataset.name.startswith("last_")):
                    found, chunk = contents.open(file, dataset.path)
                    self._runs[dataset.name] = read_box(found, chunk, list(map(range, found.shape)))
        if self.lengths.min() < 0 or self.lengths.max() != contents.counts.steps:
            raise ValueError("the lengths of its runs do not match its count of steps")
        return contents.header, contents.counts, contents.unclosed

    @contextlib.contextmanager
    def kept_open(self) -> Iterator[None]:
        """For several small reads in this thread, as opening takes longer than one. A live file is not kept."""
        with contextlib.ExitStack() as stack:
            if not self.unclosed:
                with contextlib.suppress(*_HDF5_ERRORS):  # the reads will say what is wrong
                    stack.callback(_open_file.reset, _open_file.set((self, stack.enter_context(self._opened()))))
            yield

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        reader, file = _open_file.get()
        if reader is self:
            yield file
            return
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
                contents = Contents(file, self._location, superblock.unclosed)
                if self._thorough:
                    contents.check_all(file)
                self._require_same_recording(contents)
                self._contents, self._identity, self._token = contents, identity, object()
            yield file

    @functools.cached_property
    def paths(self) -> list[str]:
        """Of all its datasets."""
        return self._contents.paths(None) if self._thorough else self.with_file(lambda file: self._contents.paths(file))

    def _checked(self, path: str) -> tuple[Dataset, tuple[int, ...]]:
        if path not in self._contents.checked:
            if not self.has(path):
                raise unknown("dataset", path, self.paths)
            self.with_file(lambda file: self._contents.open(file, path))
        return self._contents.checked[path]

    def has(self, path: str) -> bool:
        """Unlike `paths`, this does not list the file."""
        if path in self._contents.fixed or path in self._contents.checked:
            return True
        return self.with_file(lambda file: self._contents.has(file, path))

    def dataset(self, path: str) -> Dataset:
        return self._contents.fixed.get(path) or self._checked(path)[0]

    def chunk(self, path: str) -> tuple[int, ...]:
        return self._checked(path)[1]

    @property
    def datasets(self) -> dict[str, Dataset]:
        return {path: self.dataset(path) for path in self.paths}

    @property
    def chunks(self) -> dict[str, tuple[int, ...]]:
        return {path: self.chunk(path) for path in self.paths}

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
        return self.chunk(STEPS.path("reward")) if self.header.keep == "steps" else None

    def names(self, table: Table, below: str = "") -> list[str]:
        """Of a table's datasets: all, or those below a name."""
        prefix = table.path(f"{below}/" if below else "")
        return [path.partition("/")[2] for path in self.paths if path.startswith(prefix)]

    def declared(self, table: Table, below: str = "") -> dict[str, Dataset]:
        return {name: self.dataset(table.path(name)) for name in self.names(table, below)}

    def read(
        self, table: Table, names: Iterable[str], rows: range | None = None, runs: range | None = None
    ) -> dict[str, Array]:
        """Some or all committed rows of some datasets, as they are stored."""
        boxes = {name: self._box(table.path(name), rows, runs) for name in names}
        if table == RUNS:
            if not boxes.keys() <= self._runs.keys():
                self._runs = Reader(self._location)._runs | self._runs
            return {name: self._runs[name][box[0].start : box[0].stop].copy() for name, box in boxes.items()}

        def read_all(file: Any) -> dict[str, Array]:
            opened = {name: self._contents.open(file, table.path(name)) for name in boxes}
            types = {name: self.dataset(table.path(name)).dtype for name in boxes}
            size = sum(math.prod(map(len, box)) * types[name].itemsize for name, box in boxes.items())
            touched = sum(bytes_touched(box, opened[name][1], types[name]) for name, box in boxes.items())
            mapper = _pool().map if touched > _THREADED_BYTES else map
            # Reading run after run, or a few rows at a time, would otherwise inflate the same chunks again and again.
            keeping = self._thorough and 2 * size < touched < _KEPT_BYTES
            values = {}
            for name, box in boxes.items():
                try:
                    kept = _kept_chunks(self._token, table.path(name)) if keeping else None
                    values[name] = read_box(*opened[name], box, mapper, kept)
                except _HDF5_ERRORS as error:
                    rows = f"between rows {box[0].start:,} and {box[0].stop:,}"
                    raise ValueError(f"in {table.path(name)}, {rows}, {error}") from None
            return values

        return self.with_file(read_all)

    def _box(self, path: str, rows: range | None, runs: range | None) -> list[range]:
        dataset = self.dataset(path)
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
            found, shape = self._contents.open(file, path)
            data = read_chunk(found, (step, run, *[0] * len(shape[2:])))
            return decode(data, shape, self.dataset(path).dtype, shape[0])

        return self.with_file(lambda file: {name: read_one(file, STEPS.path(name)) for name in names})

    def spans(self, table: Table, name: str, rows: range, size: int) -> Iterator[range]:
        """The rows in pieces of about `size` rows, cut where a dataset's chunks are."""
        if rows.stop <= size:
            yield from filter(None, [rows])
            return
        chunk_rows = self.chunk(table.path(name))[0]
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


_kept: dict[tuple[object, str], Kept] = {}


def _kept_chunks(token: object, path: str) -> Kept:
    """All readers share the room, since thousands of them may be open."""
    if (
        len(_kept) > 256
        or sum(one.nbytes for kept in list(_kept.values()) for one in list(kept.values())) > _KEPT_BYTES
    ):
        _kept.clear()
    return _kept.setdefault((token, path), {})


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(8, os.cpu_count() or 1), "rlsim-read")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool without its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
