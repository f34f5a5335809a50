import numpy as np
import pytest
from rlsim_plugins.policies.thompson import gamma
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
        (lambda rng: gamma(1.0, rng), stats.gamma(1)),
        (lambda rng: gamma(30.5, rng), stats.gamma(30.5)),
    ],
    ids=["random", "uniform", "normal", "exponential", "gamma 1", "gamma 30.5"],
)
def test_distributions_within_a_step_and_across_steps(draw, truth):
    one = Rng(0)
    assert stats.kstest([draw(one) for _ in range(DRAWS)], truth.cdf).pvalue > 0.001
    assert stats.kstest([draw(Rng(1, step)) for step in range(DRAWS)], truth.cdf).pvalue > 0.001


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
