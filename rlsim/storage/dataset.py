"""One dataset that grows along its first axis, written and read a chunk at a time.

A chunk row is the chunks that share their rows.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil

from rlsim.contract.spaces import Array
from rlsim.storage import chunks

Call = Callable[..., Any]  # calls its first argument with the others, at once or in another thread
Kept = dict[tuple[tuple[int, ...], int], Array]  # decoded chunks, by corner and by the rows that were checked


def read_chunk(dataset: Any, corner: tuple[int, ...]) -> bytes:
    """A chunk as it is stored. Before 3.16, h5py leaves this call out of its lock, and threads crash in it."""
    with phil:
        data: bytes = dataset.read_direct_chunk(corner)[1]
    return data


def bytes_touched(box: Sequence[range], chunk: tuple[int, ...], dtype: Any) -> int:
    """The size of the chunks that a box overlaps."""
    spans = (-(-span.stop // size) * size - span.start // size * size for span, size in zip(box, chunk, strict=True))
    return int(math.prod(spans) * dtype.itemsize)


def read_box(
    dataset: Any, chunk: tuple[int, ...], box: Sequence[range], mapper: Any = map, kept: Kept | None = None
) -> Array:
    """The values in a box of indices. `dataset` is a low-level identifier; `mapper` may run in threads.

    Chunks are taken from `kept`, and left there.
    """
    dtype = dataset.dtype
    values = np.empty([len(span) for span in box], dtype)

    def fill(corner: tuple[int, ...]) -> None:
        source, goal = [], []
        for span, first, size in zip(box, corner, chunk, strict=True):
            start = max(span.start, first)
            stop = min(span.stop, first + size)
            source.append(slice(start - first, stop - first))
            goal.append(slice(start - span.start, stop - span.start))
        key = corner, source[0].stop
        if (decoded := (kept or {}).get(key)) is None:
            decoded = chunks.decode(read_chunk(dataset, corner), chunk, dtype, source[0].stop)
            if kept is not None:
                kept[key] = decoded
        values[tuple(goal)] = decoded[tuple(source)]

    list(mapper(fill, chunks.corners(box, chunk)))
    return values


class DatasetWriter:
    """`reserve(size)` is called before each write. `put` may be called from several threads, for different runs."""

    def __init__(self, dataset: Any, reserve: Callable[[int], None]) -> None:
        self.dataset = dataset
        self._reserve = reserve
        self.rows, *row = dataset.shape
        self.row = tuple(row)
        self.dtype = dataset.dtype
        self.chunk: tuple[int, ...] = dataset.get_create_plist().get_chunk()
        self.chunk_rows = self.chunk[0]
        self.row_bytes = math.prod(self.row) * self.dtype.itemsize
        self._raw_size = math.prod(self.chunk) * self.dtype.itemsize
        self.abandoned = 0  # bytes of chunks that were written again elsewhere
        self._extent = self._rewritable = self.rows
        self._pending: Array | None = None  # of `append`

    def read(self, rows: range, runs: range | None = None) -> Array:
        box = [rows, *map(range, self.row)]
        return read_box(self.dataset, self.chunk, [rows, runs, *box[2:]] if runs else box)

    def resize(self, rows: int) -> None:
        self.dataset.set_extent((rows, *self.row))
        self._extent = rows

    def _is_chunk(self, values: Array) -> bool:
        return values.shape == self.chunk and values.dtype == self.dtype and values.flags.writeable

    def put(
        self, start: int, values: Array, filled: int, final: bool, run: int = 0, call: Call = operator.call
    ) -> None:
        """Write the first `filled` rows of the chunk row that starts at row `start`, from a run onwards.

        They are encoded at once. If they are `final`, `call` may leave the writing to another thread.
        """
        if self._is_chunk(values):
            place = (start, run, *[0] * values.ndim)[: values.ndim]
            call(self.write, place, *chunks.encode(values, filled, final), filled)
            return
        for corner in chunks.corners([range(1), *map(range, values.shape[1:])], self.chunk):
            piece = values[tuple(slice(first, first + size) for first, size in zip(corner, self.chunk, strict=True))]
            if not self._is_chunk(piece):
                padded = np.zeros(self.chunk, self.dtype)
                padded[tuple(map(slice, piece.shape))] = piece
                piece = padded
            place = (start, *(first + run * (axis == 0) for axis, first in enumerate(corner[1:])))
            call(self.write, place, *chunks.encode(piece, filled, final), filled)

    def write(self, corner: tuple[int, ...], data: Any, mask: int, filled: int) -> None:
        with phil:
            if corner[0] + filled > self._extent:
                self.resize(corner[0] + filled)
            old_size = self._stored_size(corner)
            # HDF5 overwrites a chunk of the same size in place, and keeps its old filter mask.
            while mask == chunks.DEFLATED and len(data) in (old_size, self._raw_size):
                data = chunks.lengthened(data)
            if len(data) != old_size:
                self._reserve(len(data))
                self.abandoned += old_size
            self.dataset.write_direct_chunk(corner, data, mask)
            if filled < self.chunk_rows:
                self._rewritable = corner[0] + filled

    def _stored_size(self, corner: tuple[int, ...]) -> int:
        try:
            return len(read_chunk(self.dataset, corner)) if corner[0] < self._rewritable else 0
        except (RuntimeError, OSError):  # not written yet
            return 0

    def append(self, rows: Array, call: Call = operator.call) -> None:
        """Add rows. Those that do not fill a chunk row wait for `flush`."""
        while len(rows):
            used = self.rows % self.chunk_rows
            start = self.rows - used
            taken = rows[: self.chunk_rows - used]
            if len(taken) == self.chunk_rows:
                call(self.put, start, taken, self.chunk_rows, final=True)
            else:
                if self._pending is None:
                    self._pending = np.zeros((self.chunk_rows, *self.row), self.dtype)
                    if used:
                        self._pending[:used] = self.read(range(start, self.rows))
                self._pending[used : used + len(taken)] = taken
                if used + len(taken) == self.chunk_rows:
                    call(self.put, start, self._pending, self.chunk_rows, final=True)
                    self._pending = None
            self.rows = self.rows + len(taken)
            rows = rows[len(taken) :]

    def overwrite(self, rows: Array, start: int = 0) -> None:
        """Write finished chunks from the start of a chunk row on."""
        for first in range(0, len(rows), self.chunk_rows):
            values = rows[first : first + self.chunk_rows]
            self.put(start + first, values, len(values), final=True)
        self.rows = start + len(rows)

    def flush(self, final: bool) -> None:
        used = self.rows % self.chunk_rows
        if self._pending is not None and used and self.rows > self._extent:
            # A chunk row that fills between two commits wastes least if deflated; one that takes many, if raw.
            self.put(self.rows - used, self._pending, used, final or self._extent <= self.rows - used)

    def seal(self, rows: int) -> None:
        """Trim to `rows`, and deflate whatever is still raw."""
        if self._extent != rows:
            # Trimming makes HDF5 itself rewrite the last chunks, so it must forget their stale filter masks first.
            file = h5py.h5i.get_file_id(self.dataset)
            name = h5py.h5i.get_name(self.dataset)
            self.dataset.close()
            self.dataset = h5py.h5d.open(file, name)
            self.resize(rows)
            self.dataset.flush()
        start = rows - rows % self.chunk_rows
        for corner in chunks.corners([range(start, rows), *map(range, self.row)], self.chunk):
            data = read_chunk(self.dataset, corner)
            if len(data) == self._raw_size:
                chunk = chunks.decode(data, self.chunk, self.dtype, rows - start).copy()
                self.write(corner, *chunks.encode(chunk, rows - start, final=True), rows - start)
