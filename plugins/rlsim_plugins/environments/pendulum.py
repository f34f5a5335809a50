from typing import NamedTuple

import attrs

from rlsim import Array, Box, Dimension, Environment, Outcome, Problem, Rng, hookimpl, setting
from rlsim.math import PI, clip, sin, sincos, wrap
from rlsim.scene import Circle, Line, Moment, Scene, Shape


class Swing(NamedTuple):
    angle: float  # from upright
    spin: float


@attrs.frozen
class Pendulum(Environment):
    """Swing a pendulum up with a weak motor, and hold it there. The dynamics of Gymnasium's Pendulum-v1."""

    time_limit: int = setting(200, "steps in an episode", at_least=1)
    gravity: float = setting(10.0, "in m/s²")
    mass: float = setting(1.0, "in kg", above=0)
    length: float = setting(1.0, "in m", above=0)
    max_torque: float = setting(2.0, "in N·m", above=0)
    max_spin: float = setting(8.0, "in rad/s", above=0)
    dt: float = setting(0.05, "seconds in a step", above=0)

    def describe(self) -> Problem:
        spins = -self.max_spin, self.max_spin
        observations = Box(
            (
                Dimension("cos", -1, 1, typical=(-1, 1)),
                Dimension("sin", -1, 1, typical=(-1, 1)),
                Dimension("spin", *spins, "rad/s", typical=spins),
            )
        )
        actions = Box((Dimension("torque", -self.max_torque, self.max_torque, "N·m"),))
        return Problem(observations=observations, actions=actions, time_limit=self.time_limit, steps=20_000)

    def reset(self, rng: Rng) -> Swing:
        return Swing(rng.uniform(-PI, PI), clip(rng.uniform(-1.0, 1.0), -self.max_spin, self.max_spin))

    def observe(self, state: Swing) -> tuple[float, float, float]:
        sine, cosine = sincos(state.angle)
        return cosine, sine, state.spin

    def step(self, state: Swing, action: Array, rng: Rng) -> Outcome:
        torque = action[0]
        cost = state.angle * state.angle + 0.1 * state.spin * state.spin + 0.001 * torque * torque
        fall = 3 * self.gravity / (2 * self.length) * sin(state.angle)
        push = 3 / (self.mass * self.length * self.length) * torque
        spin = clip(state.spin + (fall + push) * self.dt, -self.max_spin, self.max_spin)
        return Outcome(Swing(wrap(state.angle + spin * self.dt, -PI, PI), spin), reward=-cost)

    def draw(self, moment: Moment) -> Scene:
        cosine, sine, _ = moment.observations[-1].tolist()
        tip = -self.length * sine, self.length * cosine
        shapes: list[Shape] = [
            Line([(0, 0), (0, 1.1 * self.length)], colour="grey"),
            Line([(0, 0), tip], 8, colour="orange"),
            Circle((0, 0), 0.05 * self.length),
        ]
        view = -1.2 * self.length, 1.2 * self.length
        return Scene(shapes, view, view, seconds=self.dt)


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Pendulum
