"""Appends to a recording so that a kill at any moment leaves every committed row readable.

The file is in HDF5's single-writer mode. Rows are written and flushed, and only then does `committed` advance.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import h5py
import numpy as np

from rlsim.contract.errors import InputError, RunError, log
from rlsim.contract.spaces import Array
from rlsim.recording import checkpoint, journal
from rlsim.recording.create import write_header
from rlsim.recording.file_locks import mark_live
from rlsim.recording.format import Counts
from rlsim.recording.header import Header
from rlsim.recording.opening import open_to_write
from rlsim.recording.room import NoRoom, Room
from rlsim.recording.stream import Stream

_METADATA_BYTES = 128 << 10  # more than the chunk indices can grow by between two checks for room
_INDEX_BYTES = 256  # more than they grow by for each chunk, on average


class Writer:
    """Opens a closed recording, whose `Claim` the caller holds. Closing trims it to what was committed."""

    def __init__(self, path: Path, header: Header) -> None:
        self.path, self.header = path, header
        try:
            self._raw = path.open("r+b", buffering=0)
            mark_live(self._raw)
            self._file = open_to_write(path)
        except OSError as error:
            raise InputError(f"Cannot write {path}. Close it wherever it is open, and try again. ({error})") from None
        self._room = Room(path, self._raw)
        self._spare = _METADATA_BYTES  # kept free for closing
        self._slack = 0  # bytes that are known to be free beyond that
        self.streams: dict[str, Stream] = {}
        self._file.id.links.visit(self._adopt)
        self._committed, self._journal = self._file["committed"], self._file["journal"]
        self.counts = Counts(*self._committed[:].tolist())
        self._slot_type, self._slot = journal.slot_type(header), 0
        self._runs: Mapping[str, Array] = {}
        with contextlib.suppress(ValueError):  # a new file has no commit yet
            self._slot, self._runs = journal.find(self._slot_type, self._journal[:], self.counts)

    def _adopt(self, name: bytes) -> None:
        if b"/" in name and isinstance(found := h5py.h5o.open(self._file.id, name), h5py.h5d.DatasetID):
            self.streams[name.decode()] = Stream(found, self._reserve)

    @property
    def size(self) -> int:
        return int(self._file.id.get_filesize())

    @property
    def short_of_room(self) -> bool:
        return self._room.tight

    @property
    def abandoned(self) -> int:
        return sum(stream.abandoned for stream in self.streams.values())

    def _reserve(self, size: int) -> None:
        self._slack -= size + _INDEX_BYTES
        if self._slack < 0 or not size:
            self._slack = self._room.require(self.size + size + self._spare)

    def follow(self) -> None:
        """Bring `path` up to date if the file has been renamed. Raises if it has no name any more."""
        with contextlib.suppress(OSError):
            if os.path.samestat(self.path.stat(), os.fstat(self._raw.fileno())):
                return
        import psutil

        checkpoint.discard(self.path)
        names = [one.path for one in psutil.Process().open_files() if one.fd == self._raw.fileno()]
        if not names or not os.path.samestat(Path(names[0]).stat(), os.fstat(self._raw.fileno())):
            raise RunError(f"{self.path} was deleted, replaced or moved to another disk, so the run has stopped.")
        self.path = Path(names[0])
        log.info("The recording was renamed, and goes on in %s.", self.path)

    def write_budget(self) -> None:
        """Bring the file's header up to date, in which nothing else may have changed."""
        write_header(self._file, self.header)

    def append(self, rows: Mapping[str, Array]) -> None:
        for path, values in rows.items():
            self.streams[path].append(values)

    def commit(self, steps: int, runs: Mapping[str, Array], final: bool = False) -> None:
        """Make `steps` steps, and all that was appended, visible. `runs` is that table as it now stands."""
        counts = Counts(steps, self.streams["episodes/run"].rows, self.streams["snapshots/step"].rows)
        # Closing at this commit may take two more copies of each part-filled band, and the table of runs.
        unfinished = sum(
            (counts.rows(path.partition("/")[0], self.header.runs) % stream.height + stream.height // 256)
            * stream.row_bytes
            for path, stream in self.streams.items()
        )
        self._spare = max(self._spare, _METADATA_BYTES + self._slot_type.itemsize + 2 * unfinished * (not final))
        self._reserve(0)
        for stream in self.streams.values():
            stream.flush(final)
        self._journal[1 - self._slot] = journal.pack(self._slot_type, counts, runs)
        self._file.flush()
        self._committed[:] = np.array(counts)
        self._file.flush()
        self.counts, self._slot, self._runs = counts, 1 - self._slot, runs
        self._slack = 0  # a flush may cut the file back to its contents
        self.follow()

    def close(self) -> None:
        self._spare, self._slack = _METADATA_BYTES // 2, 0
        try:
            for path, stream in self.streams.items():
                table = path.partition("/")[0]
                if table != "runs":
                    stream.seal(self.counts.rows(table, self.header.runs))
                elif path in self._runs:
                    stream.overwrite(self._runs[path])
        finally:
            with self._raw:
                self._file.close()
                self._room.release()
            checkpoint.discard(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        with contextlib.suppress(*([NoRoom] if error else [])):
            self.close()
