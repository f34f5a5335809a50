"""What a recording's agent learned, in the problem's own words. Nothing here needs a plugin."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

from rlsim.analysis.intervals import Interval, Moments, mean_interval
from rlsim.analysis.measures import last_tenth
from rlsim.analysis.returns import WINDOW, final_returns, solved_at
from rlsim.analysis.tally import MOST_CELLS, tally
from rlsim.contract.spaces import Array, Discrete, with_space
from rlsim.runs.recording import Recording

_RECENT_STEPS = 1_000_000  # over all runs


@attrs.frozen
class Favourite:
    """The action that is the most played in the most runs. Its visits and average reward are over all runs."""

    action: int
    label: str
    runs: int
    visits: int
    average: Interval


@attrs.frozen(kw_only=True)
class Summary:
    """Lists have an entry for each run. Intervals are over runs, but for the favourite's, which is over its visits."""

    runs: int
    steps: int  # over all runs
    episodes: int
    reward_per_step: Interval | None
    recent_steps: int  # the last tenth of each run, up to a million steps in all
    recent: dict[str, float]  # the mean reward and `info` a step over those
    most_played: list[int] | None = None
    favourite: Favourite | None = None
    final_returns: list[float] | None = None  # the mean over the last 100 episodes
    final_return: Interval | None = None
    solved_at: list[int | None] | None = None  # episodes played when the mean over 100 reached the threshold
    best_steps: list[int] | None = None  # of the best evaluation
    best_return: Interval | None = None  # the mean of its test episodes
    lines: list[str] = attrs.field(factory=list)

    def __str__(self) -> str:
        return "\n".join(self.lines)


def _mean(values: Array) -> float:
    """Of the steps that have a number."""
    known = values[~np.isnan(values)] if np.isnan(values.sum()) else values
    return float(known.mean()) if known.size else math.nan


def _recent(recording: Recording) -> tuple[int, dict[str, float]]:
    names = ["reward", *(f"info/{name}" for name in recording.problem.info)]
    end = int(recording.lengths.min())
    if not end:
        return 0, {}
    if recording.keeps_steps:
        count = min(math.ceil(end / 10), max(1, _RECENT_STEPS // recording.runs))
        means = [_mean(recording.column(name, steps=range(end - count, end))) for name in names]
    else:
        last = int(recording.summary_steps[recording.summary_steps <= end][-1])
        if not (first := last_tenth(recording)) or first == last:
            return 0, {}
        count = last - first
        means = [
            float(np.mean(recording.total_at(name, last) - recording.total_at(name, first))) / count for name in names
        ]
    return count, {name.removeprefix("info/"): mean for name, mean in zip(names, means, strict=True)}


def _with_favourite(summary: Summary, recording: Recording, space: Discrete) -> Summary:
    counted = tally(recording, exact=False)
    if not counted.visits.any():
        return summary
    most_played = counted.visits.argmax(axis=1)
    pooled = counted.pooled()
    votes = np.bincount(most_played, minlength=space.count)
    best = int(np.lexsort((pooled.visits, votes))[-1])
    average = Moments(pooled.visits[best], pooled.means[best], pooled.squares[best]).interval()
    favourite = Favourite(best + space.start, space.label(best), int(votes[best]), int(pooled.visits[best]), average)
    return attrs.evolve(summary, most_played=(most_played + space.start).tolist(), favourite=favourite)


def _with_returns(summary: Summary, recording: Recording) -> Summary:
    finals = final_returns(recording)
    threshold = recording.problem.solved
    solved = (
        None
        if threshold is None
        else [count if count > 0 else None for count in solved_at(recording, threshold)[0].tolist()]
    )
    overall = mean_interval(finals[~np.isnan(finals)])
    return attrs.evolve(summary, final_returns=finals.tolist(), final_return=overall, solved_at=solved)


def _with_evaluations(summary: Summary, recording: Recording) -> Summary:
    evaluations = recording.evaluations()
    steps = evaluations["step"][recording.best_evaluations()]
    returns = evaluations["total_reward"].mean(axis=2).max(axis=0)
    return attrs.evolve(summary, best_steps=steps.tolist(), best_return=mean_interval(returns))


def _solving(summary: Summary, threshold: float) -> str:
    rule = f"Solving it means averaging {threshold:g} or more over {WINDOW} episodes."
    counts = sorted(filter(None, summary.solved_at or ()))
    if not counts:
        return f"Not solved. {rule}"
    if summary.runs == 1:
        return f"Solved after {counts[0]:,} episodes. {rule}"
    spread = f"a median of {np.median(counts):,.0f} episodes (from {counts[0]:,} to {counts[-1]:,})"
    return f"Solved in {len(counts):,} of {summary.runs:,} runs, after {spread}. {rule}"


def _lines(summary: Summary, recording: Recording) -> Iterator[str]:
    problem = recording.problem
    unit = f" in {problem.reward_unit}" if problem.reward_unit else ""
    if best := summary.favourite:
        share = f", in {best.runs:,} of {summary.runs:,} runs" if summary.runs > 1 else ""
        yield f"Most played {getattr(problem.actions, 'name', '') or 'action'}: {best.label}{share}."
        yield f"It had {best.visits:,} visits, with an average reward{unit} of {best.average}."
    if summary.final_return:
        fewer = " or fewer" if summary.episodes < WINDOW * summary.runs else ""
        yield f"Mean return{unit} over the last {WINDOW} episodes{fewer}: {summary.final_return}."
    elif summary.reward_per_step:
        yield f"Mean reward{unit} a step: {summary.reward_per_step}." + (
            " No episode has ended." if not problem.endless else ""
        )
    if summary.solved_at is not None and problem.solved is not None:
        yield _solving(summary, problem.solved)
    if summary.best_steps:
        when = f"{'at' if summary.runs == 1 else 'typically at'} step {np.median(summary.best_steps):,.0f}"
        yield f"Best evaluation: a mean greedy return{unit} of {summary.best_return}, {when}."
    if summary.recent and (problem.endless or problem.info):
        units = {"reward": with_space(problem.reward_unit)}
        numbers = ", ".join(f"{name} {value:,.4g}{units.get(name, '')}" for name, value in summary.recent.items())
        yield f"Mean a step over the last {summary.recent_steps:,} steps: {numbers}."
    if learned := recording.header.learned_from:
        passes = f", in {learned.passes:,} passes" if learned.passes > 1 else ""
        yield f"Its policy was trained on {learned}{passes}."
    elif not summary.steps:
        yield "No steps have been recorded."


def reward_rates(recording: Recording) -> Array:
    """The mean reward a step of each run that has steps."""
    played = recording.played
    return np.asarray(recording.total_rewards[played > 0] / played[played > 0])


def summarize(recording: Recording) -> Summary:
    problem = recording.problem
    rates = reward_rates(recording)
    recent_steps, recent = _recent(recording)
    summary = Summary(
        runs=recording.runs,
        steps=int(recording.played.sum()),
        episodes=recording.episode_count,
        reward_per_step=mean_interval(rates) if len(rates) else None,
        recent_steps=recent_steps,
        recent=recent,
    )
    if problem.bandit and isinstance(problem.actions, Discrete) and problem.choices * recording.runs <= MOST_CELLS:
        summary = _with_favourite(summary, recording, problem.actions)
    if summary.episodes:
        summary = _with_returns(summary, recording)
    if recording.steps >= (recording.header.evaluate_every or math.inf):
        summary = _with_evaluations(summary, recording)
    return attrs.evolve(summary, lines=list(_lines(summary, recording)))
