"""What the table of episodes says of each run, in memory that does not grow with the table."""

from collections.abc import Iterator

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.history.episodes import episode_blocks
from rlsim.history.history import History

WINDOW = 100  # episodes over which a return counts as reached


def _runs_of(history: History, block: dict[str, Array]) -> Array:
    runs = block["episodes/run"]
    if len(runs) and not 0 <= runs.min() <= runs.max() < history.runs:
        raise InputError(f"{history.path} is damaged: it holds an episode of a run that it does not have.")
    return runs


def ranks(runs: Array, count: int) -> tuple[Array, Array]:
    """The order that groups episodes by run, and in that order each one's place within its run."""
    order = np.argsort(runs.astype(np.min_scalar_type(count)), kind="stable")
    sizes = np.bincount(runs, minlength=count)
    return order, np.arange(len(runs)) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def numbered(history: History, names: list[str]) -> Iterator[dict[str, Array]]:
    """Blocks of the table, grouped by run, with the columns named, "run", and "number" within the run."""
    seen = np.zeros(history.runs, np.int64)
    for block in episode_blocks(history, [f"episodes/{name}" for name in ("run", *names)]):
        order, places = ranks(_runs_of(history, block), history.runs)
        rows = {path.removeprefix("episodes/"): values[order] for path, values in block.items()}
        yield rows | {"number": places + seen[rows["run"]]}
        seen += np.bincount(rows["run"], minlength=history.runs)


def final_returns(history: History, window: int = WINDOW) -> Array:
    """Each run's mean return over its last `window` episodes, or over those it has; NaN if it has none."""
    counts, sums = np.zeros(history.runs, np.int64), np.zeros(history.runs)
    for span in reversed(list(history.spans("episodes/run", range(history.counts.episodes), 1 << 17))):
        block = history.read_many(["episodes/run", "episodes/total_reward"], span)
        runs, returns = _runs_of(history, block)[::-1], block["episodes/total_reward"][::-1]
        order, places = ranks(runs, history.runs)
        wanted = order[places + counts[runs[order]] < window]
        sums += np.bincount(runs[wanted], returns[wanted], history.runs)
        counts += np.bincount(runs[wanted], minlength=history.runs)
        if counts.min() == window:
            break
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def solved_at(history: History, threshold: float) -> tuple[Array, Array]:
    """For each run, how many episodes and steps it had played when its mean return over `WINDOW` episodes first
    reached the threshold; -1 if it never did."""
    episodes, steps = np.full((2, history.runs), -1)
    if not any(
        block["episodes/total_reward"].max() >= threshold
        for block in episode_blocks(history, ["episodes/total_reward"])
    ):
        return episodes, steps
    held: dict[str, Array] = {}  # the latest episodes of the runs that are still unsolved
    for block in numbered(history, ["total_reward", "start", "length"]):
        rows = {name: np.concatenate([held.get(name, values[:0]), values]) for name, values in block.items()}
        order, places = ranks(rows["run"], history.runs)
        rows = {name: values[order] for name, values in rows.items()}
        sums = np.concatenate([[0.0], np.cumsum(rows["total_reward"])])
        full = np.flatnonzero((places >= WINDOW - 1) & (episodes[rows["run"]] < 0))
        reached = full[sums[full + 1] - sums[full + 1 - WINDOW] >= threshold * WINDOW]
        runs, firsts = np.unique(rows["run"][reached], return_index=True)
        episodes[runs], steps[runs] = (
            rows["number"][reached[firsts]] + 1,
            (rows["start"] + rows["length"])[reached[firsts]],
        )
        if episodes.min() >= 0:
            break
        recent = places > np.bincount(rows["run"])[rows["run"]] - WINDOW
        held = {name: values[recent & (episodes[rows["run"]] < 0)] for name, values in rows.items()}
    return episodes, steps
