import math

import numpy as np
import pytest
from scipy import stats

from rlsim import Rng
from rlsim.parts import argmax_with_ties, random_allowed, random_argmax, sample_categorical


def picks(pick):
    return zip(*(pick(Rng(0, step)) for step in range(4000)), strict=True)


def test_leaders_counts_ties_as_equality_does():
    assert argmax_with_ties(np.array([0.0, -1.0, -0.0]))[1] == 2
    assert argmax_with_ties(np.array([-3.0, -2.0, -math.inf])) == (1, 1)
    assert argmax_with_ties(np.array([math.inf, 1e308, math.inf]))[1] == 2


def test_best_breaks_ties_uniformly():
    indices, probabilities = picks(lambda rng: random_argmax(np.array([2.0, 1.0, 2.0, 2.0, -5.0]), rng))
    assert (set(indices), set(probabilities)) == ({0, 2, 3}, {1 / 3})
    assert stats.chisquare(np.bincount(indices)[[0, 2, 3]]).pvalue > 0.001


@pytest.mark.parametrize("nan", [math.nan, -math.nan])
def test_best_refuses_nan_of_either_sign(nan):
    with pytest.raises(ValueError, match="NaN"):
        random_argmax(np.array([1.0, nan, 0.0]), Rng(0))


def test_draw_follows_the_chances():
    given = np.array([0.0, 0.2, 0.0, 0.5, 0.3, 0.0])
    indices, probabilities = picks(lambda rng: sample_categorical(given, rng))
    assert set(indices) == {1, 3, 4}
    assert list(probabilities) == given[list(indices)].tolist()
    assert stats.chisquare(np.bincount(indices)[[1, 3, 4]], [800, 2000, 1200]).pvalue > 0.001


@pytest.mark.parametrize("probabilities", [[0.5, 0.4], [0.5, math.nan], [0.0, 0.0], [1.5, -0.5]])
def test_draw_refuses_what_are_not_chances(probabilities):
    with pytest.raises(ValueError, match="probabilities"):
        sample_categorical(np.array(probabilities), Rng(0))


def test_any_allowed_is_uniform_over_those():
    counts = np.bincount([random_allowed(np.array([0, 1, 0, 1, 1]), 3, Rng(0, step)) for step in range(3000)])
    assert counts[[0, 2]].tolist() == [0, 0]
    assert stats.chisquare(counts[[1, 3, 4]]).pvalue > 0.001


@pytest.mark.parametrize("size", [255, 256, 257, 513, 3000])
def test_a_tie_among_many_is_the_one_that_the_draw_counts_to(size):
    dice = np.random.default_rng(size)
    for step in range(200):
        scores = (dice.random(size) < dice.choice([0.01, 0.5, 1])).astype(float)
        tied = np.flatnonzero(scores == scores.max())
        assert argmax_with_ties(scores) == (tied[-1], len(tied))
        assert random_argmax(scores, Rng(0, step)) == (tied[Rng(0, step).integers(len(tied))], 1 / len(tied))
