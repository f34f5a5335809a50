"""Ranks recordings by final performance, and says which differences the runs can vouch for."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.analysis import measures
from rlsim.analysis.intervals import Interval, mean_interval
from rlsim.analysis.labels import labels_for, short_paths
from rlsim.analysis.returns import WINDOW
from rlsim.analysis.statistics import Gap, chance_of_beating, interquartile_mean, paired_gap, unpaired_gap
from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.runs.recording import Recording, Source, open_all

_MOST_LABELLED = 100  # finding what tells recordings apart takes time that grows as the square of their number
_RISK = 0.05  # of calling any one of all the possible pairs apart by chance


@attrs.frozen(eq=False)
class Scores:
    """One recording's measures, each with a number for each run."""

    name: str
    recording: Recording
    final: Array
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
    """`pairs` sets the best against each other entry, and each against the next."""

    measure: str
    entries: list[Entry]
    pairs: list[Pair]
    notes: list[str]


def score(recordings: Sequence[Recording], names: Sequence[str]) -> tuple[str, list[Scores]]:
    """What final performance is for these recordings, in words, and their scores."""
    for recording in recordings:
        if recording.problem.endless != recordings[0].problem.endless:
            raise InputError(
                f"Only one of {recordings[0].path} and {recording.path} has episodes, so no measure fits both. "
                "Compare them separately."
            )
    units = {recording.problem.reward_unit for recording in recordings}
    unit = f" in {min(units)}" if len(units) == 1 and min(units) else ""
    if any(recording.episode_count for recording in recordings):
        words = f"mean return{unit} over the last {WINDOW} episodes"
        final = measures.returns_so_far
    else:
        words = f"mean reward{unit} a step over the last tenth"
        final = measures.final_rewards
    return words, [
        Scores(name, one, final(one), measures.total_regret(one), measures.steps_to_solve(one))
        for name, one in zip(names, recordings, strict=True)
    ]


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


def _pair(first: Scores, second: Scores, risk: float) -> Pair:
    seed = first.recording.header.seed
    paired = seed is not None and seed == second.recording.header.seed
    gap = paired_gap if paired else unpaired_gap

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
        chance_of_beating=chance_of_beating(first.final, second.final, paired),
        apart=final.p_value < risk and final.low > 0,
    )


def _some(names: Sequence[str]) -> str:
    return "; ".join(names[:4]) + (f"; and {len(names) - 4:,} more" if len(names) > 4 else "")


def _verdicts(pairs: Sequence[Pair], count: int) -> Iterator[str]:
    against_best = pairs[: count - 1]
    if against_best and all(pair.apart for pair in against_best):
        yield f"The best in final performance is {pairs[0].first}."
    if level := [pair.second for pair in against_best if not pair.apart]:
        yield f"The data cannot tell {pairs[0].first} from: {_some(level)}. More runs may."
    if any(not pair.apart and pair.final.low > 0 for pair in pairs):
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


def compare(*recordings: Source | Sequence[Source], plugins: Any = ()) -> Comparison:
    """Rank recordings, or folders of them, by final performance. Runs are paired where the seeds match."""
    distinct = list({one.path.resolve(): one for one in open_all(recordings, plugins)}.values())
    names = labels_for(distinct) if len(distinct) <= _MOST_LABELLED else short_paths(distinct)
    named = dict(zip(names, distinct, strict=True))
    empty = [name for name in named if not named[name].steps]  # as a sweep's failed cells may be
    if not (named := {name: recording for name, recording in named.items() if recording.steps}):
        raise InputError("None of these recordings has any steps yet, so there is nothing to compare.")
    measure, scores = score(list(named.values()), list(named))
    ranked = sorted(scores, key=lambda one: -one.final.mean())
    # Which pairs are shown depends on the ranking, so the risk is shared among all that could have been (Bonferroni).
    risk = _RISK / max(math.comb(len(ranked), 2), 1)
    shown = [*((ranked[0], other) for other in ranked[1:]), *itertools.pairwise(ranked[1:])]
    pairs = [_pair(first, second, risk) for first, second in shown]
    entries = [_entry(rank, one) for rank, one in enumerate(ranked, 1)]
    left_out = [f"These have no steps, and are left out: {_some(empty)}."] if empty else []
    return Comparison(measure, entries, pairs, [*_verdicts(pairs, len(ranked)), *_caveats(ranked, pairs), *left_out])
