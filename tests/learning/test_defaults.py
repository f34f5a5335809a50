"""With the settings that they come with, the policies solve the problems."""

import itertools

import numpy as np
import pytest

import rlsim
from rlsim.analysis.returns import solved_at

pytestmark = pytest.mark.long


def test_eg_finds_the_best_slot_machine(example):
    pairs = list(itertools.permutations(range(10), 2))
    played = [set(pairs[action]) for action in example("slots").summary().most_played]
    assert sum(1 in pair and not pair & {2, 3} for pair in played) >= 95


def test_ucb_finds_45_degrees_where_the_textbook_rule_does_not(example):
    assert example("throw").summary().most_played.count(44) >= 17
    assert example("throw-textbook").summary().most_played.count(44) <= 8


@pytest.mark.parametrize("settings", [{}, {"time_limit": 200}], ids=["v1", "v0"])
def test_pg_solves_cartpole_in_every_run(settings):
    solved = rlsim.run("cartpole", "pg", episodes=2000, runs=40, seed=0, keep="summary", **settings).summary().solved_at
    assert None not in solved
    assert np.median(solved) <= 400


def test_ppo_solves_cartpole_within_150k_steps():
    played = rlsim.run("cartpole", "pg", agent="ppo", steps=150_000, runs=20, seed=0, keep="summary")
    assert (solved_at(played, 475)[0] > 0).sum() >= 19


def recent_hits(recording):
    """Each run's hits an episode over its last tenth."""
    steps, totals = recording.read("totals/step").tolist(), recording.read("totals/info/hit")
    return (totals[-1] - totals[steps.index(steps[-1] * 9 // 10)]) / (steps[-1] / 10) * 200


def test_pg_flies_the_rocket_nearly_as_well_as_the_pilot(example):
    pilot = rlsim.run("rocket", "pilot", episodes=2000, seed=0)["hit"].mean() * 200
    assert (recent_hits(example("rocket")) >= 0.9 * pilot).sum() >= 9


def test_q_learning_balances_cartpole_with_six_bins():
    played = rlsim.run("cartpole", "eg", bins=6, episodes=2000, runs=20, seed=0, keep="summary")
    assert np.median(played.summary().final_returns) >= 120


def test_q_learning_hits_the_rockets_target_with_coarse_bins():
    settings = {"bins": [10, 10, 10, 10, 1, 1], "action_bins": [8, 2]}
    assert recent_hits(rlsim.run("rocket", "eg", steps="10M", runs=2, seed=0, keep="summary", **settings)).min() >= 1.5


@pytest.mark.parametrize(("policy", "forgetful"), [("eg", {"step_size": 0.1}), ("ucb", {"forgetting": 0.995})])
def test_forgetful_policies_find_the_new_best_arm_sooner(policy, forgetful):
    def steps_to_recover(**settings):
        """After the switch, until half of the runs play the best arm."""
        played = rlsim.run("bandit", policy, switch_every=5000, steps=10_000, runs=200, seed=0, **settings)
        return np.argmax([*(played["optimal"][5000:].mean(axis=1) >= 0.5), True])

    assert 3 * steps_to_recover(**forgetful) < steps_to_recover()


def test_the_changing_example_shows_that(example):
    assert example("changing").summary().recent["optimal"] > 0.6
    assert example("changing", step_size="none").summary().recent["optimal"] < 0.45


@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
def test_thompson_regrets_less_than_eg(rewards):
    thompson, eg = (rlsim.run("bandit", name, rewards=rewards, runs=40, seed=0) for name in ("thompson", "eg"))
    assert thompson["regret"].mean() < eg["regret"].mean() / 3
    assert np.isnan(thompson["probability"]).all()


def test_training_goes_on_from_a_file_and_is_evaluated_frozen():
    trained = rlsim.run("cartpole", "pg", episodes=1000, runs=4, seed=0)
    continued = rlsim.run("cartpole", "pg", start_from=trained, episodes=10, runs=4, seed=1, bootstrap=False)
    assert continued.episodes()["total_reward"].mean() > 400
    assert not np.array_equal(continued.memory().weights, trained.memory().weights)
    for greedy in (False, True):
        frozen = rlsim.run(
            "cartpole",
            "pg",
            agent="frozen",
            greedy=greedy,
            start_from=trained,
            episodes=1,
            runs=4,
            seed=1,
            interpret=True,
        )
        assert frozen.episodes()["total_reward"].mean() > 400
        assert (frozen["probability"][:100] == 1).all() == greedy
        assert np.array_equal(frozen.read("snapshots/policy/weights")[-1], trained.read("snapshots/policy/weights")[-1])


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("agent", ["reinforce", "ppo"])
def test_cartpole_stays_solved(agent):
    summary = rlsim.run("cartpole", "pg", agent=agent, runs=400, seed=0, keep="summary").summary()
    assert np.sum(np.less(summary.final_returns, 475)) <= 4 and min(summary.final_returns) >= 400
    assert np.median([episode or np.inf for episode in summary.solved_at]) <= 400


@pytest.mark.parametrize("policy", ["ucb", "eg", "thompson"])
@pytest.mark.parametrize("steps", [5, 1000], ids=["some arms untried", "all tried"])
def test_a_frozen_greedy_policy_plays_the_best_arm_that_it_knows(policy, steps):
    trained = rlsim.run("bandit", policy, offset=-3, steps=steps, runs=200, seed=0)
    visits, values = (trained.read(f"snapshots/policy/{name}")[-1, :, 0] for name in ("visits", "values"))
    best = np.where(visits > 0, values, -np.inf).argmax(axis=1)
    played = rlsim.run(
        "bandit", policy, start_from=trained, greedy=True, agent="frozen", steps=3, runs=200, interpret=True
    )
    assert (played["action"] == best).all()
    assert rlsim.explain(played, 0).probabilities[best[0]] == 1
