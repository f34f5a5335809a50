"""One number for each run, by which recordings are compared. A summary gives the same numbers as full steps."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from rlsim.analysis.returns import WINDOW, final_returns, solved_at
from rlsim.contract.errors import InputError, unknown
from rlsim.contract.spaces import Array
from rlsim.runs.recording import Recording
from rlsim.storage.format import summary_rows, summary_step

_WHOLE = "whole:"


@attrs.frozen
class Measure:
    words: str
    of: Callable[[Recording], Array]
    lower_is_better: bool = False


def _sum_from(recording: Recording, name: str, step: int) -> Array:
    """Of "reward" or an "info/…"."""
    if name == "reward" and not step:
        return recording.total_rewards
    if name == "reward" and not recording.keeps_steps:
        return recording.total_rewards - recording.total_at(name, step)
    total = np.zeros(recording.runs)
    latest = None if name == "reward" or (step and recording.keeps_steps) else recording.latest_totals("total_info")
    if latest and latest[0] >= step:  # the last snapshot holds most or all of it
        totals = latest[1][0][:, recording.problem.info.index(name.removeprefix("info/"))]
        totals = totals - recording.total_at(name, step) if step else totals
        if not np.isnan(totals).any():
            step = latest[0]
            total += totals
    for _, block in recording.blocks([name], steps=slice(step, None)):
        total += np.nansum(block[name], axis=0)
    return total


def last_tenth(recording: Recording) -> int:
    """The first step of the shortest run's, or the one a little earlier at which a summary has totals."""
    rows = summary_rows(recording.header, int(recording.lengths.min()) * 9 // 10)
    return summary_step(recording.header, rows - 1) if rows else 0


def mean_a_step(recording: Recording, name: str, whole: bool = False) -> Array:
    """Over the last tenth, or the whole run."""
    first = 0 if whole else last_tenth(recording)
    steps = (recording.lengths - first) * (recording.played / np.maximum(recording.lengths, 1))
    rates: Array = _sum_from(recording, name, first) / np.maximum(steps, 1)
    return rates


def mean_an_episode(recording: Recording, column: str, whole: bool = False) -> Array:
    """Over the last ones, or all. A run that is still in its first has the reward and the length of that."""
    means = final_returns(recording, 2**62 if whole else WINDOW, column)
    so_far = {"total_reward": recording.total_rewards, "length": recording.lengths / recording.envs}
    if column not in so_far and np.isnan(means).any():
        raise InputError(f"A run of {recording.path} has no {column}: it has finished no episode, or that is NaN.")
    return np.where(np.isnan(means), so_far.get(column, 0), means)


def total_regret(recording: Recording) -> Array | None:
    """None unless the environment reports regret."""
    return _sum_from(recording, "info/regret", 0) if "regret" in recording.problem.info else None


def steps_to_solve(recording: Recording) -> Array | None:
    """NaN for a run that did not solve it. None unless the problem says what solving is."""
    if recording.problem.solved is None:
        return None
    steps = solved_at(recording, recording.problem.solved)[1]
    return np.where(steps < 0, np.nan, steps)


def _steps_until_solved(recording: Recording) -> Array:
    steps = steps_to_solve(recording)
    assert steps is not None
    return np.where(np.isnan(steps), recording.lengths, steps)


def _names(recording: Recording) -> set[str]:
    problem = recording.problem
    names = {"final", "reward", *(f"info/{name}" for name in problem.info)}
    names |= {"regret"} & set(problem.info)
    names |= set() if problem.solved is None else {"steps_to_solve"}
    return names if problem.endless else names | {"return", "length", *recording.reports}


def _longer_earns_more(recordings: Sequence[Recording]) -> bool:
    """As where the task is to survive."""
    blocks = [next(one.episode_blocks(["length", "total_reward"]), None) for one in recordings[:50]]
    columns = [np.stack([block["length"], block["total_reward"]]) for block in blocks if block]
    if not columns:
        return False
    lengths, returns = np.concatenate(columns, axis=1)
    return bool(lengths.std() and returns.std() and np.corrcoef(lengths, returns)[0, 1] > 0.5)


def _named(recordings: Sequence[Recording], given: str) -> Measure:
    whole = given.startswith(_WHOLE)
    bare = given.removeprefix(_WHOLE).replace("steps-to-solve", "steps_to_solve")
    shared = set.intersection(*map(_names, recordings))
    found = [name for name in (bare, f"info/{bare}", f"learning/{bare}") if name in shared]
    if not found:
        raise unknown("measure", bare, {name.rpartition("/")[2] for name in shared})
    name = found[0]
    units = {recording.problem.reward_unit for recording in recordings}
    unit = f" in {min(units)}" if len(units) == 1 and min(units) else ""
    if name == "final":
        name = "return" if any(recording.episode_count for recording in recordings) else "reward"
    elif name == "reward":
        whole = True
    if name == "regret":
        return Measure(f"total regret{unit}", lambda one: _sum_from(one, "info/regret", 0), True)
    if name == "steps_to_solve":
        return Measure(
            "number of steps to solve it, or in a run that did not, all its steps", _steps_until_solved, True
        )
    what = name.rpartition("/")[2] + (unit if name in ("reward", "return") else "")
    if name == "reward" or name.startswith("info/"):
        words = f"mean {what} a step over the {'whole run' if whole else 'last tenth'}"
        return Measure(words, lambda one: mean_a_step(one, name, whole), name == "info/regret")
    column = "total_reward" if name == "return" else name
    words = f"mean {what} over {'all' if whole else f'the last {WINDOW}'} episodes"
    lower = name.endswith("loss") or (name == "length" and not _longer_earns_more(recordings))
    return Measure(words, lambda one: mean_an_episode(one, column, whole), lower)


def measure_for(recordings: Sequence[Recording], name: str | None = None, better: str | None = None) -> Measure:
    """By default it is final performance, or where every run has the same, the length of the episodes."""
    if better not in (None, "lower", "higher"):
        raise InputError(f"`better=` must be lower or higher, not {better!r}.")
    measure = _named(recordings, name or "final")
    if name is None and len(recordings) > 1 and all(one.episode_count for one in recordings):
        usual = measure.of(recordings[0])[0]
        if all(np.all(measure.of(one) == usual) for one in recordings):
            length = _named(recordings, "length")
            differs = len({float(length.of(one).mean()) for one in recordings}) > 1
            measure = length if differs else measure
    return attrs.evolve(measure, lower_is_better=better == "lower") if better else measure
