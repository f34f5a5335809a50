"""What the table of episodes says of each run, in memory that does not grow with the table."""

from collections.abc import Iterator

import numpy as np

from rlsim.contract.spaces import Array
from rlsim.runs.recording import Recording
from rlsim.storage.episodes import ends_of

WINDOW = 100  # episodes over which a return counts as reached


def ranks(runs: Array, count: int) -> tuple[Array, Array]:
    """The order that groups episodes by run, and in that order each one's place within its run."""
    order = np.argsort(runs.astype(np.min_scalar_type(count)), kind="stable")
    sizes = np.bincount(runs, minlength=count)
    return order, np.arange(len(runs)) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def numbered(recording: Recording, names: list[str]) -> Iterator[dict[str, Array]]:
    """Blocks of the table, grouped by run, with the columns named, "run", and "number" within the run."""
    earlier = np.zeros(recording.runs, np.int64)
    for block in recording.episode_blocks(["run", *names]):
        order, places = ranks(block["run"], recording.runs)
        rows = {name: values[order] for name, values in block.items()}
        yield rows | {"number": places + earlier[rows["run"]]}
        earlier += np.bincount(rows["run"], minlength=recording.runs)


def final_returns(recording: Recording, window: int = WINDOW, column: str = "total_reward") -> Array:
    """Each run's mean return, or other column, over its last `window` episodes, or those it has; NaN if none."""
    counts, sums = np.zeros(recording.runs, np.int64), np.zeros(recording.runs)
    for block in recording.episode_blocks(["run", column], backward=True):
        runs, returns = block["run"][::-1], block[column][::-1]
        order, places = ranks(runs, recording.runs)
        wanted = order[places + counts[runs[order]] < window]
        sums += np.bincount(runs[wanted], returns[wanted], recording.runs)
        counts += np.bincount(runs[wanted], minlength=recording.runs)
        if counts.min() == window:
            break
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def solved_at(recording: Recording, threshold: float) -> tuple[Array, Array]:
    """For each run, how many episodes and steps it had played when its mean return over `WINDOW` episodes first
    reached the threshold; -1 if it never did."""
    episodes, steps = np.full((2, recording.runs), -1)
    if not any(block["total_reward"].max() >= threshold for block in recording.episode_blocks(["total_reward"])):
        return episodes, steps
    held: dict[str, Array] = {}  # the latest episodes of the runs that are still unsolved
    for block in numbered(recording, ["total_reward", "start", "length"]):
        rows = {name: np.concatenate([held.get(name, values[:0]), values]) for name, values in block.items()}
        order, places = ranks(rows["run"], recording.runs)
        rows = {name: values[order] for name, values in rows.items()}
        sums = np.concatenate([[0.0], np.cumsum(rows["total_reward"])])
        full = np.flatnonzero((places >= WINDOW - 1) & (episodes[rows["run"]] < 0))
        reached = full[sums[full + 1] - sums[full + 1 - WINDOW] >= threshold * WINDOW]
        runs, firsts = np.unique(rows["run"][reached], return_index=True)
        episodes[runs] = rows["number"][reached[firsts]] + 1
        steps[runs] = ends_of(rows, recording.envs)[reached[firsts]]
        if episodes.min() >= 0:
            break
        recent = places > np.bincount(rows["run"])[rows["run"]] - WINDOW
        held = {name: values[recent & (episodes[rows["run"]] < 0)] for name, values in rows.items()}
    return episodes, steps
