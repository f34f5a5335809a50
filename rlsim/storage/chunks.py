"""The bytes of one chunk. Whichever form it has, a chunk carries a checksum.

A finished chunk is a zlib stream, which any HDF5 reader inflates. A part-filled chunk of a file that is still open is
raw: rewriting it in place then never disturbs the rows that are committed. Its unused end holds their checksum.
"""

import functools
import itertools
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from isal import igzip_lib, isal_zlib

from rlsim.contract.spaces import Array

RAW, DEFLATED = 1, 0  # HDF5's filter masks

_TRAILER = struct.Struct("<II")  # bytes in use, and their CRC
_BLOCK = 0xFFFF  # the longest stored block of a deflate stream
_SAMPLE = 4096
_LARGEST_KEPT = 4 << 20
_DAMAGED = "a chunk fails its checksum"


def corners(box: Sequence[range], chunk: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The first index of each chunk that overlaps a box."""
    edges = (
        range(span.start - span.start % size, span.stop, size) if span else ()
        for span, size in zip(box, chunk, strict=True)
    )
    return itertools.product(*edges)


def _bytes(chunk: Array) -> Any:
    return np.ascontiguousarray(chunk).reshape(-1).view(np.uint8)


def _stored(data: Any) -> Any:
    """A zlib stream of uncompressed blocks: a checksum for the cost of one copy."""
    whole, rest = divmod(len(data), _BLOCK)
    size = 2 + (whole + 1) * 5 + len(data) + 4
    out: Any = np.empty(size, np.uint8)
    last = 2 + whole * (5 + _BLOCK)
    blocks = out[2:last].reshape(whole, 5 + _BLOCK)
    blocks[:, :5] = (0, 0xFF, 0xFF, 0, 0)
    blocks[:, 5:] = data[: whole * _BLOCK].reshape(whole, _BLOCK)
    out[last + 5 : -4] = data[whole * _BLOCK :]
    struct.pack_into("BB", out, 0, 0x78, 0x01)
    struct.pack_into("<BHH", out, last, 1, rest, rest ^ 0xFFFF)
    struct.pack_into(">I", out, size - 4, isal_zlib.adler32(data))
    return out


def _is_noise(chunk: Array, data: Any) -> bool:
    """Deflate saves about a seventh of noisy floats and halves the speed of recording them."""
    if chunk.dtype.kind != "f" or len(data) < 4 * _SAMPLE:
        return False
    sample = data[len(data) // 2 :][:_SAMPLE]
    return len(isal_zlib.compress(sample, 1)) > 0.6 * _SAMPLE


def _is_constant(chunk: Array, data: Any) -> bool:
    words = data.view(f"u{min(chunk.itemsize, 8)}")
    return bool(np.all(words[:: len(words) // 64 + 1] == words[0]) and np.all(words == words[0]))


@functools.lru_cache(16)
def _repeated(value: bytes, count: int) -> bytes:
    """Many columns never change, such as a probability of 0.5."""
    return bytes(isal_zlib.compress(value * count, 1))


def encode(chunk: Array, filled: int, final: bool) -> tuple[Any, int]:
    """The bytes and filter mask for a chunk whose first `filled` rows count. The other rows are overwritten."""
    data = _bytes(chunk)
    used = len(data) // len(chunk) * filled
    if not final and used + _TRAILER.size <= len(data):
        _TRAILER.pack_into(data, len(data) - _TRAILER.size, used, isal_zlib.crc32(data[:used]))
        return data, RAW
    data[used:] = 0
    if _is_constant(chunk, data):
        return _repeated(data[: chunk.itemsize].tobytes(), chunk.size), DEFLATED
    if used == len(data) and _is_noise(chunk, data):
        return _stored(data), DEFLATED
    return isal_zlib.compress(data, 1), DEFLATED


def lengthened(stream: Any) -> bytes:
    """The same zlib stream, five bytes longer: an empty block follows its header."""
    return b"".join([stream[:2], b"\x00\x00\x00\xff\xff", stream[2:]])


def _inflate(stream: bytes, size: int) -> bytes:
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)  # allocates its output once
    try:
        data: bytes = inflater.decompress(stream, size + 1)  # bounded, whatever the stream claims
    except isal_zlib.error as error:
        raise ValueError(_DAMAGED) from error
    if not inflater.eof or len(data) != size:
        raise ValueError(_DAMAGED)
    return data


_inflate_once = functools.lru_cache(4)(_inflate)  # for what is all one value, and so comes again and again


def decode(data: bytes, shape: tuple[int, ...], dtype: Any, rows: int) -> Array:
    """A chunk of which the first `rows` rows are known to be as written. Raises `ValueError` otherwise.

    Its size tells its form, as no zlib stream of the raw size is ever written. HDF5's filter mask does not: in the
    writer's process it is the one from before the latest write.
    """
    size = math.prod(shape) * dtype.itemsize
    if len(data) != size:
        data = (_inflate_once if 100 * len(data) < size <= _LARGEST_KEPT else _inflate)(data, size)
    else:
        used, checksum = _TRAILER.unpack(data[-_TRAILER.size :].rjust(_TRAILER.size, b"\0"))
        if used < size // shape[0] * rows or isal_zlib.crc32(memoryview(data)[:used]) != checksum:
            raise ValueError(_DAMAGED)
    return np.frombuffer(data, dtype).reshape(shape)
