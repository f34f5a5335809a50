"""A snapshot kept beside a live recording, so that a killed run need not be simulated again from far back.

Snapshots in the file must stay a small share of it, which can leave hours between them. This one is overwritten
rather than added, and is deleted when the file closes. It is only a cache: without it, nothing is lost but time.
"""

import contextlib
import hashlib
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rlsim.contract.spaces import Array
from rlsim.storage.format import SNAPSHOTS
from rlsim.storage.header import Header
from rlsim.storage.lock import beside, replacing


def _paths(recording: Path) -> tuple[Path, Path]:
    return beside(recording.resolve(), "state"), beside(recording.resolve(), "state-part")


def _identity(header: Header) -> str:
    return hashlib.sha256("".join(header.as_json).encode()).hexdigest()


def save(recording: Path, header: Header, step: int, snapshot: Mapping[str, Array]) -> None:
    try:
        with replacing(*_paths(recording)) as file:
            fields = {SNAPSHOTS.path(name): values for name, values in snapshot.items()}
            np.savez(file, allow_pickle=False, identity=_identity(header), step=step, **fields)
    except OSError:  # the recording needs the room more
        discard(recording)


def load(recording: Path, header: Header, steps: range, runs: range) -> tuple[int, dict[str, Array]] | None:
    """Its step and some runs' rows, if it is whole, of this recording, and of one of the steps."""
    with (
        contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        np.load(_paths(recording)[0]) as saved,
    ):
        if str(saved["identity"]) == _identity(header) and int(saved["step"]) in steps:
            names = [path.partition("/")[2] for path in saved.files if "/" in path]
            return int(saved["step"]), {name: saved[SNAPSHOTS.path(name)][runs.start : runs.stop] for name in names}
    return None


def discard(recording: Path) -> None:
    for path in _paths(recording):
        with contextlib.suppress(OSError):
            path.unlink()
