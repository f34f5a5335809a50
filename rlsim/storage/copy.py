"""Copies the committed start of a recording to a new, ordinary file. This is how files are recovered and forked."""

import bisect
import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.storage import chunks
from rlsim.storage.columns import run_columns
from rlsim.storage.create import create
from rlsim.storage.dataset import DatasetWriter, read_chunk
from rlsim.storage.disk_space import DiskFull
from rlsim.storage.episodes import episodes_by
from rlsim.storage.format import RUNS, Counts, datasets, table_of
from rlsim.storage.header import Header
from rlsim.storage.reader import Reader
from rlsim.storage.writer import Writer

_BATCH_BYTES = 32 << 20


def _fetch(path: str, corners: list[tuple[int, ...]], file: Any) -> list[bytes]:
    return [read_chunk(file[path].id, corner) for corner in corners]


def _copy_rows(reader: Reader, path: str, goal: DatasetWriter, rows: int) -> None:
    full = rows - rows % goal.chunk_rows
    batch = goal.chunk_rows * max(1, _BATCH_BYTES // (goal.row_bytes * goal.chunk_rows or 1))
    for start in range(0, full, batch):  # as they are, each under its own checksum
        box = [range(start, min(start + batch, full)), *map(range, goal.row)]
        corners = list(chunks.corners(box, goal.chunk))
        for corner, data in zip(corners, reader.with_file(functools.partial(_fetch, path, corners)), strict=True):
            goal.write(corner, data, chunks.DEFLATED, goal.chunk_rows)
    goal.rows = full
    if full < rows:
        dataset = reader.dataset(path)
        goal.overwrite(reader.read(dataset.table, [dataset.name], range(full, rows))[dataset.name], full)


def copy_start(
    reader: Reader,
    goal: Path,
    header: Header | None = None,
    steps: int | None = None,
    runs: Mapping[str, Array] | None = None,
) -> None:
    """Copy everything, or the first `steps` steps given the table `runs` as it stood then, under a new header."""
    header = header or reader.header
    steps = reader.counts.steps if steps is None else steps
    counts = Counts(steps, episodes_by(reader, steps), bisect.bisect_right(reader.snapshot_steps, steps))
    fixed = {dataset.path for dataset in datasets(header)}
    with copying(reader.path):
        create(goal, header, [one for path, one in reader.datasets.items() if path not in fixed], chunks=reader.chunks)
        with Writer(goal, header) as writer:
            for path, dataset in writer.datasets.items():
                if table_of(path) != RUNS:
                    _copy_rows(reader, path, dataset, counts.rows(table_of(path), header))
            writer.commit(steps, runs or reader.read_columns(RUNS, run_columns(header)), final=True)


@contextlib.contextmanager
def copying(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, DiskFull) as error:
        raise InputError(f"Cannot make a copy of {path}, which is unchanged. {error}") from None
