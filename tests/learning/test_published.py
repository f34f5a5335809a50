"""Results that others published. Those read off plots are allowed ±0.05 in reward and ±4 points."""

import math

import numpy as np
import pytest

import rlsim


@pytest.mark.parametrize(("epsilon", "reward", "optimal"), [(0, 1.03, 0.35), (0.01, 1.30, 0.59), (0.1, 1.37, 0.80)])
def test_sutton_and_barto_figure_2_2(example, epsilon, reward, optimal):
    recent = example("testbed", epsilon=epsilon).summary().recent
    assert recent["reward"] == pytest.approx(reward, abs=0.05)
    assert recent["optimal"] == pytest.approx(optimal, abs=0.04)


def test_sutton_and_barto_figure_2_4():
    curve = rlsim.run("bandit", "ucb", c=2, scale=1, steps=1000, runs=2000, seed=0)["reward"].mean(axis=1)
    assert curve[-100:].mean() == pytest.approx(1.47, abs=0.05)
    assert curve[10] > max(*curve[:10], *curve[11:14]) + 0.1  # the spike at the 11th step


def test_sutton_and_barto_example_6_6(example):
    sarsa, q_learning = example("cliff"), example("cliff", agent="q-learning")
    assert sarsa.summary().final_return.mean == pytest.approx(-26, abs=4)
    assert q_learning.summary().final_return.mean == pytest.approx(-50, abs=4)
    greedy = example("cliff", agent="frozen", greedy=True, start_from=q_learning, episodes=1, interpret=True)
    assert set(greedy.episodes()["total_reward"]) == {-13}


def test_auer_theorem_1():
    settings = {"rewards": "bernoulli", "means": [0.9, 0.6], "c": 1.41421356, "scale": 1}
    played = rlsim.run("bandit", "ucb", steps=100_000, runs=200, seed=0, keep="summary", **settings)
    regret = played.read("totals/info/regret")[-1]
    assert regret.max() < 8 * math.log(100_000) / 0.3 + (1 + math.pi**2 / 3) * 0.3
    assert regret.mean() == pytest.approx(69, abs=4)


def test_the_classic_cartpole_recipe_improves_but_does_not_solve(example):
    played = example("cartpole-classic")
    batches = np.array([played.episodes(run, ["total_reward"])["total_reward"] for run in range(40)]).reshape(40, -1, 5)
    assert 0.25 < (batches.mean(axis=2).max(axis=1) == 200).mean() < 0.75
    assert np.median(played.summary().final_returns) == pytest.approx(162, abs=15)
    assert played.summary().solved_at == [None] * 40
