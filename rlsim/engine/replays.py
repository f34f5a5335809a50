"""Leaves replay buffers out of a snapshot, and fills them in again from the recorded steps."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from rlsim.contract.spaces import Array
from rlsim.engine import trees
from rlsim.parts.replay import Replay


def find_replays(notes: Any, path: str = "agent") -> Iterator[tuple[str, Replay]]:
    if isinstance(notes, Replay):
        yield path, notes
    elif hasattr(notes, "_fields"):
        for name, member in zip(notes._fields, notes, strict=True):
            yield from find_replays(member, f"{path}/{name}")


def _checksums(fields: Iterable[Array]) -> Array:
    """One for each run."""
    sums = []
    for rows in zip(*fields, strict=True):
        total = 0
        for row in rows:
            total = zlib.crc32(row, total)
        sums.append(total)
    return np.array(sums, np.int64)


def without_steps(snapshot: Mapping[str, Array], paths: Iterable[str]) -> dict[str, Array]:
    """With a checksum in place of each buffer's steps."""
    rest = dict(snapshot)
    for path in paths:
        if names := [name for name in rest if name.startswith(f"{path}/steps/")]:
            rest[f"{path}/checksum"] = _checksums([np.ascontiguousarray(rest.pop(name)) for name in names])
    return rest


def with_steps(
    snapshot: Mapping[str, Array], path: str, empty: Replay, blocks: Iterable[Any], runs: slice
) -> dict[str, Array] | None:
    """The inverse, from blocks of transitions of which `runs` are ours. None if the buffer held something else."""
    whole = dict(snapshot)
    checksums = whole.pop(f"{path}/checksum")
    added = whole[f"{path}/added"][:, 0]
    capacity = len(empty.steps.reward)
    fields = {name[1:]: np.repeat(rows[None], len(added), 0) for name, rows in trees.leaves(empty.steps) if rows.size}
    for block in blocks:
        numbers = np.array(block.steps)[:, None]
        row, run = np.nonzero((added - capacity <= numbers) & (numbers < added))
        for name, values in fields.items():
            if (recorded := getattr(block, name)) is not None:
                values[run, numbers[row, 0] % capacity] = recorded[:, runs][row, run]
    if not np.array_equal(_checksums(fields.values()), checksums):
        return None
    return whole | {f"{path}/steps/{name}": values for name, values in fields.items()}
