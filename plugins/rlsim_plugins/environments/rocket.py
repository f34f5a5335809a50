import math
from typing import NamedTuple

import attrs
import numpy as np

from rlsim import Array, Box, Dimension, Environment, InputError, Outcome, Problem, Rng, hookimpl, setting
from rlsim.math import clip, hypot, radians, sincos, to_float32, wrap
from rlsim.scene import Circle, Line, Moment, Polygon, Scene, Shape, Text, rectangle


class Flight(NamedTuple):
    x: float
    y: float
    target_x: float
    target_y: float
    velocity_x: float
    velocity_y: float
    heading: float  # in degrees; a ship at rest still points somewhere


@attrs.frozen
class Rocket(Environment):
    """Steer a ship into one target after another. The action is a heading and a speed."""

    width: float = setting(100.0, "of the field", above=0)
    height: float = setting(100.0, "of the field", above=0)
    radius: float = setting(5.0, "the ship destroys a target within this distance", above=0)
    max_speed: float = setting(5.0, "distance a step; the ship may ask for twice this", above=0)
    max_turn: float = setting(math.inf, "degrees a step", above=0)
    max_acceleration: float = setting(math.inf, "change of speed a step", above=0)
    time_limit: int = setting(200, "steps in an episode", at_least=1)
    hit_reward: float = setting(10.0, "for a step that destroys the target")
    step_reward: float = setting(-1.0, "for any other step")
    edge_reward: float = setting(-5.0, "added for running into an edge")
    overspeed_reward: float = setting(-1.0, "added for asking for more than max_speed")
    speed_bonus: float = setting(0.0, "added for each unit of speed")
    closing_bonus: float = setting(0.0, "added for each unit by which the target gets nearer")

    def prepare(self) -> "Rocket":
        if self.radius > 0.45 * max(self.width, self.height):
            raise InputError("radius leaves no room for a target out of reach. Make it smaller, or the field larger.")
        return self

    def describe(self) -> Problem:
        cap = self.max_speed
        places = (
            Dimension(f"{of} {axis}", 0, size, typical=(0, size))
            for of in ("ship", "target")
            for axis, size in (("x", self.width), ("y", self.height))
        )
        velocities = (Dimension(f"velocity {axis}", -cap, cap, typical=(-cap, cap)) for axis in "xy")
        return Problem(
            observations=Box((*places, *velocities)),
            actions=Box(
                (Dimension("heading", 0, 360, "°", circular=True), Dimension("speed", 0, 2 * cap, typical=(0, cap)))
            ),
            time_limit=self.time_limit,
            info=("hit", "bounced", "overspeed"),
            steps=1_000_000,
        )

    def new_target(self, x: float, y: float, rng: Rng) -> tuple[float, float]:
        while True:
            target_x = rng.uniform(0.0, self.width)
            target_y = rng.uniform(0.0, self.height)
            if hypot(target_x - x, target_y - y) > self.radius:
                return target_x, target_y

    def reset(self, rng: Rng) -> Flight:
        x, y = rng.uniform(0.0, self.width), rng.uniform(0.0, self.height)
        target_x, target_y = self.new_target(x, y, rng)
        return Flight(x, y, target_x, target_y, 0.0, 0.0, 0.0)

    def steer(self, state: Flight, heading: float, speed: float) -> tuple[float, float]:
        """The heading and speed that the ship gets when it asks for these."""
        if self.max_turn < 180:
            heading = state.heading + clip(wrap(heading - state.heading, -180.0, 180.0), -self.max_turn, self.max_turn)
        if self.max_acceleration < self.max_speed:
            present = hypot(state.velocity_x, state.velocity_y)
            speed = clip(speed, present - self.max_acceleration, present + self.max_acceleration)
        return heading, min(speed, self.max_speed)

    def step(self, state: Flight, action: Array, rng: Rng) -> Outcome:
        heading, speed = self.steer(state, action[0], action[1])
        overspeed = action[1] > max(self.max_speed, to_float32(self.max_speed))  # actions are recorded as float32
        sin, cos = sincos(radians(heading))
        # cos 270° rounds to -2e-16, which would take a ship that flies along an edge across it.
        velocity_x = speed * cos if abs(cos) > 1e-12 else 0.0
        velocity_y = speed * sin if abs(sin) > 1e-12 else 0.0
        free_x, free_y = state.x + velocity_x, state.y + velocity_y
        x, y = clip(free_x, 0.0, self.width), clip(free_y, 0.0, self.height)
        if x != free_x:
            velocity_x = -velocity_x
            heading = 180.0 - heading
        if y != free_y:
            velocity_y, heading = -velocity_y, -heading
        bounced = x != free_x or y != free_y

        target_x, target_y = state.target_x, state.target_y
        distance = hypot(target_x - x, target_y - y)
        closed = hypot(target_x - state.x, target_y - state.y) - distance
        hit = distance <= self.radius
        if hit:
            target_x, target_y = self.new_target(x, y, rng)

        reward = (self.hit_reward if hit else self.step_reward) + self.speed_bonus * speed + self.closing_bonus * closed
        reward += (self.edge_reward if bounced else 0.0) + (self.overspeed_reward if overspeed else 0.0)
        after = Flight(x, y, target_x, target_y, velocity_x, velocity_y, wrap(heading, 0.0, 360.0))
        return Outcome(after, reward, info=(hit, bounced, overspeed))

    def observe(self, state: Flight) -> tuple[float, ...]:
        return state.x, state.y, state.target_x, state.target_y, state.velocity_x, state.velocity_y

    def draw(self, moment: Moment) -> Scene:
        """The ship with its trail, its target, a green dot for each target destroyed and a red ring for each bounce."""
        ships, targets, velocities = np.split(moment.observations, 3, axis=1)
        hits = targets[:-1][moment.info["hit"] > 0]
        bounces = ships[1:][moment.info["bounced"] > 0]
        unit = max(self.width, self.height) / 40
        speed = hypot(*velocities[-1].tolist())
        ahead = velocities[-1] / speed if speed else np.array([1.0, 0.0])
        hull = np.array([(1.3, 0), (-0.9, 0.8), (-0.4, 0), (-0.9, -0.8)]) @ [ahead, (-ahead[1], ahead[0])]
        shapes: list[Shape] = [
            rectangle((0, self.width), (0, self.height), colour="faint", opacity=0.4),
            Line(ships[-200:], 1, colour="sky", opacity=0.6),
            *(Circle(place, 0.35 * unit, colour="green") for place in hits[-100:]),
            *(Circle(place, 0.45 * unit, 1.5, colour="red") for place in bounces[-100:]),
            Circle(targets[-1], self.radius, colour="orange", opacity=0.35),
            Circle(targets[-1], 0.35 * unit, colour="orange"),
            Line(ships[-10:], 2.5, colour="sky"),
            Polygon(ships[-1] + unit * hull, colour="blue"),
            Text((0, self.height + 1.4 * unit), f"hits {len(hits)}", 15, "start", colour="green"),
            Text((self.width, self.height + 1.4 * unit), f"bounces {len(bounces)}", 15, "end", colour="red"),
        ]
        return Scene(shapes, (-2 * unit, self.width + 2 * unit), (-unit, self.height + 3 * unit))


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Rocket
