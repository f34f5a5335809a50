"""One number for each run, by which recordings are compared. `--keep summary` gives the same numbers as full steps."""

import bisect

import numpy as np

from rlsim.analysis.returns import final_returns, solved_at
from rlsim.contract.spaces import Array
from rlsim.history.history import History
from rlsim.recording.format import MARKS


def _sum_from(history: History, name: str, step: int) -> Array:
    total = np.zeros(history.runs)
    for _, block in history.blocks([name], steps=slice(step, None)):
        total += np.nansum(block[name], axis=0)
    return total


def final_rewards(history: History) -> Array:
    """The mean reward a step over the last tenth, or the little more that starts on a row of `totals/`."""
    row = bisect.bisect_right(MARKS, int(history.lengths.min()) * 9 // 10) - 1
    first, total = MARKS[row] if row >= 0 else 0, history.read("runs/total_reward")
    if first and history.header.keep == "summary":
        total = total - history.read("totals/reward", range(row, row + 1))[0]
    elif first:
        total = _sum_from(history, "reward", first)
    rates: Array = total / np.maximum(history.lengths - first, 1)
    return rates


def returns_so_far(history: History) -> Array:
    """`final_returns`, where a run that is still in its first episode has the reward of that."""
    finals = final_returns(history)
    return np.where(np.isnan(finals), history.read("runs/total_reward"), finals)


def total_regret(history: History) -> Array | None:
    """None unless the environment reports regret. The last snapshot holds most or all of it."""
    if "regret" not in history.problem.info:
        return None
    path, last = "snapshots/engine/total_info", history.counts.snapshots - 1
    if last < 0 or path not in history.columns:
        return _sum_from(history, "info/regret", 0)
    rows = history.read_many(["snapshots/step", path], range(last, last + 1))
    before: Array = rows[path][0][:, history.problem.info.index("regret")]
    return before + _sum_from(history, "info/regret", int(rows["snapshots/step"][0]))


def steps_to_solve(history: History) -> Array | None:
    """NaN for a run that did not solve it. None unless the problem says what solving is."""
    if history.problem.solved is None:
        return None
    steps = solved_at(history, history.problem.solved)[1]
    return np.where(steps < 0, np.nan, steps)
