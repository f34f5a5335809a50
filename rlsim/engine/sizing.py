"""How runs are divided among shards and steps among blocks, and whether they fit in memory. No value depends on it."""

import math

import attrs

from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.engine.workers import default_threads

_LANES = 256  # fewer would cost more Python for each step; more, the cache
_BLOCK_SECONDS = 0.1
_BLOCK_STEPS = 4_000_000  # over all runs; bounds the episodes that wait in memory
_COPIES_HELD = 3  # of what the runs hold: their own, a snapshot to replay from, and the next


def runs_per_shard(runs: int, threads: int | None, copies: int = 1) -> int:
    """Enough to fill vectors and chunks, few enough to occupy every thread."""
    threads = threads or default_threads()
    shards = min(math.ceil(runs * copies / _LANES), max(32, 4 * threads))
    each = math.ceil(runs / (math.ceil(shards / threads) * threads))
    return each if each < 64 else min(runs, math.ceil(each / 16) * 16)


@attrs.define
class Pace:
    """How many ticks to play in a block, so that it takes about `_BLOCK_SECONDS`."""

    lanes: int
    ticks: int = 16

    def observe(self, ticks: int, seconds: float) -> None:
        """A block that was cut short, and quick, says little."""
        if ticks == self.ticks or seconds > 2 * _BLOCK_SECONDS:
            fitting = ticks * _BLOCK_SECONDS / max(seconds, 1e-6)
            self.ticks = max(1, int(min(fitting, 16 * self.ticks, _BLOCK_STEPS / self.lanes)))


def require_memory(problem: Problem, plugin_bytes: int, runs: int, copies: int) -> None:
    """`plugin_bytes` is the size of one run's state, memory and notes."""
    tally_bytes = 24 * problem.choices if problem.bandit else 0
    needed = _COPIES_HELD * runs * (plugin_bytes + tally_bytes + copies * (40 * problem.observations.size + 150))
    if needed < 300 << 20:
        return
    import psutil

    if needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{runs:,} runs need {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            "Use fewer runs, or settings that make the policy or a buffer smaller."
        )
