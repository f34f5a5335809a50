"""Makes a killed run's file an ordinary one, which every HDF5 tool opens."""

import contextlib
from pathlib import Path
from typing import Any

from rlsim.contract.errors import InputError, RunError, logger
from rlsim.runs.continuation import is_unchanged, started
from rlsim.runs.recorder import Recorder
from rlsim.runs.recording import Recording, Source
from rlsim.storage import checkpoint
from rlsim.storage.copy import copy_start
from rlsim.storage.lock import write_lock
from rlsim.storage.writer import Writer


def _add_last_snapshot(recording: Recording, copy: Path) -> None:
    """That takes the plugins. The file is whole without it, as snapshots are only a cache."""
    with contextlib.suppress(InputError, RunError), started(recording) as again:
        if is_unchanged(again):
            again.seek(recording.steps, trust_snapshots=True)
            with Writer(copy, recording.header) as writer:
                Recorder(again.simulation, writer).snapshot()
                writer.commit(recording.steps, again.simulation.run_columns(), final=True)


def recover(recording: Source, *, plugins: Any = ()) -> Recording:
    """Make a killed run's file an ordinary one, which other tools can open."""
    recording = Recording(recording, plugins)
    with write_lock(recording.path, replace=True) as lock:
        recording = Recording(recording)  # as it stands now that nothing else can write it
        if recording.reader.unclosed:
            copy_start(recording.reader, lock.draft)
            _add_last_snapshot(recording, lock.draft)
            lock.publish()
            checkpoint.discard(lock.path)
        else:
            logger.info("%s was closed properly, so there is nothing to recover.", recording.path)
    return Recording(recording)
