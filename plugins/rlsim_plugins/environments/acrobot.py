from typing import NamedTuple

import attrs

from rlsim import Box, Dimension, Discrete, Environment, Outcome, Problem, Rng, hookimpl, setting
from rlsim.math import PI, clip, cos, sin, sincos, wrap
from rlsim.scene import Circle, Line, Moment, Scene, Shape

MAX_SHOULDER_SPIN = 4 * PI
MAX_ELBOW_SPIN = 9 * PI


class Arm(NamedTuple):
    shoulder: float  # the angle from hanging down
    elbow: float  # the angle from straight
    shoulder_spin: float
    elbow_spin: float


def moved(state: Arm, rate: Arm, seconds: float) -> Arm:
    return Arm(
        state.shoulder + seconds * rate.shoulder,
        state.elbow + seconds * rate.elbow,
        state.shoulder_spin + seconds * rate.shoulder_spin,
        state.elbow_spin + seconds * rate.elbow_spin,
    )


@attrs.frozen
class Acrobot(Environment):
    """Swing a two-link arm over a line with a motor at its elbow. The dynamics of Gymnasium's Acrobot-v1.

    Each link is 1 m long, weighs 1 kg, and has a moment of inertia of 1 kg·m² about its middle.
    """

    time_limit: int = setting(500, "steps in an episode", at_least=1)
    gravity: float = setting(9.8, "in m/s²")
    torque: float = setting(1.0, "of the motor, in N·m", at_least=0)
    dt: float = setting(0.2, "seconds in a step", above=0)

    def describe(self) -> Problem:
        parts = ("shoulder_cos", "shoulder_sin", "elbow_cos", "elbow_sin")
        observations = Box(
            (
                *(Dimension(name, -1, 1, typical=(-1, 1)) for name in parts),
                Dimension("shoulder_spin", -MAX_SHOULDER_SPIN, MAX_SHOULDER_SPIN, "rad/s", typical=(-4, 4)),
                Dimension("elbow_spin", -MAX_ELBOW_SPIN, MAX_ELBOW_SPIN, "rad/s", typical=(-8, 8)),
            )
        )
        return Problem(
            observations=observations,
            actions=Discrete(3, "torque", labels=("clockwise", "none", "anticlockwise")),
            time_limit=self.time_limit,
            solved=-100,
            steps=100_000,
        )

    def reset(self, rng: Rng) -> Arm:
        return Arm(rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1))

    def observe(self, state: Arm) -> tuple[float, ...]:
        shoulder_sin, shoulder_cos = sincos(state.shoulder)
        elbow_sin, elbow_cos = sincos(state.elbow)
        return shoulder_cos, shoulder_sin, elbow_cos, elbow_sin, state.shoulder_spin, state.elbow_spin

    def rate(self, state: Arm, torque: float) -> Arm:
        """How fast each number changes, by the equations of motion in Sutton and Barto's first edition."""
        elbow_sin, elbow_cos = sincos(state.elbow)
        inertia = 3.5 + elbow_cos
        coupling = 1.25 + 0.5 * elbow_cos
        lower_weight = 0.5 * self.gravity * sin(state.shoulder + state.elbow)
        coriolis = elbow_sin * state.elbow_spin * (0.5 * state.elbow_spin + state.shoulder_spin)
        upper_load = 1.5 * self.gravity * sin(state.shoulder) + lower_weight - coriolis
        centrifugal = 0.5 * state.shoulder_spin * state.shoulder_spin * elbow_sin
        elbow_load = torque + coupling / inertia * upper_load - centrifugal - lower_weight
        elbow = elbow_load / (1.25 - coupling * coupling / inertia)
        return Arm(state.shoulder_spin, state.elbow_spin, -(coupling * elbow + upper_load) / inertia, elbow)

    def step(self, state: Arm, action: int, rng: Rng) -> Outcome:
        torque = (action - 1) * self.torque
        first = self.rate(state, torque)  # one step of Runge and Kutta
        second = self.rate(moved(state, first, self.dt / 2), torque)
        third = self.rate(moved(state, second, self.dt / 2), torque)
        fourth = self.rate(moved(state, third, self.dt), torque)
        free = moved(state, moved(moved(moved(first, second, 2.0), third, 2.0), fourth, 1.0), self.dt / 6)
        after = Arm(
            wrap(free.shoulder, -PI, PI),
            wrap(free.elbow, -PI, PI),
            clip(free.shoulder_spin, -MAX_SHOULDER_SPIN, MAX_SHOULDER_SPIN),
            clip(free.elbow_spin, -MAX_ELBOW_SPIN, MAX_ELBOW_SPIN),
        )
        over = -cos(after.shoulder) - cos(after.shoulder + after.elbow) > 1
        return Outcome(after, reward=0.0 if over else -1.0, terminated=over)

    def draw(self, moment: Moment) -> Scene:
        shoulder_cos, shoulder_sin, elbow_cos, elbow_sin, *_ = moment.observations[-1].tolist()
        elbow = complex(shoulder_sin, -shoulder_cos)
        hand = elbow + elbow * complex(elbow_cos, elbow_sin)
        joints = [(0.0, 0.0), (elbow.real, elbow.imag), (hand.real, hand.imag)]
        shapes: list[Shape] = [
            Line([(-2.2, 1), (2.2, 1)], colour="grey"),
            Line(joints, 6, colour="green" if moment.terminated else "orange"),
            *(Circle(joint, 0.08) for joint in joints[:2]),
        ]
        return Scene(shapes, (-2.2, 2.2), (-2.2, 2.2), seconds=self.dt / 3)


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Acrobot
