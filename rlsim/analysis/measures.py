"""One number for each run, by which recordings are compared. A summary gives the same numbers as full steps."""

import numpy as np

from rlsim.analysis.returns import final_returns, solved_at
from rlsim.contract.spaces import Array
from rlsim.runs.recording import Recording
from rlsim.storage.format import summary_rows, summary_step


def _sum_from(recording: Recording, name: str, step: int) -> Array:
    total = np.zeros(recording.runs)
    for _, block in recording.blocks([name], steps=slice(step, None)):
        total += np.nansum(block[name], axis=0)
    return total


def last_tenth(recording: Recording) -> int:
    """The first step of the shortest run's, or the one a little earlier at which a summary has totals."""
    rows = summary_rows(recording.header, int(recording.lengths.min()) * 9 // 10)
    return summary_step(recording.header, rows - 1) if rows else 0


def final_rewards(recording: Recording) -> Array:
    """The mean reward a step over the last tenth."""
    first = last_tenth(recording)
    total = recording.total_rewards
    if first and recording.keeps_steps:
        total = _sum_from(recording, "reward", first)
    elif first:
        total = total - recording.total_at("reward", first)
    rates: Array = total / np.maximum(recording.lengths - first, 1)
    return rates


def returns_so_far(recording: Recording) -> Array:
    """`final_returns`, where a run that is still in its first episode has the reward of that."""
    finals = final_returns(recording)
    return np.where(np.isnan(finals), recording.total_rewards, finals)


def total_regret(recording: Recording) -> Array | None:
    """None unless the environment reports regret. The last snapshot holds most or all of it."""
    if "regret" not in recording.problem.info:
        return None
    if not (latest := recording.latest_totals("total_info")):
        return _sum_from(recording, "info/regret", 0)
    step, (totals,) = latest
    before: Array = totals[:, recording.problem.info.index("regret")]
    return before + _sum_from(recording, "info/regret", step)


def steps_to_solve(recording: Recording) -> Array | None:
    """NaN for a run that did not solve it. None unless the problem says what solving is."""
    if recording.problem.solved is None:
        return None
    steps = solved_at(recording, recording.problem.solved)[1]
    return np.where(steps < 0, np.nan, steps)
