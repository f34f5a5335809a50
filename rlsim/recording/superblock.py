"""The first bytes of an HDF5 file, which say whether a writer has it open and how long it should be."""

import struct
from pathlib import Path
from typing import NamedTuple

from rlsim.contract.errors import InputError

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_FIELDS = struct.Struct("<8sBxxB16xQ")  # signature, version, flags, end of file


class Superblock(NamedTuple):
    unclosed: bool  # a writer has the file open, or died with it open
    size: int


def read_superblock(path: Path) -> Superblock:
    try:
        with path.open("rb") as file:
            start = file.read(_FIELDS.size)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not start:
        raise InputError(f"{path} is empty, so it is not an rlsim recording.")
    if not _SIGNATURE.startswith(start[:8]):
        raise InputError(f"{path} is not an HDF5 file, so it is not an rlsim recording.")
    if len(start) < _FIELDS.size:
        raise InputError(f"{path} is truncated: it has only {len(start)} bytes. Copy it again.")
    _, version, flags, size = _FIELDS.unpack(start)
    return Superblock(flags != 0, size) if version >= 2 else Superblock(False, 0)
