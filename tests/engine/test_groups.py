"""A Group's members have their own types, and each value is seen as it is recorded, or refused."""

import attrs
import numpy as np
import pytest

import rlsim
from rlsim import Box, Dimension, Discrete, Environment, Group, Outcome, Policy, Problem


def box(dtype):
    return Box([Dimension("x")], dtype=dtype)


MIXED = Group({"cell": Discrete(5), "byte": box("int8"), "code": box("int64"), "level": box("float32")})


@attrs.frozen
class Shows(Environment):
    shown: list[float] = attrs.Factory(lambda: [4, -128, 2**53 - 1, 0.1])

    def describe(self):
        return Problem(observations=MIXED, actions=MIXED)

    def reset(self, rng):
        return 0

    def observe(self, state):
        return self.shown

    def step(self, state, action, rng):
        return Outcome(state, action[3])


@attrs.frozen
class Repeats(Policy):
    """Its probability is the float that it saw."""

    taken: list[float] = attrs.Factory(lambda: [4, 127, 5, 0.3])

    def act(self, memory, observation, allowed, rng):
        return self.taken, observation[3]


@pytest.mark.parametrize("interpret", [True, False])
def test_floats_are_rounded_as_they_are_recorded(interpret):
    steps = rlsim.run(Shows, Repeats, steps=2, interpret=interpret).transitions()
    assert steps.probability[0] == float(steps.observation["level"][0, 0]) == float(np.float32(0.1))
    assert steps.reward[0] == float(steps.action["level"][0, 0]) == float(np.float32(0.3))
    assert steps.observation["code"][0, 0] == 2**53 - 1


@pytest.mark.parametrize("interpret", [True, False])
@pytest.mark.parametrize("setting", ["shown", "taken"])
@pytest.mark.parametrize(
    "values",
    [[300, 0, 0, 0], [5, 0, 0, 0], [0, 300, 0, 0], [0, 0.5, 0, 0], [0, 0, 2**60 + 1, 0], [0, 0, 0, 1e300]],
    ids=str,
)
def test_what_cannot_be_recorded_exactly_is_refused(values, setting, interpret):
    with pytest.raises(rlsim.RunError, match="its (observation|action) is (outside|not finite)"):
        rlsim.run(Shows, Repeats, steps=2, interpret=interpret, **{setting: values})
