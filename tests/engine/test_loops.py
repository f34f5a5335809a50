"""What the loop does by two routes gives the same values."""

import attrs
import numpy as np
import pytest
from support import assert_same

import rlsim
from rlsim import Discrete, Environment, Outcome, Problem
from rlsim.engine.loop import BatchLoop


@pytest.mark.parametrize("options", [{"steps": 2400}, {"episodes": 40}, {"episodes": 40, "envs": 3}])
def test_totals_are_the_sums_of_the_steps(options):
    steps, summary = (
        rlsim.run("grid", "eg", map="cliff", time_limit=50, runs=5, seed=0, threads=2, keep=keep, **options)
        for keep in ("steps", "summary")
    )
    marks = summary.summary_steps
    envs = options.get("envs", 1)
    assert marks.tolist() == [envs * tick for tick in range(1, steps.steps // envs + 1) if float(f"{tick:.2g}") == tick]
    for name in "reward", "info/fell":
        np.testing.assert_array_equal(summary.read(f"totals/{name}"), steps[name].cumsum(axis=0)[marks - 1])


class Walker:
    def __init__(self, place):
        self.place = place


@attrs.frozen
class Walk(Environment):
    compiled = False

    def describe(self):
        return Problem(observations=Discrete(9), actions=Discrete(3), time_limit=11, info=("noise",))

    def reset(self, rng):
        return Walker(rng.integers(2, 7))

    def observe(self, state):
        return state.place

    def allowed(self, state, action):
        return action != 1 or state.place % 2

    def step(self, state, action, rng):
        after = Walker(state.place + action - 1)
        reward = [1, 0.5, np.float32(0.25)][action]
        return Outcome(after, reward, after.place in (0, 8), rng.random() < 0.05, (rng.normal(),))


@pytest.mark.parametrize("options", [{"steps": 300}, {"episodes": 12, "envs": 3}])
@pytest.mark.parametrize("environment", [Walk, "gym:Pendulum-v1"])
def test_an_environment_of_objects_plays_as_in_the_general_loop(environment, options, monkeypatch):
    quick = rlsim.run(environment, "random", runs=3, seed=0, **options)
    monkeypatch.setattr("rlsim.engine.shard.ObjectLoop", BatchLoop)
    assert_same(quick, rlsim.run(environment, "random", runs=3, seed=0, **options))
