"""Any recorded number over time, as its mean over runs with a 95% interval.

A curve has a bounded number of points. Each is the exact mean of a window of steps or episodes, or an exact total.
"""

from collections.abc import Iterator

import attrs
import numpy as np

from rlsim.analysis.intervals import Moments
from rlsim.analysis.returns import numbered
from rlsim.contract.errors import InputError, unknown
from rlsim.contract.spaces import Array, Discrete, dataset_name, element_names
from rlsim.runs.recording import Recording
from rlsim.storage.episodes import ends_of

_POINTS = 250
_SMOOTHED_POINTS = 1000  # overlapping windows are no noisier for being many
_CELLS = 2_000_000  # points times runs
_NAMED_ELEMENTS = 1000  # of an observation or action


@attrs.frozen
class Series:
    """A number that each step or each episode has: a column, or one `element` of it."""

    name: str
    per: str  # "step" or "episode"
    column: str
    unit: str = ""
    element: int | None = None
    start: int = 0  # of a Discrete space


@attrs.frozen(eq=False)
class Curve:
    """Point i covers the steps or episodes from `start[i]` up to, but not including, `stop[i]`."""

    start: Array
    stop: Array
    mean: Array
    low: Array
    high: Array
    runs: Array  # how many have a number there


def all_series(recording: Recording) -> list[Series]:
    problem, unit = recording.problem, recording.problem.reward_unit
    found = [Series("reward", "step", "reward", unit), Series("probability", "step", "probability")]
    if recording.episode_count:
        found += [Series("return", "episode", "total_reward", unit), Series("length", "episode", "length", "steps")]
        found += [Series(column.removeprefix("learning/"), "episode", column) for column in recording.reports]
    found += [Series(name, "step", f"info/{name}", unit * (name == "regret")) for name in problem.info]
    for column, space in ("observation", problem.observations), ("action", problem.actions):
        if isinstance(space, Discrete):
            found += [Series(column, "step", column, start=space.start)] if space.count > 1 else []
        elif space.size <= _NAMED_ELEMENTS:
            named = enumerate(zip(element_names(space), space.elements, strict=True))
            found += [Series(name, "step", column, element.unit, index) for index, (name, element) in named]
    return found


def find_series(recording: Recording, name: str) -> Series:
    """By its name, or where two share one, by a path such as "info/length" or "action/speed"."""
    found = all_series(recording)
    if (key := dataset_name(name.removeprefix("info/"))) in recording.problem.info and "." in key:
        name = f"info/{key}"
    for one in found:
        if name in (one.name, one.column if one.element is None else f"{one.column}/{one.name}"):
            return one
    raise unknown("recorded number", name, {one.name for one in found})


def _step_pieces(recording: Recording, series: Series, edges: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Sums and counts of the finite values between edges, a block at a time."""
    for span, block in recording.blocks([series.column], steps=slice(0, int(edges[-1]))):
        values = block[series.column] if series.element is None else block[series.column][..., series.element]
        first, last = np.searchsorted(edges, [span.start, span.stop - 1], side="right") - 1
        cuts = np.maximum(edges[first : last + 1] - span.start, 0)
        with np.errstate(invalid="ignore"):
            sums = np.add.reduceat(values, cuts, dtype=float)
            counts = np.diff(cuts, append=len(span))[:, None]
        if not np.isfinite(sums).all():
            known = np.isfinite(values)
            sums = np.add.reduceat(np.where(known, values, 0), cuts, dtype=float)
            counts = np.add.reduceat(known, cuts, dtype=int)
        yield slice(first, last + 1), sums + series.start * counts, counts


def _episode_sums(recording: Recording, series: Series) -> Iterator[tuple[Array, Array, Array]]:
    """The run, number and sum of a column of steps, for each finished episode."""
    lanes = recording.envs * recording.runs
    under_way = np.zeros((1, lanes))
    finished = np.zeros(recording.runs, np.int64)
    for _, block in recording.blocks([series.column, "terminated", "truncated"]):
        values = block[series.column] if series.element is None else block[series.column][..., series.element]
        ended = (block["terminated"] | block["truncated"]) != 0
        ticks = np.nan_to_num(values.astype(float) + series.start).reshape(-1, lanes)
        totals = np.concatenate([np.zeros((1, lanes)), under_way + ticks.cumsum(axis=0)])  # row t + 1 is after tick t
        endings = np.where(ended.reshape(-1, lanes), np.arange(1, len(totals))[:, None], 0)
        latest = np.concatenate([np.zeros((1, lanes), int), np.maximum.accumulate(endings)])
        before = np.take_along_axis(totals, latest, 0)
        numbers = finished + ended.cumsum(axis=0) - 1
        yield np.nonzero(ended)[1], numbers[ended], (totals[1:] - before[:-1]).reshape(ended.shape)[ended]
        under_way = totals[-1:] - before[-1:]
        finished = numbers[-1] + 1


def _episodes(recording: Recording, series: Series, over: str) -> Iterator[tuple[Array, Array, Array]]:
    """The run, place and value of each. Over steps, its place is its last one."""
    if series.per == "step":
        yield from _episode_sums(recording, series)
        return
    for block in numbered(recording, [series.column, *(["start", "length"] if over == "step" else [])]):
        yield (
            block["run"],
            ends_of(block, recording.envs) - 1 if over == "step" else block["number"],
            block[series.column],
        )


def _episode_pieces(
    recording: Recording, series: Series, edges: Array, over: str
) -> Iterator[tuple[slice, Array, Array]]:
    shape = len(edges) - 1, recording.runs
    for runs, places, values in _episodes(recording, series, over):
        kept = (places < edges[-1]) & np.isfinite(values)
        cells = (np.searchsorted(edges, places[kept], side="right") - 1) * recording.runs + runs[kept]
        sums, counts = (np.bincount(cells, one, shape[0] * shape[1]) for one in (values[kept], None))
        yield slice(None), sums.reshape(shape), counts.reshape(shape)


def _totalled(recording: Recording, series: Series, over: str) -> bool:
    summed = series.column.partition("/")[0] in ("reward", "info")
    return not recording.keeps_steps and over == "step" and summed


def _totals(recording: Recording, series: Series, edges: Array, over: str) -> tuple[Array, Array]:
    """Each run's sum and count of values before each edge. The first edge is 0."""
    sums, counts = np.zeros((2, len(edges), recording.runs))
    if _totalled(recording, series, over):
        for index, step in enumerate(edges[1:].tolist(), 1):
            sums[index] = recording.total_at(series.column, step)
            counts[index] = step
        return sums, counts
    stepwise = series.per == over == "step"
    pieces = _step_pieces(recording, series, edges) if stepwise else _episode_pieces(recording, series, edges, over)
    for rows, more, counted in pieces:
        sums[1:][rows] += more
        counts[1:][rows] += counted
    return sums.cumsum(axis=0, out=sums), counts.cumsum(axis=0, out=counts)


def _over_runs(start: Array, stop: Array, values: Array) -> Curve:
    moments = Moments.of(values)
    return Curve(start, stop, moments.mean, *moments.bounds(), moments.count)


def curve(
    recording: Recording,
    series: Series,
    *,
    smooth: int | None = None,
    log: bool = False,
    cumulative: bool = False,
    over: str | None = None,
) -> Curve:
    """Windows lie end to end, or with `smooth` each reaches that far back. With `log` they widen as they go.

    `over` is "step" or "episode". A step's number is summed over an episode, and an episode's stands until the next.
    The curve ends with the shortest run. Beyond it, the mean would be of the runs that happened to last.
    """
    if series.column == "evaluations":
        tests = recording.evaluations()
        return _over_runs(tests["step"] - 1, tests["step"], tests["total_reward"].mean(axis=2))
    over = over or series.per
    lengths = recording.lengths if over == "step" else recording.episode_counts()
    if not lengths.any():
        raise InputError(f"{recording.path} has no {over}s yet.")
    end = int(lengths[lengths > 0].min())
    points = max(2, min(_SMOOTHED_POINTS if smooth else _POINTS, _CELLS // recording.runs))
    width = -(-end // points)
    spaced = np.geomspace(1, end, points).round() if log else np.arange(width, end - width // 2, width)
    stop = np.unique(np.append(spaced, end).astype(np.int64))
    start = np.maximum(stop - min(smooth, end), 0) if smooth else np.append(0, stop[:-1])
    if _totalled(recording, series, over):  # such a file only knows the totals at its summary steps
        marks = np.append(0, recording.summary_steps)
        stop = np.setdiff1d(marks[np.searchsorted(marks, stop, side="right") - 1], [0])
        wanted = np.maximum(stop - min(smooth, end), 0) if smooth else np.append(0, stop[:-1])
        start = marks[np.searchsorted(marks, wanted, side="right") - 1]
    start = start * (not cumulative)
    edges = np.union1d(np.append(start, 0), stop)
    sums, counts = _totals(recording, series, edges, over)
    before, after = np.searchsorted(edges, start), np.searchsorted(edges, stop)
    values, counted = sums[after] - sums[before], counts[after] - counts[before]
    values[(counted == 0) | (lengths == 0)] = np.nan
    values = values if cumulative else values / np.maximum(counted, 1)
    if (series.per, over) == ("episode", "step"):  # or else runs with long episodes would drop out of the mean
        latest = np.maximum.accumulate(np.where(counted > 0, np.arange(len(values))[:, None], 0))
        values = np.take_along_axis(values, latest, 0)
    return _over_runs(start, stop, values)
