"""How runs are divided among tiles, and whether they fit in memory."""

import math
from collections.abc import Mapping
from typing import Any

from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.engine import banks
from rlsim.engine.crew import default_threads

_LANES = 256  # fewer would cost more Python for each step; more, the cache


def team_width(runs: int, threads: int | None) -> int:
    """How many runs share a tile: enough to fill vectors and chunks, few enough to occupy every thread."""
    threads = threads or default_threads()
    teams = min(math.ceil(runs / _LANES), max(32, 4 * threads))
    width = math.ceil(runs / (math.ceil(teams / threads) * threads))
    return width if width < 64 else min(runs, math.ceil(width / 16) * 16)


def require_memory(problem: Problem, examples: Mapping[str, Any], runs: int) -> None:
    """`examples` are one run's state, memory and notes."""
    held = sum(getattr(leaf, "nbytes", 8) for example in examples.values() for _, leaf in banks.leaves(example, ""))
    size = held + 24 * problem.choices * problem.bandit + 40 * problem.observations.size + 150  # with the engine's own
    if size * runs > 100 << 20:
        import psutil

        if 3 * size * runs > (
            free := psutil.virtual_memory().available
        ):  # with a snapshot to replay from, and the next
            raise InputError(
                f"{runs:,} runs need {3 * size * runs / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
                "Use fewer runs, or settings that make the policy smaller."
            )
