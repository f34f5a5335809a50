"""The table `runs/` as of each commit, for readers of a file that is live or was killed.

The dataset `journal` has two slots, written in turn, so that the one matching `committed` is always whole.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlsim.contract.spaces import Array
from rlsim.storage.format import RUNS, Counts, datasets
from rlsim.storage.header import Header


def slot_type(header: Header) -> Any:
    table = [(one.name, one.dtype, (header.runs, *one.cell)) for one in datasets(header) if one.table == RUNS]
    return np.dtype([("checksum", "<u4"), ("committed", "<i8", 3), *table])


def pack(kind: Any, counts: Counts, runs: Mapping[str, Array]) -> Array:
    slot = np.zeros(1, kind)
    for name, values in {"committed": counts, **runs}.items():
        slot[name] = values
    data = slot.view(np.uint8)
    slot["checksum"] = zlib.crc32(data[4:].data)
    return data


def find(kind: Any, slots: Array, counts: Counts) -> tuple[int, dict[str, Array]]:
    """The slot that matches the counts, and its table."""
    for index, data in enumerate(slots):
        slot = data.view(kind)[0]
        if slot["checksum"] == zlib.crc32(data[4:].data) and tuple(slot["committed"]) == counts:
            return index, {name: slot[name] for name in kind.names[2:]}
    raise ValueError("its journal does not match its count of committed steps")
