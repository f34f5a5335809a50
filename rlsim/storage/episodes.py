"""Reads the table of episodes in order, a stretch of steps at a time."""

import bisect
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from rlsim.contract.spaces import Array
from rlsim.storage.format import EPISODES
from rlsim.storage.reader import Reader

_ROWS = 1 << 18
_BYTES = 32 << 20


def ends_of(episodes: Mapping[str, Array], envs: int) -> Array:
    """The step after each episode's last."""
    return np.asarray(episodes["start"] + (episodes["length"] - 1) * envs + 1)


def episodes_by(reader: Reader, step: int) -> int:
    """How many episodes ended within the first `step` steps."""

    def end(row: int) -> int:
        return int(ends_of(reader.read(EPISODES, ["start", "length"], range(row, row + 1)), reader.header.envs)[0])

    count = reader.counts.episodes
    return count if step >= reader.counts.steps else bisect.bisect_right(range(count), step, key=end)


def episode_blocks(
    reader: Reader, names: Iterable[str], first: int = 0, backward: bool = False
) -> Iterator[dict[str, Array]]:
    """Some datasets of the table from a row on, in constant memory. `backward` gives the last block first."""
    sizes = {name: reader.dataset(EPISODES.path(name)).cell_bytes for name in names}
    rows = min(_ROWS, _BYTES // sum(sizes.values()))
    spans = list(reader.spans(EPISODES, max(sizes, key=sizes.__getitem__), range(first, reader.counts.episodes), rows))
    for span in reversed(spans) if backward else spans:
        yield reader.read(EPISODES, sizes, span)


def _rows(table: Mapping[str, Array], rows: slice | Array) -> dict[str, Array]:
    return {name: values[rows] for name, values in table.items()}


class EpisodeCursor:
    """Hands out the episodes of some runs that end after a step, in order."""

    def __init__(self, reader: Reader, step: int, runs: range, names: Iterable[str] | None = None) -> None:
        names = ["run", "start", "length", *(reader.declared(EPISODES) if names is None else names)]
        self._blocks = episode_blocks(reader, names, episodes_by(reader, step) if step else 0)
        self._runs = runs if len(runs) < reader.header.runs else None
        self._waiting = reader.read(EPISODES, names, range(0))
        self._envs = reader.header.envs
        self._ends = ends_of(self._waiting, self._envs)

    def until(self, step: int) -> dict[str, Array]:
        """Those not yet handed out that end within the first `step` steps."""
        pieces = [self._take(step)]
        while not len(self._ends) and (block := next(self._blocks, None)):
            self._waiting = block
            self._ends = ends_of(block, self._envs)
            pieces.append(self._take(step))
        if len(pieces) == 1:
            return pieces[0]
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def _take(self, step: int) -> dict[str, Array]:
        count = int(np.searchsorted(self._ends, step, side="right"))
        taken = _rows(self._waiting, slice(count))
        self._waiting = _rows(self._waiting, slice(count, None))
        self._ends = self._ends[count:]
        if self._runs is None:
            return taken
        return _rows(taken, (taken["run"] >= self._runs.start) & (taken["run"] < self._runs.stop))
