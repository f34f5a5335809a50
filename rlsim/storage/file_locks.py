"""Locks on a recording's own bytes, which stay with it when it is renamed.

Windows needs none of this: there, an open file can be neither renamed nor deleted.
"""

import contextlib
import struct
import sys
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_RANGE_LOCK = struct.Struct("hhqqi")  # Linux's struct flock: kind, whence, start, length, process
_LIVE_BYTE = 2**62  # far past any data


def mark_live(file: BinaryIO) -> None:
    """Tell other processes that a writer has this file, until it closes the file or dies."""
    with contextlib.suppress(OSError):  # a file system without locks
        if sys.platform == "linux":  # a kind of lock that HDF5 does not use, so no reader is taken for a writer
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, _RANGE_LOCK.pack(fcntl.F_RDLCK, 0, _LIVE_BYTE, 1, 0))
        elif sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_SH)


def is_marked_live(path: Path) -> bool:
    """For a file that is not closed."""
    if sys.platform != "linux":
        return sys.platform != "win32" and is_open_elsewhere(path)
    with contextlib.suppress(OSError), path.open("rb") as file:
        holder = fcntl.fcntl(file, fcntl.F_OFD_GETLK, _RANGE_LOCK.pack(fcntl.F_WRLCK, 0, _LIVE_BYTE, 1, 0))
        kind, _, start, _, _ = _RANGE_LOCK.unpack(holder)
        return bool(kind != fcntl.F_UNLCK and start == _LIVE_BYTE)
    return False


def is_open_elsewhere(path: Path) -> bool:
    """Whether a program holds the lock that HDF5 takes by default. Where that cannot be told, it may."""
    if sys.platform == "win32":
        return True
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return True
    return False
