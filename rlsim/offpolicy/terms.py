"""What each step of a bandit, or each episode, adds to the estimates. Every estimator is one sum over another.

Neighbours are added up in a bounded number of groups. Their errors are uncorrelated, so the groups' spread is theirs.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from rlsim.contract.spaces import Array, Discrete
from rlsim.offpolicy import weights
from rlsim.offpolicy.replay import Weighing
from rlsim.offpolicy.reward_model import FOLDS, Predict, Samples, cross_fitted, model_for
from rlsim.runs.transitions import Transitions

_GROUPS = 20_000
_FIRST_REFIT, _GROWTH = 16, 1.5  # of the steps at which a model that looks only back is fitted again


class Terms:
    """By their names, with w for the weight, G for the reward or return, and h for how much a step counts:

    logged, outcome                 1 and G, for all that the behavior policy did
    share, weight, weighted         h, h w and h w G, for those that are used
    per_decision, direct, robust    h times these estimates
    squares                         (h w)²
    """

    def __init__(self, weighing: Weighing) -> None:
        self._steps = weighing.steps
        self._runs = len(weighing.runs)
        self._size = min(_GROUPS, len(self._steps) * self._runs)
        self.groups: dict[str, Array] = {}
        self.counts: Counter[str] = Counter()
        self.lost = 0.0  # the share of what the target does that lies in steps that are left out
        self.excess = np.zeros(2)  # over single steps: the sum of ratio - 1, and of its square
        self.rewards = self.outcomes = math.inf, -math.inf  # the lowest and the highest

    def add(self, steps: Array, runs: Array, **terms: Array | float) -> None:
        places = (steps - self._steps.start) * self._runs + runs
        groups = (
            (places * (self._size / (len(self._steps) * self._runs)) + 1e-9).astype(np.int64).clip(max=self._size - 1)
        )
        for name, values in terms.items():
            sums = np.bincount(groups, np.broadcast_to(values, groups.shape), self._size)
            self.groups[name] = self.groups.get(name, 0) + sums

    def add_used(self, steps: Array, runs: Array, share: Array | float, weight: Array, **terms: Array) -> None:
        shared = {name: share * values for name, values in terms.items()}
        self.add(steps, runs, share=share, weight=share * weight, squares=(share * weight) ** 2, **shared)
        self.counts["units"] += len(steps)

    def add_logged(self, steps: Array, runs: Array, outcomes: Array) -> None:
        self.add(steps, runs, logged=1.0, outcome=outcomes)
        self.outcomes = _extended(self.outcomes, outcomes)

    def add_steps(self, ratios: Array, rewards: Array) -> None:
        excess = ratios[~np.isnan(ratios)] - 1
        self.excess += excess.sum(), excess @ excess
        self.rewards = _extended(self.rewards, rewards)
        self.counts["steps"] += len(rewards)

    def total(self, name: str) -> float:
        return float(np.sum(self.groups.get(name, 0)))


def _extended(ends: tuple[float, float], values: Array) -> tuple[float, float]:
    return float(values.min(initial=ends[0])), float(values.max(initial=ends[1]))


def episode_terms(weighing: Weighing, discount: float) -> Terms:
    recording = weighing.recording
    whole = recording.header.budget.episodes and recording.complete and weighing.steps.stop == recording.steps
    longest = max(int(block["length"].max()) for block in recording.episode_blocks(["length"]))
    terms = Terms(weighing)
    lost = 0.0
    for piece, results in weighing.blocks(weights.EpisodeWeights(discount, 0 if whole else longest)):
        played = ~np.isnan(piece.reward)
        terms.add_steps(results[played, weights.RATIO], piece.reward[played])
        rows, runs = np.nonzero(results[..., weights.STATUS])
        steps = rows + piece.steps.start
        _, status, length, weight, outcome, per_decision, _ = results[rows, runs].T
        status[steps - (length - 1) * recording.envs < weighing.steps.start] = weights.UNFINISHED
        used, gone, finished = status == weights.USED, status == weights.LOST, status != weights.UNFINISHED
        terms.add_logged(steps[finished], runs[finished], outcome[finished])
        weighted = (weight * outcome)[used]
        terms.add_used(steps[used], runs[used], 1.0, weight[used], weighted=weighted, per_decision=per_decision[used])
        terms.add(steps[gone], runs[gone], share=1 - weight[gone])
        lost += weight[gone].sum()
        terms.counts.update(used=int(length[used].sum()), unsupported=int(length[finished & ~used].sum()))
    terms.lost = lost / (lost + terms.total("weight")) if lost else 0.0
    return terms


def _samples(steps: range, observation: Array, action: Array, reward: Array) -> Samples:
    """From arrays of shape (step, run, …), without idle rows and those past a run's end."""
    played = ~np.isnan(reward)
    rows, runs = np.nonzero(played)
    actions = action[played].astype(np.int64) if action.ndim == 2 else np.zeros(len(rows), np.int64)
    return Samples(rows + steps.start, runs, observation[played], actions, reward[played])


class _LookingBack:
    """For a behavior policy that learns. All that a step's term uses was known before its action was drawn."""

    def __init__(self, weighing: Weighing) -> None:
        problem = weighing.recording.problem
        self._model = model_for(problem, len(weighing.runs), 2)
        self._listed = weighing.replayed and problem.choices > 0
        self._exact = self._listed and problem.observations == Discrete(1)
        self._first = weighing.steps.start
        self._due = self._first + _FIRST_REFIT
        self._spreads = np.zeros((2, 2))  # their sum and count: in all, and since the last fit
        self._variance = float(max(problem.choices, 1)) * _FIRST_REFIT
        self.predict = self._model.fit()

    def pieces(self, samples: Samples) -> Iterator[slice]:
        """Each is to be passed to `shares` before the next is asked for."""
        start = 0
        while start < len(samples.step):
            if samples.step[start] >= self._due:
                self._due = self._first + math.ceil((samples.step[start] - self._first) * _GROWTH)
                self._variance = max(1.0, *(self._spreads[:, 0] / np.maximum(self._spreads[:, 1], 1)))
                self._spreads[1] = 0
                self.predict = self._model.fit()
            stop = int(np.searchsorted(samples.step, self._due))
            yield slice(start, stop)
            self._model.add(samples.take(slice(start, stop)))
            start = stop

    def shares(self, steps: Array, results: Array) -> Array | float:
        """1 / √(the ratio's expected square), which evens out the variance. All runs and contexts get the same."""
        spreads = results[:, weights.SPREAD] if self._listed else results[:, weights.RATIO] ** 2
        with np.errstate(over="ignore"):  # a probability may be as small as a float can be
            self._spreads += spreads.sum(), len(spreads)
        if not self._exact:
            return float(self._variance**-0.5)
        _, ticks, runs = np.unique(steps, return_inverse=True, return_counts=True)
        return np.asarray((np.bincount(ticks, spreads) / runs)[ticks] ** -0.5)


def _cross_fitted(weighing: Weighing) -> Predict:
    recording = weighing.recording
    blocks = recording.blocks(["observation", "action", "reward"], weighing.run, weighing.steps)
    model = model_for(recording.problem, len(weighing.runs), FOLDS)
    return cross_fitted(model, itertools.starmap(lambda span, block: _samples(span, **block), blocks))


def _add_bandit_steps(terms: Terms, samples: Samples, results: Array, share: Array | float, predictions: Array) -> None:
    ratio = results[:, weights.RATIO]
    listed = results.shape[1] > weights.PROBABILITIES
    direct = np.einsum("sa,sa->s", results[:, weights.PROBABILITIES :], predictions) if listed else predictions[:, 0]
    robust = direct + ratio * (samples.reward - predictions[np.arange(len(ratio)), samples.action])
    terms.add_used(
        samples.step, samples.run, share, ratio, weighted=ratio * samples.reward, direct=direct, robust=robust
    )


def _played(piece: Transitions, results: Array) -> tuple[Samples, Array]:
    return _samples(piece.steps, piece.observation, piece.action, piece.reward), results[~np.isnan(piece.reward)]


def bandit_terms(weighing: Weighing, learning: bool, predictions: Array | None) -> Terms:
    """`predictions` are the user's own, with a row for each step of the log."""
    problem = weighing.recording.problem
    terms = Terms(weighing)
    past = _LookingBack(weighing) if learning else None
    fitted = None if learning or predictions is not None else _cross_fitted(weighing)
    for samples, results in itertools.starmap(_played, weighing.blocks(weights.StepWeights(problem.choices))):
        terms.add_steps(results[:, weights.RATIO], samples.reward)
        terms.add_logged(samples.step, samples.run, samples.reward)
        for rows in past.pieces(samples) if past else [slice(0, len(results))]:
            used = rows.start + np.flatnonzero(~np.isnan(results[rows, weights.RATIO]))
            own = samples.take(used)
            predict = past.predict if past else fitted
            predicted = predictions[own.step] if predictions is not None else predict(own)  # type: ignore[misc]
            _add_bandit_steps(
                terms, own, results[used], past.shares(own.step, results[used]) if past else 1.0, predicted
            )
    terms.counts.update(used=terms.counts["units"], unsupported=terms.counts["steps"] - terms.counts["units"])
    terms.groups["per_decision"] = terms.groups["weighted"]
    if problem.observations != Discrete(1):  # the steps that are left out may be just those in which the target differs
        terms.lost = terms.counts["unsupported"] / terms.counts["steps"]
    return terms
