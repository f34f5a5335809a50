"""`check` passes the built-in plugins, and finds the one fault in each of these."""

import math
import random
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import pytest
from support import cli, cli_json, needs

import rlsim
from rlsim import Agent, Box, Dimension, Discrete, Environment, GradientPolicy, Outcome, Policy, Problem, ValuePolicy

BUILT_IN = sorted({entry.name for entry in distribution("rlsim").entry_points if entry.group.startswith("rlsim.")})


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_plugins_keep_the_contract(name):
    if name == "gym":
        needs(module="gymnasium")
        name = "gym:FrozenLake-v1"
    if name == "table":
        Path("rows.csv").write_text("size,colour,kind\n1.5,red,a\n2.5,blue,b\n0.5,red,b\n")
        name = "table:rows.csv"
    settings = {"ppo": {"rollout": 64, "epochs": 1}, "table:rows.csv": {"label": "kind"}}
    report = rlsim.check(name, steps=100, interpret=True, settings=settings.get(name, {}))
    assert report, report


@pytest.mark.parametrize(
    ("environment", "policy"), [("cartpole", "pg"), ("throw", "ucb"), ("slots", "eg"), ("rocket", "pilot")]
)
def test_built_in_plugins_compile_to_the_same(environment, policy):
    report = rlsim.check(environment, policy=policy, steps=200)
    assert "compiled" in report.having("passed"), report


@attrs.frozen
class Walk(Environment):
    def describe(self):
        return Problem(observations=Box([Dimension("x", -0.7, 0.7)]), actions=Discrete(2), time_limit=7)

    def reset(self, rng):
        return 0.0

    def step(self, state, action, rng):
        return Outcome(min(max(state + action - 0.5, -0.7), 0.7), reward=self.reward(rng))

    def reward(self, rng):
        return rng.normal()


class Strays(Walk):
    def step(self, state, action, rng):
        return Outcome(state + action - 0.5)


class Ends(Walk):
    def describe(self):
        return Problem(actions=Discrete(2), discount=0)

    def step(self, state, action, rng):
        return Outcome(state, terminated=True)


class Raises(Walk):
    def reward(self, rng):
        return [][0]


class Unseeded(Walk):
    def reward(self, rng):
        return random.random()


@attrs.frozen
class Hides(Walk):
    @cached_property
    def count(self):
        return np.zeros(1)

    def reward(self, rng):
        self.count[0] += 1
        return self.count[0]


class SavesTooLittle(Walk):
    compiled = False

    def reset(self, rng):
        return {"x": 0.0, "age": 0}

    def observe(self, state):
        return [state["x"]]

    def step(self, state, action, rng):
        return Outcome({"x": 0.5 * action, "age": state["age"] + 1}, reward=state["age"])

    def save(self, held):
        return held["x"]

    def load(self, saved):
        return {"x": saved, "age": 0}


class MagnifiesRounding(Walk):
    def reward(self, rng):
        terms = rng.random(200)
        terms[100], terms[199] = 1e17, -1e17
        return terms.sum()


class Tally(NamedTuple):
    values: rlsim.Array
    plays: rlsim.Array


class Greedy(ValuePolicy):
    def start(self, rng):
        return Tally(np.zeros(2), np.zeros(2))

    def act(self, memory, observation, allowed, rng):
        leader = int(np.argmax(memory.values))
        action = rng.integers(2) if rng.random() < 0.3 else leader
        return action, 0.85 if action == leader else 0.15

    def value(self, memory, observation, action):
        return memory.values[action]

    def learn(self, memory, observation, action, target):
        memory.values[action] += 0.1 * (target - memory.values[action])
        return memory


class CountsWhileActing(Greedy):
    def act(self, memory, observation, allowed, rng):
        memory.plays[0] += 1
        return super().act(memory, observation, allowed, rng)


class ForgetsThatExploringMayPickTheLeader(Greedy):
    def act(self, memory, observation, allowed, rng):
        action, chance = super().act(memory, observation, allowed, rng)
        return action, 0.7 if chance > 0.5 else 0.3


class GivesTheChanceOfTheBranch(Greedy):
    def act(self, memory, observation, allowed, rng):
        return (rng.integers(2), 0.15) if rng.random() < 0.3 else (0, 0.7)


class Contradicts(Greedy):
    def probabilities(self, memory, observation, allowed):
        return np.array([0.5, 0.5])


class DoesNotSumToOne(Greedy):
    def probabilities(self, memory, observation, allowed):
        return np.array([0.85, 0.85])


class Normal(Policy):
    deviation = 2.0

    def act(self, memory, observation, allowed, rng):
        x, y = rng.normal(), rng.normal()
        return (20 * x, 2 * y), math.exp(-(x * x + y * y) / 2) / math.tau / 20 / self.deviation


class ForgetsToScaleTheDensity(Normal):
    deviation = 1.0


class Coin(GradientPolicy):
    size, sign = 1, 1

    def start(self, rng):
        return np.zeros(1)

    def probabilities(self, memory, observation, allowed):
        return np.array([1 - rlsim.math.sigmoid(memory[0]), rlsim.math.sigmoid(memory[0])])

    def log_probability(self, memory, observation, allowed, action):
        return math.log(self.probability(memory, observation, allowed, action))

    def add_gradient(self, memory, observation, allowed, action, weight, bonus, total):
        total[0] += self.sign * weight * (action - rlsim.math.sigmoid(memory[0]))
        return self.log_probability(memory, observation, allowed, action), 0.0

    def ascend(self, memory, change):
        return memory + change


class Descends(Coin):
    sign = -1


class Shuffles(Agent):
    def learn(self, notes, memory, step, rng):
        return notes, self.policy.learn(memory, step.observation, step.action, np.random.rand())


def examine(plugin):
    partner = "rocket" if issubclass(plugin, Normal) else None if issubclass(plugin, Environment) else Walk
    return rlsim.check(plugin, environment=partner, steps=60, interpret=plugin is not MagnifiesRounding)


@pytest.mark.parametrize("plugin", [Walk, Greedy, Normal, Coin])
def test_their_sound_versions_pass(plugin):
    report = examine(plugin)
    assert report.having("skipped").keys() == {"compiled"} and report, report


@pytest.mark.parametrize(
    ("plugin", "check", "remedy"),
    [
        (Raises, "runs", "test_check.py, line"),
        (Strays, "spaces", "Widen the Dimension"),
        (Ends, "spaces", "endless=False"),
        (Unseeded, "determinism", "Draw only from `rng`"),
        (Shuffles, "determinism", "Draw only from `rng`"),
        (Hides, "hidden state", "Keep all that changes in the state"),
        (SavesTooLittle, "resume", "everything that load() needs"),
        (MagnifiesRounding, "compiled", "round differently"),
        (CountsWhileActing, "memory", "memory.plays"),
        (ForgetsThatExploringMayPickTheLeader, "probabilities", "but takes it in"),
        (GivesTheChanceOfTheBranch, "probabilities", "counting every way"),
        (Contradicts, "probabilities", "must agree with act()"),
        (DoesNotSumToOne, "probabilities", "sum of 1"),
        (ForgetsToScaleTheDensity, "probabilities", "in the action's own units"),
        (Descends, "gradient", "Add the gradient of the log-probability"),
    ],
)
def test_finds_the_fault_and_says_what_to_change(plugin, check, remedy):
    report = examine(plugin)
    assert not report and report.having("failed").keys() == {check}, report
    assert remedy in report.having("failed")[check], report


def test_a_policy_that_ignores_what_is_allowed_is_caught():
    assert "not allowed" in rlsim.check(Greedy, steps=60).having("failed")["runs"]


def test_the_command_checks_a_file():
    Path("mine.py").write_text(
        "import random\nfrom rlsim import Policy\nclass Wild(Policy):\n"
        "    def act(self, memory, observation, allowed, rng):\n        return random.randrange(2), 0.5\n"
    )
    result = cli_json("check mine.py --environment cartpole --steps 50", status=1)
    statuses = {finding["check"]: finding["status"] for finding in result["plugins"][0]["findings"]}
    assert not result["passed"] and statuses["runs"] == "passed" and statuses["determinism"] == "failed"
    assert "Did you mean 'cartpole'" in cli("check cartpol", status=2).stderr
