"""The example experiments reach what they say, and the tabular ones are judged on Gymnasium's own model."""

import gymnasium
import numpy as np
import pytest
from support import ROOT

import rlsim


def learned(name, **more):
    return rlsim.run(ROOT / "examples" / f"gym-{name}.toml", seed=0, **more)


def expected_returns(recording):
    """The exact mean return within the time limit of the learned greedy policy, and of the best policy."""
    model = gymnasium.make(recording.header.environment.settings["id"]).unwrapped
    shape = model.observation_space.n, model.action_space.n
    moves = [(state, action, *one) for state in model.P for action in model.P[state] for one in model.P[state][action]]
    state, action, chance, following, reward, ended = map(np.array, zip(*moves, strict=True))
    memory = recording.memory()
    greedy = np.where(memory.visits > 0, memory.values, -np.inf).argmax(axis=1)
    returns = []
    for choose in (lambda worth: worth[range(shape[0]), greedy]), (lambda worth: worth.max(axis=1)):
        values = np.zeros(shape[0])
        for _ in range(recording.problem.time_limit or 100):
            worth = np.zeros(shape)
            np.add.at(worth, (state, action), chance * (reward + values[following] * ~ended))
            values = choose(worth)
        returns.append(values @ model.initial_state_distrib)
    return returns


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "optimum", "enough"), [("frozenlake", 0.744, 0.7), ("cliffwalking", -13, -13), ("taxi", 7.93, 7.8)]
)
def test_q_learning_solves(name, optimum, enough):
    ours, best = expected_returns(learned(name))
    assert best == pytest.approx(optimum, abs=0.001) and ours >= enough


@pytest.mark.long
@pytest.mark.parametrize(("name", "enough"), [("acrobot", -100), ("pendulum", -250)])
def test_ppo_reaches(name, enough):
    assert learned(name).episodes()["total_reward"][-100:].mean() > enough
