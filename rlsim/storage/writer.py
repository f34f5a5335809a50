"""Appends to a recording so that a kill at any moment leaves every committed row readable.

The file is in HDF5's single-writer mode. Rows are written and flushed, and only then does `committed` advance.
"""

import contextlib
import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import h5py
import numpy as np

from rlsim.contract.errors import InputError, RunError, logger
from rlsim.contract.spaces import Array
from rlsim.storage import checkpoint, journal
from rlsim.storage.columns import dataset_names, join_columns, split_columns, step_columns
from rlsim.storage.create import write_header
from rlsim.storage.dataset import Call, DatasetWriter
from rlsim.storage.disk_space import DiskFull, DiskSpace
from rlsim.storage.file_locks import mark_live
from rlsim.storage.format import EPISODES, EVALUATIONS, RUNS, SNAPSHOTS, STEPS, Counts, Table, is_in_table, table_of
from rlsim.storage.header import Header
from rlsim.storage.opening import open_to_write

_METADATA_BYTES = 128 << 10  # more than the chunk indices can grow by between two checks for room
_INDEX_BYTES = 256  # more than they grow by for each chunk, on average


class Writer:
    """Opens a closed recording, whose `WriteLock` the caller holds. Closing trims it to what was committed."""

    def __init__(self, path: Path, header: Header) -> None:
        self.path = path
        self.header = header
        try:
            self._raw = path.open("r+b", buffering=0)
            mark_live(self._raw)
            self._file = open_to_write(path)
        except OSError as error:
            raise InputError(f"Cannot write {path}. Close it wherever it is open, and try again. ({error})") from None
        self._disk = DiskSpace(path, self._raw)
        self._spare = _METADATA_BYTES  # kept free for closing
        self.wasteful = False  # known once it is closed
        self._slack = 0  # bytes that are known to be free beyond that
        self.datasets: dict[str, DatasetWriter] = {}
        self._file.id.links.visit(self._adopt)
        self._committed = self._file["committed"]
        self._journal = self._file["journal"]
        self.counts = Counts(*self._committed[:].tolist())
        self._slot_type = journal.slot_type(header)
        self._slot = 0
        self._runs: Mapping[str, Array] = {}
        with contextlib.suppress(ValueError):  # a new file has no commit yet
            self._slot, self._runs = journal.find(self._slot_type, self._journal[:], self.counts)

    def _adopt(self, name: bytes) -> None:
        if is_in_table(name.decode()) and isinstance(found := h5py.h5o.open(self._file.id, name), h5py.h5d.DatasetID):
            self.datasets[name.decode()] = DatasetWriter(found, self._reserve)

    @property
    def size(self) -> int:
        return int(self._file.id.get_filesize())

    @property
    def short_of_room(self) -> bool:
        return self._disk.tight

    @property
    def abandoned(self) -> int:
        return sum(dataset.abandoned for dataset in self.datasets.values())

    def _reserve(self, size: int) -> None:
        self._slack -= size + _INDEX_BYTES
        if self._slack < 0 or not size:
            self._slack = self._disk.require(self.size + size + self._spare)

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
        logger.info("The recording was renamed, and goes on in %s.", self.path)

    def write_budget(self) -> None:
        """Bring the file's header up to date, in which nothing else may have changed."""
        write_header(self._file, self.header)

    def append(self, table: Table, columns: Mapping[str, Array], call: Call = operator.call) -> None:
        """Add rows, whose observations and actions are flat. `call` may leave the chunks that fill to other threads."""
        for name, values in split_columns(self.header.problem, columns).items():
            self.datasets[table.path(name)].append(values, call)

    def put_steps(
        self,
        first_step: int,
        first_run: int,
        parts: Mapping[str, Array],
        filled: int,
        final: bool,
        call: Call = operator.call,
    ) -> None:
        """Write the first `filled` steps of some runs' chunks. Threads may call this at once, for different runs."""
        for name, values in parts.items():
            self.datasets[STEPS.path(name)].put(first_step, values, filled, final, first_run, call)

    def read_steps(self, steps: range, runs: range) -> dict[str, Array]:
        """With observations and actions flat."""
        problem = self.header.problem
        names = [name for column in step_columns(problem) for name in dataset_names(problem, column)]
        parts = {name: self.datasets[STEPS.path(name)].read(steps, runs) for name in names}
        return join_columns(problem, parts, step_columns(problem))

    @property
    def snapshot_bytes(self) -> int:
        return sum(dataset.row_bytes for path, dataset in self.datasets.items() if table_of(path) == SNAPSHOTS)

    @property
    def last_snapshot_step(self) -> int:
        """-1 if there is none."""
        steps = self.datasets[SNAPSHOTS.path("step")]
        return int(steps.read(range(steps.rows - 1, steps.rows))[0]) if steps.rows else -1

    @property
    def test_returns(self) -> Array:
        """Those of the evaluations so far."""
        returns = self.datasets.get(EVALUATIONS.path("total_reward"))
        if returns is None or not returns.rows:
            return np.zeros((0, self.header.runs, 1))
        return returns.read(range(returns.rows))

    def commit(self, steps: int, runs: Mapping[str, Array], final: bool = False) -> None:
        """Make `steps` steps, and all that was appended, visible. `runs` has the columns of that table as it stands."""
        runs = split_columns(self.header.problem, runs)
        counts = Counts(steps, self.datasets[EPISODES.path("run")].rows, self.datasets[SNAPSHOTS.path("step")].rows)
        # Closing at this commit may take two more copies of each part-filled chunk, and the table of runs.
        unfinished = sum(
            (counts.rows(table_of(path), self.header) % one.chunk_rows + one.chunk_rows // 256) * one.row_bytes
            for path, one in self.datasets.items()
            if not final
        )
        self._spare = max(self._spare, _METADATA_BYTES + self._slot_type.itemsize + 2 * unfinished)
        self._reserve(0)
        for dataset in self.datasets.values():
            dataset.flush(final)
        self._journal[1 - self._slot] = journal.pack(self._slot_type, counts, runs)
        self._file.flush()
        self._committed[:] = np.array(counts)
        self._file.flush()
        self.counts = counts
        self._slot = 1 - self._slot
        self._runs = runs
        self._slack = 0  # a flush may cut the file back to its contents
        self.follow()

    def close(self) -> None:
        self.wasteful = self.abandoned > self.size / 4
        self._spare = _METADATA_BYTES // 2
        self._slack = 0
        try:
            for path, dataset in self.datasets.items():
                if table_of(path) != RUNS:
                    dataset.seal(self.counts.rows(table_of(path), self.header))
            for name, values in self._runs.items():
                self.datasets[RUNS.path(name)].overwrite(values)
        finally:
            with self._raw:
                self._file.close()
                self._disk.release()
            checkpoint.discard(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        with contextlib.suppress(*([DiskFull] if error else [])):
            self.close()
