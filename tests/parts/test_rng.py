import itertools

import numpy as np
import pytest
from scipy import stats

from rlsim import Rng
from rlsim.contract.rng import GOLDEN, mix, run_keys

DRAWS = 10_000


def test_mix_gives_the_published_splitmix64_sequence():
    sequence = [mix(GOLDEN * count % 2**64) for count in (1, 2, 3)]
    assert sequence == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (Rng.random, stats.uniform()),
        (lambda rng: rng.uniform(-2, 6), stats.uniform(-2, 8)),
        (lambda rng: rng.normal(3, 2), stats.norm(3, 2)),
        (lambda rng: rng.exponential(4), stats.expon(scale=4)),
        (lambda rng: rng.gamma(1.0), stats.gamma(1)),
        (lambda rng: rng.gamma(30.5), stats.gamma(30.5)),
        (lambda rng: rng.gamma(0.2, 3), stats.gamma(0.2, scale=3)),
        (lambda rng: rng.beta(2, 5), stats.beta(2, 5)),
        (lambda rng: rng.beta(0.3, 1.5), stats.beta(0.3, 1.5)),
        (lambda rng: np.diff(rng.normal([1, 3], scale=2))[0], stats.norm(2, 8**0.5)),
        (lambda rng: rng.uniform(1, 3, size=(2, 2))[1, 0], stats.uniform(1, 2)),
    ],
    ids=[
        "random",
        "uniform",
        "normal",
        "exponential",
        "gamma 1",
        "gamma 30.5",
        "gamma 0.2",
        "beta",
        "small beta",
        "arrays",
        "size",
    ],
)
def test_distributions_within_a_step_and_across_steps(draw, truth):
    one = Rng(0)
    assert stats.kstest([draw(one) for _ in range(DRAWS)], truth.cdf).pvalue > 0.001
    assert stats.kstest([draw(Rng(1, step)) for step in range(DRAWS)], truth.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        *((lambda rng, rate=rate: rng.poisson(rate), stats.poisson(rate)) for rate in (0.5, 29, 35, 1e6)),
        *((lambda rng, n=n: rng.binomial(n, 0.3), stats.binom(n, 0.3)) for n in (5, 100, 10**9)),
        (lambda rng: rng.choice(3, p=[0.25, 0.5, 0.25]), stats.binom(2, 0.5)),
        (lambda rng: rng.choice(5, size=3, replace=False)[2], stats.randint(0, 5)),
        (lambda rng: rng.integers(1, 6, endpoint=True), stats.randint(1, 7)),
        (lambda rng: list(itertools.permutations(range(3))).index(tuple(rng.permutation(3))), stats.randint(0, 6)),
    ],
)
def test_discrete_distributions(draw, truth):
    tops = np.unique(truth.ppf(np.arange(1, 20) / 20))
    tops = tops[truth.cdf(tops) < 1]
    counts = np.bincount(np.searchsorted(tops, [draw(Rng(2, step)) for step in range(DRAWS)]))
    assert stats.chisquare(counts, DRAWS * np.diff([0, *truth.cdf(tops), 1])).pvalue > 0.001


def test_shuffling_and_drawing_without_replacement_lose_nothing():
    rows = np.arange(20).reshape(10, 2)
    Rng(0).shuffle(shuffled := rows.copy())
    assert sorted(shuffled.tolist()) == rows.tolist() != shuffled.tolist()
    assert sorted(Rng(0).choice(4, size=3, replace=False, p=[0.5, 0, 0.25, 0.25])) == [0, 2, 3]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.choice(2, p=[0.5, 0.6]),
        lambda rng: rng.choice(3, p=[0.5, 0.5]),
        lambda rng: rng.choice(2, size=3, replace=False),
        lambda rng: rng.poisson(-1),
        lambda rng: rng.binomial(3, 1.5),
        lambda rng: rng.gamma(float("nan")),
        lambda rng: rng.beta(0, 1),
    ],
)
def test_impossible_parameters_are_refused(draw):
    with pytest.raises(ValueError):
        draw(Rng(0))


def test_integers_are_equally_likely():
    counts = np.bincount([Rng(0, step).integers(7) for step in range(DRAWS)])
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > 0.001


def test_neighbouring_runs_steps_streams_and_draws_are_unrelated():
    first, second = run_keys(0, range(2)).tolist()
    addresses = [(first, 0, 0), (second, 0, 0), (first, 1, 0), (first, 0, 1)]
    draws = np.hstack(
        [[Rng(key, step + at, stream).randoms(2) for at in range(DRAWS)] for key, step, stream in addresses]
    )
    assert np.abs(np.corrcoef(draws.T) - np.eye(8)).max() < 4 / DRAWS**0.5


def test_randoms_are_the_same_draws_at_once():
    single, bulk = Rng(5, 6, 2), Rng(5, 6, 2)
    assert [single.random() for _ in range(9)] == [*bulk.randoms(8), bulk.random()]
