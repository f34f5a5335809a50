"""Estimates a fixed policy's value from the steps of another, with intervals that allow for that one's learning."""

import math
import sys
from collections.abc import Iterator

import attrs
import numpy as np
from scipy import special

from rlsim.analysis import ledgers
from rlsim.analysis.intervals import Interval
from rlsim.analysis.ledgers import ONE, PER_DECISION, ROBUST, SHARE, WEIGHT, WEIGHTED, Books
from rlsim.contract.errors import InputError
from rlsim.contract.math import clip
from rlsim.contract.policy import ROUNDING
from rlsim.contract.spaces import Array, Discrete, is_whole
from rlsim.history.episodes import episode_blocks
from rlsim.history.hindsight import Target, review
from rlsim.history.history import History

# Each estimator is the sum of one term over the sum of another.
_ESTIMATORS = {
    "importance_sampling": (WEIGHTED, SHARE),
    "self_normalised": (WEIGHTED, WEIGHT),
    "per_decision": (PER_DECISION, SHARE),
    "doubly_robust": (ROBUST, SHARE),
}
# Standard errors on each side, in place of 1.96. A learning logger chooses how much variance there is, in response to
# the errors so far. A Brownian motion stays this close with 95% chance over a whole threefold range of its variance.
_REACH = math.sqrt(2 * math.log(2 / 0.05))
_ROUNDING = 1e-10  # relative error of the sums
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
    steps_left_out: int  # as the target might have done something that the logger could not
    steps_unfinished: int  # in episodes too near a run's end
    notes: list[str]


def _ledger(log: History, run: int | None, discount: float) -> ledgers.BanditLedger | ledgers.EpisodeLedger:
    problem, runs = log.problem, log.pick_runs(run)
    if not problem.bandit:
        if not log.counts.episodes:
            raise InputError(f"{log.path} is no bandit and has no finished episode, so there is no return to estimate.")
        longest = max(int(block["episodes/length"].max()) for block in episode_blocks(log, ["episodes/length"]))
        return ledgers.EpisodeLedger(discount, 0 if log.header.budget.episodes and log.complete else longest)
    seen = problem.observations
    states = seen.count if isinstance(seen, Discrete) else math.inf
    return ledgers.BanditLedger(
        ledgers.Numbered(int(states))
        if states * problem.choices * len(runs) < _MOST_MODEL_CELLS and problem.choices
        else ledgers.Lumped(),
        ledgers.Numbered(problem.choices) if problem.choices else ledgers.Lumped(),
        listed=problem.choices > 0,
        most_spread=max(int(log.lengths[runs.start : runs.stop].sum()) / _FEW, 10.0),
    )


@attrs.frozen
class _Sums:
    """The books of all runs together."""

    products: Array
    counts: Array
    foreseen: Array
    rewards: tuple[float, float]  # the lowest and the highest
    outcomes: tuple[float, float]

    @classmethod
    def of(cls, books: Books) -> "_Sums":
        low, high = books.extremes.min(axis=0).tolist(), books.extremes.max(axis=0).tolist()
        sums = (rows.sum(axis=0) for rows in (books.products, books.counts, books.foreseen))
        return cls(next(sums), next(sums), next(sums), (low[0], high[1]), (low[2], high[3]))

    def total(self, term: int) -> float:
        return float(self.products[ONE, term])

    def squares(self, top: int, bottom: int, ratio: float) -> float:
        """Σ (top - ratio · bottom)²."""
        products = self.products
        return max(
            float(products[top, top] - 2 * ratio * products[top, bottom] + ratio**2 * products[bottom, bottom]), 0
        )

    @property
    def effective(self) -> float:
        """Kish's effective sample size, (Σ w)² / Σ w²."""
        squares = float(self.products[WEIGHT, WEIGHT])
        return self.total(WEIGHT) ** 2 / squares if squares else 0.0

    @property
    def unseen(self) -> float:
        """The share of the target's behaviour that the log missed: weights average 1, and these fall clearly short."""
        shortfall = self.total(SHARE) - self.total(WEIGHT)
        clear = shortfall > _REACH * math.sqrt(self.squares(WEIGHT, SHARE, 1.0)) + 1e-9 * self.total(SHARE)
        return shortfall / self.total(SHARE) if clear else 0.0

    @property
    def lost(self) -> float:
        """The share of the target's episodes that lead to a step that was left out."""
        lost = float(self.counts[ledgers.LOST])
        return lost / (lost + self.total(WEIGHT)) if lost else 0.0

    def foreseen_squares(self, top: int, bottom: int, ratio: float) -> float:
        """What a bandit's model expects of `squares`. It counts large weights that were possible but never drawn."""
        spread, mean, square, noise = self.foreseen.tolist()
        if top == ROBUST:
            return float(noise)
        if bottom == WEIGHT:
            return float(noise + square - 2 * ratio * mean + ratio**2 * spread)
        return float(noise + square - ratio**2 * self.products[SHARE, SHARE])


def _limits(log: History, sums: _Sums, discount: float) -> tuple[float, float]:
    """What the value cannot lie beyond. For episodes, that takes each reward to be within the range of those seen."""
    problem = log.problem
    if problem.bandit:
        return (0.0, 1.0) if problem.binary_rewards else (-math.inf, math.inf)
    steps = problem.time_limit or math.inf
    horizon = steps if discount == 1 else (1 - discount**steps) / (1 - discount)
    low, high = sums.rewards
    return low * horizon if low < 0 else low, high * horizon if high > 0 else high


def _interval(sums: _Sums, top: int, bottom: int, unseen: float, limits: tuple[float, float]) -> Interval:
    """Sampling error, and then the worst that the target's lost and unseen paths could do."""
    total = sums.total(bottom)
    if not total > 0:
        return Interval(math.nan, *limits)
    value, normalised = sums.total(top) / total, bottom == WEIGHT or top == ROBUST
    value = clip(value, *limits) if normalised else value
    if sums.effective < 2:
        return Interval(value, *limits)
    error = math.sqrt(max(sums.squares(top, bottom, value), sums.foreseen_squares(top, bottom, value))) / total
    error = max(error, _ROUNDING * abs(value))
    reach, ends = -float(special.stdtrit(sums.effective - 1, special.ndtr(-_REACH))), []
    alike = sums.outcomes[0] == sums.outcomes[1] and math.isfinite(limits[1] - limits[0])
    for side, outcome, limit in zip((-1, 1), limits if alike else sums.outcomes, limits, strict=True):
        # As though one more sample had the most extreme outcome seen, since a few samples can agree by luck.
        end = value + side * reach * math.hypot(error, max(side * (outcome - value), 0) / sums.effective)
        end += side * sums.lost * max(side * (outcome - end), 0)
        if unseen:  # normalising has already filled the gap with the estimate; the other estimators leave it empty
            end += side * unseen * max(side * (limit - (end if normalised else 0)), 0)
        ends.append(float(clip(end, *limits)))
    return Interval(value, *ends)


def _notes(log: History, target: Target, sums: _Sums, unseen: float, replay: bool) -> Iterator[str]:
    problem = log.problem
    if target.seed is not None and target.seed == log.header.seed:
        yield "The target learned under the log's own seed, so it has met this noise, and the estimate may flatter it."
    if sums.effective < _FEW:
        yield "The effective sample size is small. A longer log, or one from a policy nearer the target, would help."
    if unseen:
        yield f"About {unseen:.0%} of what the target does never shows in the log, which widens the intervals."
    if sums.lost:
        yield f"About {sums.lost:.2%} of the target's episodes lead to left-out steps, which widens the intervals."
    if faded := int(sums.counts[ledgers.FADED]):
        yield f"{faded:,} steps count for less, as the logger was very unlikely to take some action of the target's."
    if sums.counts[ledgers.UNSUPPORTED] and problem.bandit and problem.observations != Discrete(1):
        yield "The value is that over the states of the steps that were used."
    if any(key.startswith("environment.") for fork in log.header.forks for key in fork.settings):
        yield "A fork changed the environment, so the value is an average of that before and after."
    if not replay:
        yield "It was assumed that the logger could always take every action that the target takes."


def _require_probabilities(log: History, run: int | None) -> None:
    highest = 1 + ROUNDING if is_whole(log.problem.actions) else sys.float_info.max
    some = False
    for steps, block in log.blocks(["probability"], run):
        chances = block["probability"]
        impossible = (chances < 0) | (chances > highest) | ((chances == 0) & bool(log.problem.choices))
        for row, column in np.argwhere(impossible)[:1]:
            raise InputError(
                f"In run {log.pick_runs(run)[column]} at step {steps[row]:,}, {log.path} gives its action the "
                f"probability {chances[row, column]:g}, which cannot be. Record chances, not logarithms or percentages."
            )
        some = some or bool((chances > 0).any())
    if not some:
        who = f"its policy, {log.header.policy.name}, gives none" if log.header.policy else "none were recorded"
        raise InputError(
            f"{log.path} lacks the probabilities of its actions: {who if log.steps else 'it has no steps'}. "
            "Use a log from a policy that has them, such as eg, pg or random."
        )


def _require_plausible(log: History, books: Books) -> None:
    """With true probabilities, each step's ratio is expected to be at most 1, however the logger learns.

    A bet on more than that then wins 1 / _FLUKE times its stake with a chance below _FLUKE (Ville's inequality). Its
    winnings are bounded from below by Fan, Grama and Liu's inequality, which needs only these two sums.
    """
    excess, squares = books.excess.sum(axis=0)
    winnings = _STAKES * excess + (np.log1p(-_STAKES) + _STAKES) * squares
    if winnings.max() > math.log(len(_STAKES) / _FLUKE):
        raise InputError(
            f"The probabilities in {log.path} are too small to be those with which its actions were drawn: the ratios "
            "of the target's to them must average 1, and are far above. Record each action's chance as it was taken."
        )


def evaluate(
    log: History, target: Target, run: int | None, discount: float, replay: bool, interpret: bool
) -> Evaluation:
    _require_probabilities(log, run)
    books = review(log, run, target, _ledger(log, run, discount), replay, interpret)
    _require_plausible(log, books)
    sums, bandit = _Sums.of(books), log.problem.bandit
    used, unsupported, unfinished, units = map(int, sums.counts[: ledgers.UNITS + 1])
    if not used and not unsupported:
        raise InputError(
            f"No step can be used: every episode of {log.path} starts too near its run's end. Use a longer log."
        )
    if not used:
        raise InputError(
            f"No step can be used: {'at every step' if bandit else 'in every episode'} of {log.path}, "
            f"{target.found.name} might take an action that the logging policy could not. "
            "Use a log from a policy that explores, such as eg or random."
        )
    # Where both policies list their chances, the foreseen variance already stands for what was never drawn.
    unseen = 0.0 if bandit and replay and log.problem.choices else sums.unseen
    estimates = {
        name: _interval(sums, top, bottom, unseen, _limits(log, sums, discount))
        for name, (top, bottom) in _ESTIMATORS.items()
        if bandit or top != ROBUST
    }
    method, unit = "doubly_robust" if bandit else "self_normalised", log.problem.reward_unit
    if math.isnan(estimates[method].mean):
        raise InputError(
            f"No episode of {log.path} is one that {target.found.name} could have played to its end. "
            "Use shorter episodes, a longer log, or a target nearer to the logging policy."
        )
    if sums.effective < 2 and estimates[method].high - estimates[method].low == math.inf:
        raise InputError(
            f"Too few steps can be used to bound an estimate: {used:,} of those in {log.path}, with an effective "
            f"sample size of {sums.effective:.2g}. At {unsupported:,}, {target.found.name} might take an action "
            "that the logging policy could not. Use a longer log, or one from a policy that explores more."
        )
    measure = "mean reward{} a step" if bandit else "mean return{}" + f", discounted by {discount:g}" * (discount < 1)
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
        notes=list(_notes(log, target, sums, unseen, replay)),
    )
