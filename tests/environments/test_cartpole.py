import numpy as np
import pytest
from rlsim_plugins.environments.cartpole import CartPole, Pole
from support import needs

import rlsim
from rlsim import Rng


@pytest.fixture
def theirs():
    """Gymnasium's transition from a state."""
    needs(module="gymnasium")
    import gymnasium

    environment = gymnasium.make("CartPole-v1").unwrapped

    def step(state, action):
        environment.reset()
        environment.state = np.array(state, float)
        _, reward, terminated, _, _ = environment.step(int(action))
        return pytest.approx(environment.state, abs=1e-6, rel=0), reward, terminated

    return step


def test_transitions_from_random_states_are_gymnasiums(theirs):
    random, endings = np.random.default_rng(0), 0
    for state in random.uniform(-1, 1, (5000, 4)) * [2.6, 4, 0.25, 4]:
        action = random.integers(2)
        ours = CartPole().step(Pole(*state), action, Rng(0))
        assert (np.array(ours.state), ours.reward, ours.terminated) == theirs(state, action)
        endings += ours.terminated
    assert 500 < endings < 4500


def test_recorded_transitions_are_gymnasiums(theirs):
    played = rlsim.run("cartpole", "random", steps=3000, seed=0).transitions()
    for at, state in enumerate(played.observation):
        assert (played.next_observation[at], played.reward[at], played.terminated[at]) == theirs(
            state, played.action[at]
        )


def test_a_known_transition():
    after = CartPole().step(Pole(0.0273956, -0.00611216, 0.03585979, 0.0197368), 1, Rng(0)).state
    assert after == pytest.approx((0.02727336, 0.18847767, 0.03625453, -0.26141977), abs=1e-7)


def test_random_play_starts_near_upright_and_lasts_about_22_steps():
    played = rlsim.run("cartpole", "random", episodes=5000, seed=0)
    episodes = played.episodes()
    starts = played.column("observation", run=0)[episodes["start"]]
    assert episodes["length"].mean() == pytest.approx(22.2, abs=0.7)
    assert np.abs(starts).max() <= 0.05
    assert starts.std(axis=0) == pytest.approx([0.05 / 3**0.5] * 4, rel=0.03)


def test_the_thresholds_are_those_of_v0_and_v1():
    assert [CartPole(time_limit=limit).describe().solved for limit in (200, 500)] == [195, 475]
