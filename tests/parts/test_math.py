import math

import numpy as np
import pytest
from scipy.special import expit

from rlsim import math as portable


def spread(low, high, signed=False):
    """Numbers of every size between two powers of ten."""
    random = np.random.default_rng(0)
    return (10 ** random.uniform(low, high, 4000) * (random.choice([-1, 1], 4000) if signed else 1)).tolist()


def worst_ulps(ours, truth, *arguments):
    return max(abs(ours(*given) - truth(*given)) / math.ulp(truth(*given)) for given in zip(*arguments, strict=True))


@pytest.mark.parametrize(
    ("ours", "truth", "arguments"),
    [
        (portable.sin, math.sin, spread(-9, 6, signed=True)),
        (portable.cos, math.cos, spread(-9, 6, signed=True)),
        (portable.sin, math.sin, [turn * math.pi for turn in range(1, 1000)]),
        (portable.exp, math.exp, [*spread(-9, 2.85, signed=True), -744.0, -720.0, 709.7]),
        (portable.log, math.log, [*spread(-320, 308), *spread(-0.2, 0.2), 5e-324, 1 + 2e-16]),
        (portable.tanh, math.tanh, spread(-9, 2, signed=True)),
        (portable.sigmoid, expit, spread(-3, 2.8, signed=True)),
    ],
    ids=["sin", "cos", "sin near its zeros", "exp", "log", "tanh", "sigmoid"],
)
def test_functions_are_within_a_few_units_in_the_last_place(ours, truth, arguments):
    assert worst_ulps(ours, truth, arguments) <= 4


def test_functions_of_two_arguments():
    first, second = spread(-3, 3, signed=True), spread(-3, 3, signed=True)[::-1]
    assert worst_ulps(portable.atan2, math.atan2, first, second) <= 6
    assert worst_ulps(portable.hypot, math.hypot, first, second) <= 2
    assert worst_ulps(portable.power, math.pow, spread(-1, 1), spread(-1, 0.5, signed=True)[::-1]) <= 20


def test_the_ends_of_each_domain():
    inf, nan = math.inf, math.nan
    assert [portable.exp(x) for x in (-inf, -1e9, 0.0, 1e9, inf)] == [0, 0, 1, inf, inf]
    assert [portable.log(x) for x in (0.0, 1.0, inf)] == [-inf, 0, inf]
    assert [portable.tanh(x) for x in (-inf, 0.0, 1e9)] == [-1, 0, 1]
    assert [portable.sigmoid(x) for x in (-inf, 0.0, inf)] == [0, 0.5, 1]
    assert [portable.atan2(*at) for at in ((0, 0), (0, 1), (1, 0), (0, -1))] == [0, 0, math.pi / 2, math.pi]
    assert all(math.isnan(x) for x in (portable.log(-1.0), portable.sqrt(-1.0), portable.sin(inf)))
    for function in (portable.exp, portable.log, portable.tanh, portable.sin, portable.cos, portable.sqrt):
        assert math.isnan(function(nan))


def test_wrap_and_clip():
    assert [portable.wrap(x, 0.0, 360.0) for x in (-10.0, 0.0, 360.0, 725.0)] == [350, 0, 0, 5]
    assert 0 <= portable.wrap(-1e-20, 0.0, 360.0) <= 360
    assert [portable.clip(x, -1.0, 2.0) for x in (-5.0, 0.5, 5.0)] == [-1, 0.5, 2]
    assert math.isnan(portable.clip(math.nan, 0.0, 1.0))
