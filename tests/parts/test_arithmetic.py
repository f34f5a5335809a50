"""Returns, advantages, optimisers, schedules and bins, against their definitions."""

import math

import numpy as np
import pytest

from rlsim import Box, Dimension, InputError
from rlsim.parts import Optimizer, ReturnSums, Schedule, add_reward, generalized_advantages, norm, standardizer
from rlsim.parts.grid import make_grid


def summed(episodes, discount):
    sums = ReturnSums()
    for rewards in episodes:
        for step, reward in enumerate(rewards):
            sums = add_reward(sums, reward, discount if step else 0.0)
    return sums


def test_returns_are_standardised_without_being_kept():
    episodes = [np.random.default_rng(length).normal(1, 2, length) for length in (1, 7, 30)]
    returns = [rewards[at:] @ 0.9 ** np.arange(len(rewards) - at) for rewards in episodes for at in range(len(rewards))]
    assert standardizer(summed(episodes, 0.9)) == pytest.approx((np.mean(returns), 1 / np.std(returns)))


def test_a_single_return_is_kept_and_equal_ones_teach_nothing():
    assert standardizer(summed([[3.0]], 0.9)) == (0, 1)
    assert standardizer(summed([[0.1]] * 7, 0.9))[1] == standardizer(summed([[0.0]] * 7, 0.9))[1] == 0


def test_advantages_stop_at_the_end_of_an_episode():
    errors = np.array([1.0, 2.0, 4.0, 8.0, 16.0])
    generalized_advantages(errors, np.array([0, 0, 1, 0, 0]), 0.5)
    assert errors.tolist() == [1 + 1 + 1, 2 + 2, 4, 8 + 8, 16]


def test_adam_is_kingma_and_bas():
    adam, gradients = Optimizer(3), np.random.default_rng(0).normal(size=(20, 3))
    moments = adam.start()
    for updates, change in enumerate(gradients.copy()):
        adam.update(change, moments, updates, 0.01)
        ages, seen = np.arange(updates, -1, -1), gradients[: updates + 1]
        first, second = np.average(seen, 0, 0.9**ages), np.average(seen**2, 0, 0.999**ages)
        assert change == pytest.approx(0.01 * first / (np.sqrt(second) + 1e-8))


def test_norm_stops_a_gradient_that_is_not_finite():
    assert norm(np.array([3.0, -4.0])) == 5
    for bad in (math.inf, math.nan):
        with pytest.raises(ValueError, match="diverged"):
            norm(np.array([1.0, bad]))


def test_a_schedule_is_a_line_and_then_a_constant():
    assert [Schedule.of(1.0, 0.0, 100).at(step) for step in (0, 25, 100, 10**9)] == [1, 0.75, 0, 0]
    assert Schedule.of(0.3, None, 100).at(50) == 0.3


def test_observation_bins_span_the_typical_range_and_catch_what_is_beyond():
    grid = make_grid(Box([Dimension("x", typical=(-3, 3)), Dimension("y", 0, 1)]), [6, 2], ends=False)
    cells = [grid.cell(np.array(value)) for value in ([-99, 0], [-2.01, 0.49], [-1.99, 0.51], [0.01, 1], [math.inf, 1])]
    assert cells == [0, 0, 3, 7, 11]


def test_action_bins_include_both_ends_except_on_a_circle():
    space = Box([Dimension("heading", 0, 360, circular=True), Dimension("speed", 0, 10, typical=(0, 5))])
    grid = make_grid(space, [8, 51], ends=True)
    points = grid.points()
    assert np.unique(points[:, 0]).tolist() == list(range(0, 360, 45))
    assert np.unique(points[:, 1]) == pytest.approx(np.arange(51) / 10)
    assert [grid.cell(point) for point in points] == list(range(8 * 51))
    assert grid.cell(np.array([350.0, 0.0])) == grid.cell(np.array([10.0, 0.0])) == 0


def test_an_unbounded_dimension_needs_a_range():
    space = Box([Dimension("depth", 0)])
    with pytest.raises(InputError, match="depth is unbounded.*bin_range"):
        make_grid(space, [4], ends=False)
    assert make_grid(space, [4], False, {"depth": (0, 8)}).cell(np.array([5.0])) == 2
