"""Ranks recordings by a measure, and says which differences the runs can vouch for."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.analysis import measures
from rlsim.analysis.intervals import Interval, mean_interval
from rlsim.analysis.labels import labels_for
from rlsim.analysis.statistics import Gap, chance_of_beating, interquartile_mean, paired_gap, unpaired_gap
from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.runs.recording import Recording, Source, open_all

_RISK = 0.05  # of calling any one of all the possible pairs apart by chance


@attrs.frozen(eq=False)
class Scores:
    """One recording's measures, each with a number for each run."""

    name: str
    recording: Recording
    final: Array  # the chosen measure
    regret: Array | None
    steps_to_solve: Array | None


@attrs.frozen(kw_only=True)
class Entry:
    rank: int
    name: str
    file: Path
    runs: int
    final: Interval
    interquartile_mean: Interval | None  # of the final performance, from 20 runs up
    regret: Interval | None
    solved: int | None  # how many runs did
    steps_to_solve: Interval | None  # of those runs


@attrs.frozen(kw_only=True)
class Pair:
    """Each gap is the first's mean less the second's. `apart` is whether the final performance tells them apart."""

    first: str
    second: str
    paired: bool
    final: Gap
    regret: Gap | None
    steps_to_solve: Gap | None  # only if every run of both solved it
    chance_of_beating: Interval
    apart: bool


@attrs.frozen
class Comparison:
    """`pairs` sets the best against each other entry, and each against the next. `final` is the measure."""

    measure: str
    entries: list[Entry]
    pairs: list[Pair]
    notes: list[str]
    lower_is_better: bool = False
    verdicts: int = 0  # how many of the first notes say which is the best


def score(
    recordings: Sequence[Recording], labels: Sequence[str], name: str | None = None, better: str | None = None
) -> tuple[measures.Measure, list[Scores]]:
    """The measure of a name, and the recordings' scores."""
    for recording in recordings:
        if recording.problem.endless != recordings[0].problem.endless:
            raise InputError(
                f"Only one of {recordings[0].path} and {recording.path} has episodes, so no measure fits both. "
                "Compare them separately."
            )
    measure = measures.measure_for(recordings, name, better)

    def scores_of(label: str, one: Recording) -> Scores:
        with one.reader.kept_open():
            return Scores(label, one, measure.of(one), measures.total_regret(one), measures.steps_to_solve(one))

    return measure, list(itertools.starmap(scores_of, zip(labels, recordings, strict=True)))


def known_mean(values: Array | None) -> Interval | None:
    return None if values is None or np.isnan(values).all() else mean_interval(values[~np.isnan(values)])


def _entry(rank: int, scores: Scores) -> Entry:
    return Entry(
        rank=rank,
        name=scores.name,
        file=scores.recording.path,
        runs=scores.recording.runs,
        final=mean_interval(scores.final),
        interquartile_mean=interquartile_mean(scores.final),
        regret=known_mean(scores.regret),
        solved=None if scores.steps_to_solve is None else int(np.sum(~np.isnan(scores.steps_to_solve))),
        steps_to_solve=known_mean(scores.steps_to_solve),
    )


def _gap_between(first: Scores, second: Scores) -> Callable[[Array, Array], Gap]:
    seed = first.recording.header.seed
    return paired_gap if seed is not None and seed == second.recording.header.seed else unpaired_gap


def _pair(first: Scores, second: Scores, risk: float, sign: int) -> Pair:
    gap = _gap_between(first, second)
    paired = gap is paired_gap

    def known_gap(ours: Array | None, theirs: Array | None) -> Gap | None:
        return None if ours is None or theirs is None or np.isnan([*ours, *theirs]).any() else gap(ours, theirs)

    final = gap(first.final, second.final)
    return Pair(
        first=first.name,
        second=second.name,
        paired=paired,
        final=final,
        regret=known_gap(first.regret, second.regret),
        steps_to_solve=known_gap(first.steps_to_solve, second.steps_to_solve),
        chance_of_beating=chance_of_beating(sign * first.final, sign * second.final, paired),
        apart=final.p_value < risk and min(sign * final.low, sign * final.high) > 0,
    )


def _some(names: Sequence[str]) -> str:
    return "; ".join(names[:4]) + (f"; and {len(names) - 4:,} more" if len(names) > 4 else "")


def _other_verdicts(ranked: Sequence[Scores], risk: float, winner: Scores | None) -> Iterator[str]:
    """Of the measures that are shown beside the chosen one, unless that has the same clear `winner`."""
    for name, words in ("regret", "the least regret"), ("steps_to_solve", "the fewest steps to solve it"):
        if any(getattr(one, name) is None or np.isnan(getattr(one, name)).any() for one in ranked):
            continue
        best, *others = sorted(ranked, key=lambda one: getattr(one, name).mean())
        gaps = (_gap_between(best, other)(getattr(best, name), getattr(other, name)) for other in others)
        if others and best is not winner and all(gap.p_value < risk and gap.high < 0 for gap in gaps):
            yield f"{best.name} clearly has {words}. `measure={name!r}` ranks by that."


def _verdicts(pairs: Sequence[Pair], count: int, what: str) -> Iterator[str]:
    against_best = pairs[: count - 1]
    if against_best and all(pair.apart for pair in against_best):
        yield f"The best in {what} is {pairs[0].first}."
    if level := [pair.second for pair in against_best if not pair.apart]:
        yield f"The data cannot tell {pairs[0].first} from: {_some(level)}. More runs may."


def _further_verdicts(ranked: Sequence[Scores], pairs: Sequence[Pair], risk: float) -> Iterator[str]:
    count = len(ranked)
    yield from _other_verdicts(ranked, risk, ranked[0] if all(pair.apart for pair in pairs[: count - 1]) else None)
    if any(not pair.apart and pair.final.low * pair.final.high > 0 for pair in pairs):
        yield (
            f"Among {math.comb(count, 2):,} possible pairs, an interval can miss 0 by chance, "
            "so telling two apart takes more than that."
        )


def _caveats(ranked: Sequence[Scores], pairs: Sequence[Pair]) -> Iterator[str]:
    recordings = [scores.recording for scores in ranked]
    if single := [scores.name for scores in ranked if scores.recording.runs == 1]:
        yield f"There is only one run, which gives no interval, of: {_some(single)}. Record more with `runs=`."
    if not all(pair.paired for pair in pairs):
        yield "Where seeds differ, runs are not paired. One `seed=` for all usually narrows the differences."
    if len({recording.runs for recording in recordings}) > 1 and any(pair.paired for pair in pairs):
        yield "The numbers of runs differ, and a paired difference uses only the runs that both have."
    if short := [scores.name for scores in ranked if not scores.recording.complete]:
        yield f"These have not spent their budget: {_some(short)}."
    elif len({recording.header.budget.episodes or -recording.steps for recording in recordings}) > 1:
        yield "The budgets differ, so some had longer to learn, and to gather regret."
    if len({getattr(recording.header.environment, "name", None) for recording in recordings}) > 1:
        yield "The environments differ, so their rewards may not be comparable."
    sources = {
        (role, one.name, one.source) for recording in recordings for role, one in recording.header.plugins.items()
    }
    if len(sources) > len({(role, name) for role, name, _ in sources}):
        yield "Some were recorded with different versions of one plugin's source. `rlsim diff` shows which."
    if any(one.steps_to_solve is not None and 0 < np.isnan(one.steps_to_solve).mean() < 1 for one in ranked):
        yield "Steps to solve counts only the runs that solved it."


def compare(
    *recordings: Source | Sequence[Source], measure: str | None = None, better: str | None = None, plugins: Any = ()
) -> Comparison:
    """Rank recordings, or folders of them. Runs are paired where the seeds match.

    measure: "final", "reward", "length", "regret", "steps_to_solve", or the name of a number of `info` or `reports`.
        "whole:" before it takes the whole run, not its end.
    better: "lower" or "higher", if the usual direction is wrong.
    """
    distinct = list({one.path.resolve(): one for one in open_all(recordings, plugins)}.values())
    names = labels_for(distinct)
    return comparison_of(dict(zip(names, distinct, strict=True)), measure, better)


def comparison_of(named: dict[str, Recording], name: str | None, better: str | None) -> Comparison:
    empty = [label for label in named if not named[label].steps]  # as a sweep's failed cells may be
    if not (named := {label: recording for label, recording in named.items() if recording.steps}):
        raise InputError("None of these recordings has any steps yet, so there is nothing to compare.")
    measure, scores = score(list(named.values()), list(named), name, better)
    sign = -1 if measure.lower_is_better else 1
    ranked = sorted(scores, key=lambda one: -sign * one.final.mean())
    # Which pairs are shown depends on the ranking, so the risk is shared among all that could have been (Bonferroni).
    risk = _RISK / max(math.comb(len(ranked), 2), 1)
    shown = [*((ranked[0], other) for other in ranked[1:]), *itertools.pairwise(ranked[1:])]
    pairs = [_pair(first, second, risk, sign) for first, second in shown]
    entries = [_entry(rank, one) for rank, one in enumerate(ranked, 1)]
    left_out = [f"These have no steps, and are left out: {_some(empty)}."] if empty else []
    what = "this measure" if name or measure.lower_is_better else "final performance"
    verdicts = list(_verdicts(pairs, len(ranked), what))
    notes = [*verdicts, *_further_verdicts(ranked, pairs, risk), *_caveats(ranked, pairs), *left_out]
    return Comparison(measure.words, entries, pairs, notes, measure.lower_is_better, len(verdicts))
