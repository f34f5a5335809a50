"""Estimates a fixed policy's value from a recording, or says why that cannot be done."""

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from rlsim.analysis.intervals import Interval
from rlsim.contract.errors import InputError
from rlsim.contract.policy import ROUNDING
from rlsim.contract.spaces import Discrete, is_integer
from rlsim.loading.values import share, step_or_best
from rlsim.offpolicy import accumulators
from rlsim.offpolicy.accumulators import ROBUST, SHARE, WEIGHT, Sums
from rlsim.offpolicy.estimators import ESTIMATORS, Pooled, interval, value_limits
from rlsim.offpolicy.replay import accumulate
from rlsim.offpolicy.target import Target, target_for
from rlsim.runs.recording import Recording, Source

_FLUKE = 1e-5  # the chance of refusing true probabilities
_STAKES = 0.75 * 0.5 ** np.arange(24)
_FEW = 30  # effective samples
_MOST_MODEL_CELLS = 5_000_000


@attrs.frozen(kw_only=True)
class Evaluation:
    """`estimate`, `low` and `high` are those of the `method` recommended. An end that nothing bounds is infinite."""

    estimate: float
    low: float
    high: float
    method: str
    measure: str
    estimates: dict[str, Interval]
    unit: str  # "step" or "episode"
    units: int
    effective_sample_size: float  # in units
    mean_weight: float  # near 1 if the log has seen all that the target does
    steps_used: int
    steps_left_out: int  # as the target might have done something that the behavior policy could not
    steps_unfinished: int  # in episodes too near a run's end
    notes: list[str]


def _accumulator(
    recording: Recording, run: int | None, discount: float
) -> accumulators.BanditAccumulator | accumulators.EpisodeAccumulator:
    problem = recording.problem
    runs = recording.pick_runs(run)
    if not problem.bandit:
        if not recording.episode_count:
            raise InputError(
                f"{recording.path} is no bandit and has no finished episode, so there is no return to estimate."
            )
        longest = max(int(block["length"].max()) for block in recording.episode_blocks(["length"]))
        return accumulators.EpisodeAccumulator(
            discount, 0 if recording.header.budget.episodes and recording.complete else longest
        )
    observations = problem.observations
    states = observations.count if isinstance(observations, Discrete) else math.inf
    return accumulators.BanditAccumulator(
        accumulators.RowForEach(int(states))
        if states * problem.choices * len(runs) < _MOST_MODEL_CELLS and problem.choices
        else accumulators.OneRow(),
        accumulators.RowForEach(problem.choices) if problem.choices else accumulators.OneRow(),
        listed=problem.choices > 0,
        most_spread=max(int(recording.lengths[runs.start : runs.stop].sum()) / _FEW, 10.0),
    )


def _notes(recording: Recording, target: Target, sums: Pooled, unseen: float, replayed: bool) -> Iterator[str]:
    problem = recording.problem
    if target.seed is not None and target.seed == recording.header.seed:
        yield "The target learned under the log's own seed, so it has met this noise, and the estimate may flatter it."
    if sums.effective < _FEW:
        yield "The effective sample size is small. A longer log, or one from a policy nearer the target, would help."
    if unseen:
        yield f"About {unseen:.0%} of what the target does never shows in the log, which widens the intervals."
    if sums.lost:
        yield f"About {sums.lost:.2%} of the target's episodes lead to left-out steps, which widens the intervals."
    if downweighted := int(sums.counts[accumulators.DOWNWEIGHTED]):
        yield f"{downweighted:,} steps count for less, as the behavior policy would very seldom do as the target might."
    if sums.counts[accumulators.UNSUPPORTED] and problem.bandit and problem.observations != Discrete(1):
        yield "The value is that over the states of the steps that were used."
    if any(key.startswith("environment.") for fork in recording.header.forks for key in fork.settings):
        yield "A fork changed the environment, so the value is an average of that before and after."
    if not replayed:
        yield "It was assumed that the behavior policy could always take every action that the target takes."


def _require_probabilities(recording: Recording, run: int | None) -> None:
    highest = 1 + ROUNDING if is_integer(recording.problem.actions) else sys.float_info.max
    some = False
    for steps, block in recording.blocks(["probability"], run):
        probabilities = block["probability"]
        impossible = (
            (probabilities < 0) | (probabilities > highest) | ((probabilities == 0) & bool(recording.problem.choices))
        )
        if impossible.any():
            row, column = np.argwhere(impossible)[0]
            raise InputError(
                f"In run {recording.pick_runs(run)[column]} at step {steps[row]:,}, {recording.path} gives its "
                f"action the probability {probabilities[row, column]:g}, which cannot be. "
                "Record probabilities, not logarithms or percentages."
            )
        some = some or bool((probabilities > 0).any())
    if not some:
        policy = recording.header.policy
        why = f"its policy, {policy.name}, gives none" if policy else "none were recorded"
        if not recording.steps:
            why = "it has no steps"
        raise InputError(
            f"{recording.path} lacks the probabilities of its actions: {why}. "
            "Use a log from a policy that has them, such as eg, pg or random."
        )


def _require_plausible(recording: Recording, sums: Sums) -> None:
    """With true probabilities, each step's ratio is expected to be at most 1, however the behavior policy learns.

    A bet on more than that then wins 1 / _FLUKE times its stake with a chance below _FLUKE (Ville's inequality). Its
    winnings are bounded from below by Fan, Grama and Liu's inequality, which needs only these two sums.
    """
    excess, squares = sums.excess.sum(axis=0)
    winnings = _STAKES * excess + (np.log1p(-_STAKES) + _STAKES) * squares
    if winnings.max() > math.log(len(_STAKES) / _FLUKE):
        raise InputError(
            f"The probabilities in {recording.path} are too small to be those with which its actions were drawn: "
            "the ratios of the target's to them must average 1, and are far above. "
            "Record each action's probability as it was taken."
        )


def _evaluate(
    recording: Recording, target: Target, run: int | None, discount: float, replayed: bool, interpret: bool
) -> Evaluation:
    _require_probabilities(recording, run)
    by_run = accumulate(recording, run, target, _accumulator(recording, run, discount), replayed, interpret)
    _require_plausible(recording, by_run)
    sums = Pooled.of(by_run)
    bandit = recording.problem.bandit
    used, unsupported, unfinished, units = map(int, sums.counts[: accumulators.UNITS + 1])
    if not used and not unsupported:
        raise InputError(
            f"No step can be used: every episode of {recording.path} starts too near its run's end. Use a longer log."
        )
    if not used:
        raise InputError(
            f"No step can be used: {'at every step' if bandit else 'in every episode'} of {recording.path}, "
            f"{target.name} might take an action that the behavior policy could not. "
            "Use a log from a policy that explores, such as eg or random."
        )
    # Where both policies list their chances, the predicted variance already stands for what was never drawn.
    unseen = 0.0 if bandit and replayed and recording.problem.choices else sums.unseen
    estimates = {
        name: interval(sums, top, bottom, unseen, value_limits(recording, sums, discount))
        for name, (top, bottom) in ESTIMATORS.items()
        if bandit or top != ROBUST
    }
    method = "doubly_robust" if bandit else "self_normalised"
    unit = recording.problem.reward_unit
    if math.isnan(estimates[method].mean):
        raise InputError(
            f"No episode of {recording.path} is one that {target.name} could have played to its end. "
            "Use shorter episodes, a longer log, or a target nearer to the behavior policy."
        )
    if sums.effective < 2 and estimates[method].high - estimates[method].low == math.inf:
        raise InputError(
            f"Too few steps can be used to bound an estimate: {used:,} of those in {recording.path}, with an effective "
            f"sample size of {sums.effective:.2g}. At {unsupported:,}, {target.name} might take an action "
            "that the behavior policy could not. Use a longer log, or one from a policy that explores more."
        )
    measure = (
        "mean reward{} a step"
        if bandit
        else "mean return{}" + (f", discounted by {discount:g}" if discount < 1 else "")
    )
    return Evaluation(
        estimate=estimates[method].mean,
        low=estimates[method].low,
        high=estimates[method].high,
        method=method,
        measure=measure.format(f" in {unit}" if unit else ""),
        estimates=estimates,
        unit="step" if bandit else "episode",
        units=units,
        effective_sample_size=sums.effective,
        mean_weight=sums.total(WEIGHT) / sums.total(SHARE) if sums.total(SHARE) else math.nan,
        steps_used=used,
        steps_left_out=unsupported,
        steps_unfinished=unfinished,
        notes=list(_notes(recording, target, sums, unseen, replayed)),
    )


def evaluate(
    log: Source,
    policy: Any,
    *,
    at: int | str | None = None,
    run: int | None = None,
    discount: float | None = None,
    assume_support: bool = False,
    interpret: bool = False,
    plugins: Any = (),
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> Evaluation:
    """Estimate a fixed policy's mean reward a step on a bandit, or else its mean return, from logged steps alone.

    policy: a recording, for the policy that it learned; or a name, class or instance, for one that has learned nothing.
        Further keywords, or `settings`, change its settings.
    at: use the recording's memory before this step, or its "best", not that at its end.
    run: use only this run of the log.
    discount: for the returns of episodes (1).
    assume_support: do not replay the log's policy, but trust that it could always do all that the target does.
    """
    recording = Recording(log, plugins)
    discount = 1.0 if discount is None else share(discount, "discount")
    settings = {**(settings or {}), **more_settings}
    known = plugins or getattr(policy, "plugins", recording.plugins)
    target = target_for(recording.problem, policy, step_or_best(at), settings, known)
    return _evaluate(recording, target, run, discount, not assume_support, interpret)
