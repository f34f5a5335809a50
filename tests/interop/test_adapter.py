import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import attrs
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlsim
from rlsim.gymnasium import Adapter

BUILT_IN = [one for one in rlsim.list_plugins() if (one.role, one.distribution) == ("environment", "rlsim")]
NAMES = [one.name for one in BUILT_IN if one.name != "gym"]

CORRIDOR = """
import attrs, rlsim

@attrs.frozen
class Corridor(rlsim.Environment):
    length: int = rlsim.setting(4, "cells")

    def describe(self):
        return rlsim.Problem(observations=rlsim.Discrete(self.length), actions=rlsim.Discrete(2))

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        state += 2 * action - 1
        return rlsim.Outcome(state, -1, state == self.length - 1)

    def allowed(self, state, action):
        return state > 0 or action == 1

@rlsim.hookimpl
def rlsim_environment():
    return Corridor
"""


def settings_for(name):
    Path("rows.csv").write_text("size,colour,kind\n1.5,red,a\n2.5,blue,b\n0.5,red,b\n")
    return {"file": "rows.csv", "label": "kind"} if name == "table" else {}


@pytest.mark.parametrize("name", NAMES)
def test_every_environment_passes_check_env(name):
    env = gymnasium.make(f"rlsim/{name}-v0", **settings_for(name))
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*(infinity|symmetric and normalized)")  # advice that CartPole-v1 gets too
        check_env(env.unwrapped)


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_meets_the_noise_of_the_engines_first_run(name):
    steps = rlsim.run(name, "random", steps=230, seed=5, interpret=True, **settings_for(name)).transitions()
    env = gymnasium.make(f"rlsim/{name}-v0", **settings_for(name))
    observation, _ = env.reset(seed=5)
    for at in range(len(steps)):
        assert np.array_equal(observation, steps.observation[at])
        observation, *outcome, info = env.step(steps.action[at])
        assert outcome == [steps.reward[at], steps.terminated[at], steps.truncated[at]]
        assert all(info[key] == values[at] for key, values in steps.info.items())
        if any(outcome[1:]):
            observation, _ = env.reset()


def test_a_third_partys_environment_is_registered(tmp_path):
    (tmp_path / "corridor.py").write_text(CORRIDOR)
    (record := tmp_path / "corridor-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: corridor\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[rlsim.environments]\ncorridor = corridor\n")
    program = """
import gymnasium
from gymnasium.utils.env_checker import check_env
env = gymnasium.make("rlsim.gymnasium:rlsim/corridor-v0", length=3)
check_env(env.unwrapped)
assert env.reset()[1]["action_mask"].tolist() == [0, 1]
assert env.step(0)[:3] == (0, 0, False)
assert [env.step(1)[:3] for _ in range(2)] == [(1, -1, False), (2, -1, True)]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@attrs.frozen
class Dial(rlsim.Environment):
    def describe(self):
        space = rlsim.Box([rlsim.Dimension("angle", 0, 360, circular=True), rlsim.Dimension("power", 0, 1)])
        return rlsim.Problem(observations=space, actions=space, time_limit=2)

    def reset(self, rng):
        return 0.0, 0.0

    def step(self, state, action, rng):
        return rlsim.Outcome(tuple(action))


def test_actions_are_wrapped_clipped_and_checked():
    env = Adapter(Dial())
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])
    env.reset()
    observation, _, _, truncated, _ = env.step([370, 5])
    assert observation.tolist() == [10, 1] and not truncated and env.step([0, 0])[3]
    for action in [np.nan, 0], [1, 2, 3]:
        with pytest.raises(ValueError, match="is not in"):
            env.step(action)
    with pytest.raises(rlsim.InputError, match="Did you mean 'gravity'"):
        gymnasium.make("rlsim/cartpole-v0", gravty=1)


def test_importing_both_is_all_it_takes_and_a_render_mode_is_tolerated():
    program = "import gymnasium, rlsim; gymnasium.make('rlsim/throw-v0', render_mode='rgb_array').reset()"
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_it_can_be_pickled_and_vectorised():
    env = gymnasium.make("rlsim/rocket-v0")
    env.reset(seed=1)
    twin = pickle.loads(pickle.dumps(env))
    assert np.array_equal(env.step([10, 3])[0], twin.step([10, 3])[0])
    many = gymnasium.make_vec("rlsim/cartpole-v0", 3, time_limit=2)
    assert len(np.unique(many.reset(seed=0)[0], axis=0)) == 3
    assert [many.step([0, 1, 0])[3].all() for _ in range(2)] == [False, True]
