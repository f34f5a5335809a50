"""The two ends of a recording's life under its lock: it appears whole, and is left compact."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlsim.contract.errors import InputError
from rlsim.storage import checkpoint
from rlsim.storage.copy import copy_start
from rlsim.storage.create import create
from rlsim.storage.disk_space import DiskFull
from rlsim.storage.format import Dataset
from rlsim.storage.header import Header
from rlsim.storage.lock import WriteLock, unwritable
from rlsim.storage.reader import Reader
from rlsim.storage.writer import Writer


@contextlib.contextmanager
def new_recording(
    lock: WriteLock, shown: Path, header: Header, extra: Iterable[Dataset] = (), chunk_runs: int = 1
) -> Iterator[Writer]:
    """Make the first commit inside the block. The file then takes its name."""
    try:
        create(lock.draft, header, extra, chunk_runs)
        with Writer(lock.draft, header) as writer:
            yield writer
    except (OSError, DiskFull) as error:
        raise unwritable(shown, error) from None
    checkpoint.discard(lock.path)  # of a killed run that this one replaces
    lock.publish()


def compact(lock: WriteLock, closed: Writer) -> None:
    """Copy the file if much of it is unused, as a slow run leaves behind the raw copies of its part-filled chunks."""
    if closed.wasteful and closed.path == lock.path:
        with contextlib.suppress(InputError):
            copy_start(Reader(lock.path), lock.draft)
            lock.publish()
