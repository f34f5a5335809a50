"""The two ways in which a recording is opened. Neither takes HDF5's file lock, so a reader never blocks a writer."""

import contextlib
import ctypes
import os
from pathlib import Path
from typing import Any

import h5py

_READ_ATTEMPTS = 8


def _access(locking: bool = False) -> Any:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    if not locking:
        access.set_file_locking(False, True)
    return access


def open_to_write(path: Path) -> Any:
    access = _access()
    access.set_libver_bounds(h5py.h5f.LIBVER_V110, h5py.h5f.LIBVER_V110)
    # In one call: a kill between opening and switching to single-writer mode would leave a file that nothing opens.
    return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDWR | h5py.h5f.ACC_SWMR_WRITE, access))


def _open_to_read(path: Path, unclosed: bool, access: Any) -> Any:
    if unclosed:
        # HDF5 takes a bad checksum for a write in progress, and by default waits over a minute for it to end.
        # h5py has no call for this, and on Windows does not expose HDF5's, so damage is reported slowly there.
        with contextlib.suppress(AttributeError):
            ctypes.PyDLL(h5py.h5p.__file__).H5Pset_metadata_read_attempts(ctypes.c_int64(access.id), _READ_ATTEMPTS)
    return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY | h5py.h5f.ACC_SWMR_READ * unclosed, access))


def open_to_read(path: Path, unclosed: bool) -> Any:
    try:
        return _open_to_read(path, unclosed, _access())
    except OSError:  # HDF5 insists on one way of locking a file that this process also has open through h5py
        return _open_to_read(path, unclosed, _access(locking=True))
