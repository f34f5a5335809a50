"""Copies the committed start of a recording to a new, ordinary file. This is how files are recovered and forked."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.recording import chunks
from rlsim.recording.create import create
from rlsim.recording.format import Counts, columns
from rlsim.recording.header import Header
from rlsim.recording.reader import Reader
from rlsim.recording.room import NoRoom
from rlsim.recording.stream import read_chunk
from rlsim.recording.writer import Writer

_BATCH_BYTES = 32 << 20


def _fetch(path: str, corners: list[tuple[int, ...]], file: Any) -> list[bytes]:
    return [read_chunk(file[path].id, corner) for corner in corners]


def copy_start(
    reader: Reader,
    goal: Path,
    header: Header | None = None,
    steps: int | None = None,
    runs: Mapping[str, Array] | None = None,
) -> None:
    """Copy everything, or the first `steps` steps given the table `runs` as it stood then, under a new header."""
    header, steps = header or reader.header, reader.counts.steps if steps is None else steps
    snapshots = int(np.sum(reader.read("snapshots/step") <= steps))
    counts = Counts(steps, reader.episodes_by(steps), snapshots)
    fixed = {column.path for column in columns(header)}
    extra = [column for path, column in reader.columns.items() if path not in fixed]
    try:
        create(goal, header, extra, chunks=reader.chunks)
        with Writer(goal, header) as writer:
            for path, stream in writer.streams.items():
                table = reader.columns[path].table
                rows = 0 if table == "runs" else counts.rows(table, header.runs)
                whole = rows - rows % stream.height
                batch = stream.height * max(1, _BATCH_BYTES // (stream.row_bytes * stream.height or 1))
                for start in range(0, whole, batch):  # as they are, each under its own checksum
                    box = [range(start, min(start + batch, whole)), *map(range, stream.row)]
                    corners = list(chunks.corners(box, stream.chunk))
                    fetched = reader.with_file(functools.partial(_fetch, path, corners))
                    for corner, data in zip(corners, fetched, strict=True):
                        stream.write(corner, data, chunks.DEFLATED, stream.height)
                stream.rows = whole
                for start in range(whole, rows, batch):
                    stream.overwrite(reader.read(path, range(start, min(start + batch, rows))), start)
            writer.commit(steps, runs or reader.read_many(reader.below("runs")), final=True)
    except (OSError, NoRoom) as error:
        raise InputError(f"Cannot make a copy of {reader.path}, which is unchanged. {error}") from None
