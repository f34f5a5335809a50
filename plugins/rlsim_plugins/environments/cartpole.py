from typing import NamedTuple

import attrs

from rlsim import AUTO, Auto, Box, Dimension, Discrete, Environment, Outcome, Problem, Rng, hookimpl, setting
from rlsim.math import radians, sincos
from rlsim.scene import Circle, Line, Moment, Scene, Shape, rectangle


class Pole(NamedTuple):
    position: float
    velocity: float
    angle: float
    spin: float


@attrs.frozen
class CartPole(Environment):
    """Push a cart left or right to keep a pole upright. The dynamics of Gymnasium's CartPole-v1."""

    time_limit: int = setting(500, "steps in an episode; 200 is CartPole-v0", at_least=1)
    solved: float | Auto = setting(
        AUTO, "mean return that solves it; auto is 195 for 200 steps, else 95% of time_limit"
    )
    gravity: float = setting(9.8, "in m/s²")
    cart_mass: float = setting(1.0, "in kg", above=0)
    pole_mass: float = setting(0.1, "in kg", above=0)
    half_length: float = setting(0.5, "of the pole, in m", above=0)
    force: float = setting(10.0, "of a push, in N", at_least=0)
    dt: float = setting(0.02, "seconds in a step", above=0)
    max_position: float = setting(2.4, "the episode ends beyond this, in m", above=0)
    max_angle: float = setting(12.0, "the episode ends beyond this, in degrees", above=0)

    def describe(self) -> Problem:
        track = self.max_position
        tilt = radians(self.max_angle)
        observations = Box(
            (
                Dimension("position", -2 * track, 2 * track, "m", typical=(-track, track)),
                Dimension("velocity", unit="m/s", typical=(-3, 3)),
                Dimension(
                    "angle",
                    -2 * tilt,
                    2 * tilt,
                    "rad",
                    typical=(-0.21 * self.max_angle / 12, 0.21 * self.max_angle / 12),
                ),
                Dimension("spin", unit="rad/s", typical=(-3.5, 3.5)),
            )
        )
        usual = 195 if self.time_limit == 200 else self.time_limit * 19 / 20
        return Problem(
            observations=observations,
            actions=Discrete(2, "push", labels=("left", "right")),
            time_limit=self.time_limit,
            solved=usual if self.solved == AUTO else self.solved,
            episodes=2000,
        )

    def reset(self, rng: Rng) -> Pole:
        return Pole(
            rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)
        )

    def step(self, state: Pole, action: int, rng: Rng) -> Outcome:
        sin, cos = sincos(state.angle)
        per_mass = 1 / (self.cart_mass + self.pole_mass)
        moment = self.pole_mass * self.half_length
        push = ((self.force if action else -self.force) + moment * state.spin * state.spin * sin) * per_mass
        swing = (self.gravity * sin - cos * push) / (self.half_length * (4 / 3 - self.pole_mass * cos * cos * per_mass))
        after = Pole(
            state.position + self.dt * state.velocity,
            state.velocity + self.dt * (push - moment * swing * cos * per_mass),
            state.angle + self.dt * state.spin,
            state.spin + self.dt * swing,
        )
        fallen = abs(after.position) > self.max_position or abs(after.angle) > radians(self.max_angle)
        return Outcome(after, reward=1.0, terminated=fallen)

    def draw(self, moment: Moment) -> Scene:
        x, _, angle, _ = moment.observations[-1].tolist()
        sin, cos = sincos(angle)
        end = self.max_position
        pole = 2 * self.half_length
        unit = (end + pole) / 17  # of the cart, which has no size in the physics
        view = end + 2.5 * unit
        hinge = (x, 1.5 * unit)
        shapes: list[Shape] = [
            Line([(-view, 0), (view, 0)], colour="grey"),
            *(Line([(edge, -0.5 * unit), (edge, 0)], colour="grey") for edge in (-end, end)),
            rectangle((x - 1.5 * unit, x + 1.5 * unit), (0.4 * unit, 1.7 * unit), colour="blue"),
            *(Circle((x + side * unit, 0.35 * unit), 0.35 * unit) for side in (-0.9, 0.9)),
            Line([hinge, (x + pole * sin, hinge[1] + pole * cos)], 6, colour="red" if moment.terminated else "orange"),
            Circle(hinge, 0.2 * unit),
        ]
        return Scene(shapes, (-view, view), (-1.5 * unit, pole + 3.5 * unit), seconds=self.dt)


@hookimpl
def rlsim_environment() -> type[Environment]:
    return CartPole
