import numpy as np
import pytest
from rlsim_plugins.environments.bandit import Bandit
from rlsim_plugins.environments.slots import Slots
from rlsim_plugins.environments.throw import Throw
from scipy import stats

import rlsim
from rlsim import InputError, Rng


def means_of(recording, step=None, run=0):
    environment, state = recording.experiment.plugins_at(0).environment, recording.state(step, run)
    return np.array([environment.expected_reward(state, arm) for arm in range(recording.problem.choices)])


def test_throw_is_best_at_45_degrees():
    throw = Throw()
    means = [throw.expected_reward(0, action) for action in range(90)]
    assert np.argmax(means) == 44
    assert (means[44], means[46]) == pytest.approx((1022.77, 1020.27), abs=0.005)
    rewards = [throw.step(0, 44, Rng(0, step)).reward for step in range(10_000)]
    assert (np.mean(rewards), np.std(rewards)) == pytest.approx((1022.77, 118), abs=4)


def test_slots_numbers_pairs_row_by_row():
    slots = Slots()
    assert (len(slots.pairs), slots.pairs[0].tolist(), slots.pairs[9].tolist()) == (90, [0, 1], [1, 0])
    best = max(range(90), key=lambda action: slots.expected_reward(0, action))
    assert set(slots.pairs[best]) == {1, 4}
    assert slots.expected_reward(0, best) == pytest.approx(1.036536, abs=1e-6)


def test_machines_have_the_stated_means_and_spread_in_different_shapes():
    slots = Slots()
    draws = [[slots.pull(machine, Rng(machine, step)) for step in range(10_000)] for machine in range(10)]
    assert np.mean(draws, axis=1) == pytest.approx(slots.means, abs=0.004)
    assert np.std(draws, axis=1) == pytest.approx([0.1] * 10, rel=0.05)
    shapes = stats.zscore(draws, axis=1)
    assert max(stats.ks_2samp(shapes[a], shapes[b]).pvalue for a in range(10) for b in range(a)) < 0.2


@pytest.mark.parametrize(
    ("settings", "truth"),
    [({}, stats.norm()), ({"offset": 4}, stats.norm(4)), ({"rewards": "bernoulli"}, stats.uniform())],
)
def test_each_run_draws_its_own_means(settings, truth):
    bandit = Bandit(**settings)
    states = [bandit.reset(Rng(run)) for run in range(300)]
    means = [bandit.expected_reward(state, arm) for state in states for arm in range(10)]
    assert stats.kstest(means, truth.cdf).pvalue > 0.001


@pytest.mark.parametrize(("rewards", "deviations"), [("gaussian", [1, 1]), ("bernoulli", [0.3, 0.4])])
def test_rewards_and_regret_follow_the_given_means(rewards, deviations):
    played = rlsim.run("bandit", "eg", epsilon=1, means=[0.9, 0.2], rewards=rewards, steps=100_000, seed=0)
    reward, action = played["reward"], played["action"]
    assert [reward[action == arm].mean() for arm in (0, 1)] == pytest.approx([0.9, 0.2], abs=0.02)
    assert [reward[action == arm].std() for arm in (0, 1)] == pytest.approx(deviations, abs=0.02)
    assert np.allclose(played["regret"], 0.7 * action)
    assert np.array_equal(played["optimal"], action == 0)


def test_drift_is_a_random_walk_that_regret_follows():
    played = rlsim.run("bandit", "eg", arms=1000, drift=0.1, steps=101, seed=0)
    first, last = means_of(played, 0), means_of(played, 100)
    assert stats.kstest(last - first, stats.norm(0, 0.1 * 100**0.5).cdf).pvalue > 0.001
    assert played["regret"][100, 0] == last.max() - last[played["action"][100, 0]]


def test_switching_reshuffles_the_means_on_time():
    played = rlsim.run("bandit", "eg", switch_every=50, steps=60, seed=0)
    first, before, after = (means_of(played, step) for step in (0, 49, 50))
    assert first.tolist() == before.tolist() != after.tolist()
    assert sorted(before) == sorted(after)
    assert np.array_equal(played["regret"][50:, 0], after.max() - after[played["action"][50:, 0]])


@pytest.mark.parametrize("settings", [{"means": [1, 2], "arms": 3}, {"means": [0.5, 2], "rewards": "bernoulli"}])
def test_settings_that_disagree_are_refused(settings):
    with pytest.raises(InputError, match="means"):
        rlsim.run("bandit", "eg", **settings)
