"""Predicts each action's reward on a bandit. No step's prediction has seen that step."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rlsim.contract.problem import Problem
from rlsim.contract.rng import mix
from rlsim.contract.spaces import Array, Discrete

FOLDS = 5
_RIDGES = 10.0 ** np.arange(-1, 7, 0.5)  # for features of unit variance
_MOST_SUMS = 10_000_000  # in a fold


class Samples(NamedTuple):
    """Flat steps. Where actions are not Discrete, all count as action 0."""

    step: Array
    run: Array  # from 0
    observation: Array
    action: Array
    reward: Array

    def take(self, rows: Any) -> "Samples":
        return Samples(*(values[rows] for values in self))

    def folds(self, count: int) -> Array:
        """As if at random, so that nothing that repeats in a log lines up with them."""
        return np.asarray(mix((self.step * 1_000_003 + self.run).astype(np.uint64)) % np.uint64(count), np.int64)


Predict: TypeAlias = Callable[[Samples], Array]  # a row of actions for each


class Averages:
    """For each run, Discrete observation and action. One more sample pulls each toward a coarser average."""

    def __init__(self, folds: int, runs: int, states: int, actions: int) -> None:
        self.folds = folds
        self._shape = runs, states, actions
        self._sums = np.zeros((folds, *self._shape, 2))

    def _cells(self, samples: Samples) -> tuple[Array, Array]:
        runs, states, _ = self._shape
        return samples.run % runs, samples.observation if states > 1 else np.zeros_like(samples.run)

    def add(self, samples: Samples) -> None:
        cells = np.ravel_multi_index(
            (samples.folds(self.folds), *self._cells(samples), samples.action), self._sums.shape[:-1]
        )
        np.add.at(self._sums.reshape(-1), 2 * cells, 1.0)
        np.add.at(self._sums.reshape(-1), 2 * cells + 1, samples.reward)

    def _fit(self, sums: Array) -> Predict:
        counts, totals = sums[..., 0], sums[..., 1]
        means = totals.sum() / max(counts.sum(), 1)
        for axes in (0, 1), (1,), ():
            means = (totals.sum(axes, keepdims=True) + means) / (counts.sum(axes, keepdims=True) + 1)
        return lambda samples: means[self._cells(samples)]

    def fit(self) -> Predict:
        return self._fit(self._sums.sum(axis=0))

    def fit_without_each_fold(self) -> list[Predict]:
        return [self._fit(others) for others in self._sums.sum(axis=0) - self._sums]


class Ridge:
    """A ridge regression for each action, whose strength is chosen by cross-validation."""

    def __init__(self, folds: int, features: int, actions: int) -> None:
        self.folds = folds
        self._products = np.zeros((folds, actions, features + 2, features + 2))  # of the rows [1, x, reward]
        self._origin: Any = None  # a first sample, so that a large offset costs no digits
        self._range = np.inf, -np.inf

    def _rows(self, samples: Samples) -> Array:
        rows = np.ones((len(samples.reward), self._products.shape[-1]))
        rows[:, 1:-1] = samples.observation
        rows[:, -1] = samples.reward
        np.nan_to_num(rows, copy=False, posinf=0, neginf=0)
        if self._origin is None:
            self._origin = np.append(0, rows[0, 1:])
        rows -= self._origin
        return rows

    def add(self, samples: Samples) -> None:
        if not len(samples.reward):
            return
        products = self._products.reshape(-1, *self._products.shape[2:])
        cells = samples.folds(self.folds) * self._products.shape[1] + samples.action
        order = np.argsort(cells.astype(np.min_scalar_type(len(products))), kind="stable")
        present, firsts = np.unique(cells[order], return_index=True)
        for cell, rows in zip(present, np.split(self._rows(samples)[order], firsts[1:]), strict=True):
            products[cell] += rows.T @ rows
        self._range = min(self._range[0], samples.reward.min()), max(self._range[1], samples.reward.max())

    def _weights(self, products: Array) -> Array:
        """Of shape (action, 1 + feature, ridge). Each action has one more sample, at the mean of all."""
        whole = products.sum(axis=0)
        mean = whole[0] / max(whole[0, 0], 1)
        mean[0] = 1
        variance = np.diag(whole) / max(whole[0, 0], 1) - mean * mean
        gain = np.where(variance > 0, np.abs(variance) + 1e-300, np.inf)[1:-1] ** -0.5
        products = products + np.outer(mean, mean)
        means = products[:, 0] / products[:, :1, 0]
        centred = products - means[:, :, None] * products[:, None, 0]
        sizes, axes = np.linalg.eigh(centred[:, 1:-1, 1:-1] * np.outer(gain, gain))
        along = np.einsum("afe,af->ae", axes, centred[:, 1:-1, -1] * gain)
        slopes = gain[:, None] * (axes @ (along[..., None] / (sizes.clip(0)[..., None] + _RIDGES)))
        return np.concatenate([means[:, -1:, None] - means[:, None, 1:-1] @ slopes, slopes], axis=1)

    def _cross_validate(self) -> tuple[int, list[Array]]:
        """The best ridge, and the weights without each fold."""
        fits = [self._weights(others) for others in self._products.sum(axis=0) - self._products]
        errors = np.zeros(len(_RIDGES))
        for weights, products in zip(fits, self._products, strict=True):
            errors += np.sum(weights * (products[:, :-1, :-1] @ weights - 2 * products[:, :-1, -1:]), axis=(0, 1))
        return int(errors.argmin()), fits

    def _predictor(self, weights: Array) -> Predict:
        if self._origin is None:
            return lambda samples: np.zeros((len(samples.reward), len(weights)))
        low, high = self._range
        return lambda samples: (self._rows(samples)[:, :-1] @ weights.T + self._origin[-1]).clip(low, high)

    def fit(self) -> Predict:
        return self._predictor(self._weights(self._products.sum(axis=0))[..., self._cross_validate()[0]])

    def fit_without_each_fold(self) -> list[Predict]:
        best, fits = self._cross_validate()
        return [self._predictor(weights[..., best]) for weights in fits]


def model_for(problem: Problem, runs: int, folds: int) -> Averages | Ridge:
    """One that would not fit in memory gives way to a coarser one. The estimate is then as true, but less certain."""
    space = problem.observations
    actions = max(problem.choices, 1)
    if not isinstance(space, Discrete) and actions * space.size**2 <= _MOST_SUMS:
        return Ridge(folds, space.size, actions)
    states = space.count if isinstance(space, Discrete) and space.count * actions <= _MOST_SUMS / 2 else 1
    return Averages(folds, runs if runs * states * actions <= _MOST_SUMS / 2 else 1, states, actions)


def cross_fitted(model: Averages | Ridge, everything: Iterable[Samples]) -> Predict:
    """Each fold is predicted from the others."""
    for samples in everything:
        model.add(samples)
    fits = model.fit_without_each_fold()

    def predict(samples: Samples) -> Array:
        folds = samples.folds(model.folds)
        parts = [fit(samples.take(folds == fold)) for fold, fit in enumerate(fits)]
        predictions = np.empty((len(folds), parts[0].shape[1]))
        for fold, part in enumerate(parts):
            predictions[folds == fold] = part
        return predictions

    return predict
