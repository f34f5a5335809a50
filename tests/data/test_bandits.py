import runpy

import numpy as np
import pytest
from support import ROOT

import rlsim


def play(table, policy, **options):
    table.to_parquet("table.parquet")
    return rlsim.run("table:table.parquet", policy, **{"label": "digit", "seed": 0} | options)


def test_linucb_earns_what_other_libraries_do(digits):
    """Open Bandit Pipeline, MABWiser, contextualbandits and coba all earn this on these rows."""
    rows = digits.iloc[np.random.default_rng(0).integers(len(digits), size=5000)]
    table = (rows / 16).assign(digit=rows["digit"])
    played = play(table, "linucb", order="file", scale=False, bias=False, ties="first")
    assert played["reward"].mean() == 0.8938
    steps, why = played.transitions(), rlsim.explain(played, 4000)
    for action in range(10):
        own = np.flatnonzero(steps.action[:4000] == action)
        seen = steps.observation[own].astype(float)
        inverse = np.linalg.inv(np.eye(64) + seen.T @ seen)
        assert why.scores["estimate"][action] == pytest.approx(why.observation @ inverse @ seen.T @ steps.reward[own])
        assert why.scores["bonus"][action] == pytest.approx(np.sqrt(why.observation @ inverse @ why.observation))


@pytest.mark.long
@pytest.mark.parametrize("policy", ["linucb", "linear-thompson"])
def test_the_defaults_do_well_whatever_the_units(digits, policy):
    random = np.random.default_rng(0)
    scaled = digits.drop(columns="digit") * 10 ** random.uniform(-6, 6, 64)
    shifted = digits.drop(columns="digit") + 10 ** random.uniform(0, 9, 64)
    for features in digits, scaled, shifted:
        assert play(features.assign(digit=digits["digit"]), policy, runs=4)["reward"].mean(axis=0).min() > 0.88


def test_the_unit_of_the_rewards_does_not_matter(digits):
    payouts = {f"pay{digit}": 100 + 1000.0 * (digits["digit"] == digit) for digit in range(10)}
    played = play(digits.drop(columns="digit").assign(**payouts), "linucb", label="", rewards="pay*", runs=4)
    assert played["info/optimal"].mean(axis=0).min() > 0.88


@pytest.mark.parametrize("policy", ["linucb", "linear-thompson", "exp3"])
def test_batched_feedback_is_exact_and_explained(digits, policy):
    table = digits[digits["digit"] < 3].iloc[:, [20, 21, 36, 42, 64]]
    compiled, interpreted = (play(table, policy, envs=4, steps=120, interpret=mode) for mode in (False, True))
    assert rlsim.diff(compiled, interpreted).difference is None and rlsim.verify(compiled)
    first, last = (rlsim.explain(compiled, step).action_scores for step in (100, 103))
    assert first and np.array_equal(*(scores.get("visits", scores.get("estimated loss")) for scores in (first, last)))


def test_exp3_is_exponential_weights_on_estimated_losses():
    played = rlsim.run("bandit", "exp3", rewards="bernoulli", means=[0.2, 0.5, 0.8], steps=2000, runs=20, seed=0)
    steps = played.transitions(0, slice(0, 500))
    weights = np.exp(
        -np.sqrt(np.log(3) / (3 * 501)) * np.bincount(steps.action, (1 - steps.reward) / steps.probability)
    )
    assert rlsim.explain(played, 500).probabilities == pytest.approx(weights / weights.sum())
    assert played["info/regret"].sum(axis=0).mean() < 2 * np.sqrt(2000 * 3 * np.log(3))  # its known bound


def test_only_exp3_holds_its_own_against_the_opponent():
    example = runpy.run_path(str(ROOT / "examples/opponent.py"))
    earned = {
        name: rlsim.run(example["Opponent"], name, steps=5000, runs=8, seed=0, **settings)["reward"].mean()
        for name, settings in example["PLAYERS"].items()
    }
    assert earned["ucb"] < 0.05 and earned["eg"] < 0.2 and earned["exp3"] > 0.47
