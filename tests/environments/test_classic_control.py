"""Acrobot, MountainCar and Pendulum against Gymnasium's own."""

import gymnasium
import numpy as np
import pytest
from rlsim_plugins.environments.acrobot import Acrobot, Arm
from rlsim_plugins.environments.mountain_car import Car, MountainCar
from rlsim_plugins.environments.pendulum import Pendulum, Swing

import rlsim
from rlsim import Rng

CASES = {
    "Acrobot-v1": (Acrobot(), Arm, [-np.pi, -np.pi, -12, -28], [np.pi, np.pi, 12, 28]),
    "MountainCar-v0": (MountainCar(), Car, [-1.2, -0.07], [0.6, 0.07]),
    "Pendulum-v1": (Pendulum(), Swing, [-np.pi, -8], [np.pi, 8]),
}


@pytest.mark.parametrize("name", CASES)
def test_transitions_agree_from_all_over_the_state_space(name):
    ours, state_class, low, high = CASES[name]
    theirs = gymnasium.make(name).unwrapped
    theirs.action_space.seed(0)
    endings = 0
    for state in np.random.default_rng(0).uniform(low, high, (2000, len(low))):
        action = theirs.action_space.sample()
        theirs.state = state.copy()
        observation, reward, terminated, _, _ = theirs.step(action)
        outcome = ours.step(state_class(*state.tolist()), action.astype(float) if action.ndim else int(action), Rng(0))
        assert ours.observe(outcome.state) == pytest.approx(observation, rel=1e-6, abs=1e-6)
        assert (outcome.reward, outcome.terminated) == (pytest.approx(reward, rel=1e-6), terminated)
        endings += terminated
    assert endings or name == "Pendulum-v1"


@pytest.mark.parametrize(("plugin", "name"), list(zip(["acrobot", "mountain-car", "pendulum"], CASES, strict=True)))
def test_starts_and_rules_agree_and_it_compiles(plugin, name, caplog):
    played, theirs = rlsim.run(plugin, "random", runs=2000, steps=1, seed=0), gymnasium.make(name)
    assert "interpreted" not in caplog.text
    assert (played.problem.time_limit, played.problem.solved) == (
        theirs.spec.max_episode_steps,
        theirs.spec.reward_threshold,
    )
    starts = np.array([theirs.reset(seed=seed)[0] for seed in range(2000)])
    for measure in np.min, np.max, np.std:
        assert measure(played["observation"][0], axis=0) == pytest.approx(measure(starts, axis=0), rel=0.05, abs=0.003)
