"""Whole plugins as students write them, run by the engine."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import pytest
from support import RLSIM, cli

import rlsim
from rlsim import Box, Dimension, Discrete, Environment, Outcome, Policy, Problem

PLANE = Box([Dimension("x"), Dimension("y")])


class Ball(NamedTuple):
    place: int  # until the first step
    bounces: int


@attrs.frozen
class Drift(Environment):
    def describe(self):
        return Problem(observations=PLANE, actions=Discrete(2), time_limit=5)

    def reset(self, rng):
        return (0, 0)

    def step(self, state, action, rng):
        return Outcome((state[0] + 0.5, state[1] + action), reward=1)


@attrs.frozen
class Windy(Drift):
    def reset(self, rng):
        return Ball(0, 0)

    def observe(self, state):
        return [state.place, state.bounces]

    def step(self, state, action, rng):
        x, y = super().step(state, action, rng).state
        if y == 2:
            print("two bounces")
            return Outcome(Ball(x, y), 2.5, True)
        return Outcome(Ball(x, y))


def play(environment, policy="random", **options):
    return rlsim.run(environment, policy, **{"steps": 40, "runs": 2, "seed": 1, "interpret": True} | options)


def same(first, second):
    return all(np.array_equal(first[name], second[name]) for name in first.names)


def test_a_subclass_with_a_list_observation_and_an_int_that_becomes_a_float(caplog, capfd):
    compiled = play(Windy, interpret=False)
    assert "interpreted" not in caplog.text
    assert "two bounces" in capfd.readouterr().out
    assert same(compiled, play(Windy))
    assert compiled["observation"][1, 0, 0] == 0.5 and rlsim.verify(compiled)


@pytest.mark.parametrize("start", [(0, 0), np.array([0, 0]), [0, 0]], ids=["tuple", "array", "list"])
def test_states_of_every_kind(start):
    class Kind(Drift):
        def reset(self, rng):
            return start

        def step(self, state, action, rng):
            after = [state[0] + 0.5, state[1] + action]
            return Outcome(np.array(after) if isinstance(start, np.ndarray) else type(start)(after), reward=1)

    assert same(play(Kind), play(Drift))


def test_an_array_that_moves_to_another_field_keeps_its_values():
    class Trail(Drift):
        def reset(self, rng):
            return np.zeros(2), np.zeros(2)

        def observe(self, state):
            return state[0] - state[1]

        def step(self, state, action, rng):
            return Outcome((state[0] + 1, state[0]))

    for interpret in True, False:
        assert play(Trail, steps=3, interpret=interpret)["observation"][1:].tolist() == [[[1, 1]] * 2] * 2


@attrs.frozen
class Walled(Drift):
    walls: list = [(0, 1), (1, 1)]
    holes: frozenset = frozenset({(0, 1)})
    prizes: dict = {0: 10, 1: 20}

    def step(self, state, action, rng):
        return Outcome(state, ((action, 1) in self.walls) + 2 * ((action, 1) in self.holes) + self.prizes[action])


def test_collections_as_settings_survive_the_recording():
    assert set(play(Walled)["reward"].flat) == {13, 21}
    recording = play(Walled, walls=[[1, 1]], holes=[[1, 1]], prizes={"0": 30, "1": 40})
    assert set(recording["reward"].flat) == {30, 43} and rlsim.verify(recording)


class ReturnsTuple(Drift):
    def step(self, state, action, rng):
        return state, 1.0, False


class ReturnsNothing(Drift):
    def step(self, state, action, rng):
        pass


class SeesTooLittle(Drift):
    def observe(self, state):
        return [state[0]]


class Counts(Drift):
    def step(self, state, action, rng):
        self.count += 1


class Remembers(Drift):
    def reset(self, rng):
        self.start = rng.random()


class TakesNoRng(Drift):
    def step(self, state, action):
        return Outcome(state)


class Undecorated(Drift):
    size: int = rlsim.setting(3, "cells")


class HasInit(Drift):
    def __init__(self, size=3):
        self.size = size


class SaysNothingOfItsObservations(Environment):
    def describe(self):
        return Problem(actions=Discrete(2))

    def reset(self, rng):
        return 3


@attrs.frozen
class HasNoDefault(Drift):
    size: int


class OnlyActs(Policy):
    def act(self, memory, observation, allowed, rng):
        return 0


class Idle(Policy):
    pass


class Forgets(rlsim.ValuePolicy):
    def start(self, rng):
        return 0.0

    def act(self, memory, observation, allowed, rng):
        return 0, 1.0

    def value(self, memory, observation, action):
        return memory

    def learn(self, memory, observation, action, target):
        memory += target


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (ReturnsTuple, r"step\(\) must return Outcome\(state, reward, terminated\)"),
        (ReturnsNothing, r"step\(\) must return Outcome"),
        (SeesTooLittle, r"its observation does not have the shape that describe\(\) gives"),
        (Counts, r"step\(\) assigns to self.count \(test_students.py, line \d+\), but a plugin is frozen"),
        (Remembers, r"reset\(\) assigns to self.start"),
        (TakesNoRng, r"step\(\) \(test_students.py, line \d+\) must take \(self, state, action, rng\)"),
        (Undecorated, "Undecorated needs @attrs.frozen"),
        (HasInit, "HasInit needs @attrs.frozen"),
        (SaysNothingOfItsObservations, r"Give `observations` in describe\(\)"),
        (HasNoDefault, "Give it as size=VALUE"),
        (OnlyActs, r"act\(\) must return \(action, probability\)"),
        (Idle, r"does not define act\(\) or probabilities\(\)"),
        (Forgets, r"learn\(\) or ascend\(\) must return its memory"),
    ],
)
def test_a_slip_gets_one_line(plugin, message):
    with pytest.raises((rlsim.InputError, rlsim.RunError), match=message) as caught:
        play(*((Drift, plugin) if issubclass(plugin, Policy) else (plugin,)))
    assert "\n" not in str(caught.value)


def test_a_wrong_return_value_is_not_blamed_on_the_compiler(caplog):
    with pytest.raises(rlsim.RunError, match=r"must return \(action, probability\)"):
        play(ReturnsTuple, OnlyActs, interpret=False)
    assert "interpreted" not in caplog.text


class Zero(Policy):
    def act(self, memory, observation, allowed, rng):
        return 0, 1.0


CELL = """
import attrs
from rlsim import Discrete, Environment, Outcome, Problem

@attrs.frozen
class Pays(Environment):
    def describe(self):
        return Problem(actions=Discrete(2), discount=0)

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return Outcome(state, reward=PAY)
"""


def test_a_notebook_may_redefine_classes_and_constants():
    notebook = {"__name__": "notebook", "PAY": 1.0}
    exec(compile(CELL, "<cell 1>", "exec"), notebook)
    first = play(notebook["Pays"], Zero)
    assert rlsim.verify(first).notes == []
    notebook["PAY"] = 2.0
    assert "has changed" in str(rlsim.verify(first))
    exec(compile(CELL.replace("=PAY", "=-PAY"), "<cell 2>", "exec"), notebook)
    assert play(notebook["Pays"], Zero)["reward"].mean() == -2


# Text, dicts and linear algebra need parts of Numba's runtime, which a cached program must find too.
PAY = 'rules.pay() + {"a": 0.0, "b": 1.0}["a"] + np.linalg.norm(np.zeros(2)) + np.zeros(2) @ np.ones(2)'


def test_the_cache_survives_races_and_edits_in_other_files():
    Path("pays.py").write_text("import numpy as np\nimport rules\n" + CELL.replace("PAY", PAY))
    Path("rules.py").write_text("from amounts import PAY\ndef pay():\n    return PAY\n")
    Path("amounts.py").write_text("PAY = 1.0\n")
    env = {"RLSIM_CACHE_DIR": str(Path("cache").resolve())}
    line = "run pays random --plugin pays.py --steps 5 --force -o"

    def run(out="a.h5"):
        done = cli(line, out, env=env)
        assert "interpreted" not in done.stderr
        return rlsim.open(out)["reward"].mean(), "Compiling" in done.stderr

    racers = [
        subprocess.Popen([RLSIM, *line.split(), f"{n}.h5"], env=os.environ | env, stdout=subprocess.DEVNULL)
        for n in range(2)
    ]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert run() == (1, False)
    Path("amounts.py").write_text("PAY = 20.0\n")
    assert run() == (20, True)
