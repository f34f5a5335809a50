"""Reads the table of episodes in order, a stretch of steps at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

from rlsim.contract.spaces import Array
from rlsim.recording.reader import Reader

_ROWS = 1 << 18
_KEYS = ("episodes/run", "episodes/start", "episodes/length")


def episode_blocks(reader: Reader, paths: Iterable[str], first: int = 0) -> Iterator[dict[str, Array]]:
    """Some columns of the table from a row on, in constant memory."""
    paths = list(dict.fromkeys(paths))
    size = min(_ROWS, (32 << 20) // sum(reader.columns[path].cell_bytes for path in paths))
    for span in reader.spans(
        max(paths, key=lambda path: reader.columns[path].cell_bytes), range(first, reader.counts.episodes), size
    ):
        yield reader.read_many(paths, span)


class EpisodeCursor:
    """Hands out the episodes of some runs that end after a step, in order."""

    def __init__(self, reader: Reader, step: int, runs: range, paths: Iterable[str] | None = None) -> None:
        paths = [*_KEYS, *(reader.below("episodes") if paths is None else paths)]
        self._blocks = episode_blocks(reader, paths, reader.episodes_by(step) if step else 0)
        self._runs, self._all = runs, len(runs) == reader.header.runs
        self._held = reader.read_many(dict.fromkeys(paths), range(0))
        self._ends = self._held["episodes/start"]

    def until(self, step: int) -> dict[str, Array]:
        """Those not yet handed out that end within the first `step` steps."""
        pieces = []
        while True:
            count = int(np.searchsorted(self._ends, step, side="right"))
            piece = {path: rows[:count] for path, rows in self._held.items()}
            if not self._all:
                ours = (piece["episodes/run"] >= self._runs.start) & (piece["episodes/run"] < self._runs.stop)
                piece = {path: rows[ours] for path, rows in piece.items()}
            pieces.append(piece)
            self._held, self._ends = {path: rows[count:] for path, rows in self._held.items()}, self._ends[count:]
            if len(self._ends) or (block := next(self._blocks, None)) is None:
                return (
                    piece
                    if len(pieces) == 1
                    else {path: np.concatenate([one[path] for one in pieces]) for path in piece}
                )
            self._held, self._ends = block, block["episodes/start"] + block["episodes/length"]
