"""The first bytes of an HDF5 file, which say whether a writer has it open and how long it should be."""

import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rlsim.contract.errors import InputError

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_FIELDS = struct.Struct("<8sBxxB16xQ")  # signature, version, flags, end of file
_SINGLE_WRITER = 4  # one of the flags
_ENTRY = struct.Struct("<H6xQ")  # of a global heap: number and size
_HEAP_WITHIN = 1 << 16  # `format` is written first, so its heap is near the start


class Superblock(NamedTuple):
    flags: int
    size: int

    @property
    def unclosed(self) -> bool:
        """Whether a writer has the file open, or died with it open."""
        return self.flags != 0

    @property
    def foreign_writer(self) -> bool:
        """Whether that writer is not rlsim, which always writes in single-writer mode."""
        return self.unclosed and not self.flags & _SINGLE_WRITER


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
    return _parse(start)


def superblock_of(file: BinaryIO) -> Superblock:
    """Of an open file that is known to be HDF5."""
    file.seek(0)
    return _parse(file.read(_FIELDS.size))


def _parse(start: bytes) -> Superblock:
    _, version, flags, size = _FIELDS.unpack(start)
    return Superblock(flags, size) if version >= 2 else Superblock(0, 0)


def require_sound_heap(path: Path) -> None:
    """Raises `ValueError` if the heap that holds the attribute `format` is damaged.

    That heap has no checksum, and HDF5 loops for ever on one whose sizes do not add up.
    """
    with path.open("rb") as file:
        start = file.read(_HEAP_WITHIN)
        if (place := start.find(b"GCOL\x01")) < 0:
            return
        file.seek(place + 8)
        end = place + int.from_bytes(file.read(8), "little")
        place = place + _ENTRY.size
        for _ in range(2**16):
            if place + _ENTRY.size > end:
                break
            file.seek(place)
            number, size = _ENTRY.unpack(file.read(_ENTRY.size).ljust(_ENTRY.size, b"\0"))
            place += (_ENTRY.size + -(-size // 8) * 8) if number else size or 2**64  # number 0 is the free space
            if place > end:
                raise ValueError("its heap of text does not add up")
