from functools import cached_property
from typing import Self

import attrs

from rlsim import AUTO, Auto, Coordinate, Discrete, Environment, InputError, Outcome, Problem, Rng, hookimpl, setting
from rlsim.scene import Circle, Line, Moment, Scene, Shape, Text, rectangle
from rlsim_plugins.environments.grid_maps import (
    CLIFF,
    GOAL,
    HOLE,
    NAMED,
    START,
    WALL,
    Layout,
    Map,
    is_file_name,
    parse,
    read_map,
)

# Clockwise, so that a slip is a quarter of the way round. A row is counted downward.
MOVES = ("up", "up-right", "right", "down-right", "down", "down-left", "left", "up-left")
ACROSS = (0, 1, 1, 1, 0, -1, -1, -1)
DOWN = (-1, -1, 0, 1, 1, 1, 0, -1)
COLOURS = {WALL: "grey", GOAL: "green", CLIFF: "red", HOLE: "purple"}
WALL_CODE, GOAL_CODE, CLIFF_CODE, HOLE_CODE = map(ord, COLOURS)


@attrs.frozen
class Grid(Environment):
    """A gridworld from a text map: . floor, # wall, S start, G goal, C cliff, H hole, and a last row of wind."""

    map: str = setting("dyna", f"{', '.join(NAMED)}, a .txt file, or the rows with / between them")
    diagonal: bool = setting(False, "allow a king's eight moves")
    slip: float | Auto = setting(AUTO, "chance of moving at a right angle to the chosen way", at_least=0, at_most=1)
    step_reward: float | Auto = setting(AUTO, "for an ordinary step; auto is the named map's, or -1")
    goal_reward: float | Auto = setting(AUTO, "in its place, for a step to a goal; auto is the named map's, or -1")
    cliff_reward: float = setting(-100.0, "for a step over a cliff, which leads back to a start")
    hole_reward: float | Auto = setting(
        AUTO, "for a step into a hole, which ends it; auto is 0 on a named map, or -100"
    )
    time_limit: int | None = setting(10_000, "steps in an episode", at_least=1)

    def vet(self) -> None:
        if is_file_name(self.map):
            raise InputError("A recording holds its map, and reads no file. Give the rows with / between them.")

    def prepare(self) -> Self:
        ready = attrs.evolve(self, map=read_map(self.map)) if is_file_name(self.map) else self
        usual = {name: getattr(ready.layout, name) for name in ("slip", "step_reward", "goal_reward")}
        usual["hole_reward"] = 0.0 if self.map in NAMED else -100.0
        return attrs.evolve(ready, **{name: value for name, value in usual.items() if getattr(self, name) == AUTO})

    @cached_property
    def layout(self) -> Layout:
        return NAMED.get(self.map, Layout(self.map))

    @cached_property
    def parsed(self) -> Map:
        return parse(self.layout.text)

    @cached_property
    def cells(self) -> list[int]:
        return list(self.parsed.cells.encode())

    @cached_property
    def starts(self) -> list[int]:
        return [cell for cell, letter in enumerate(self.parsed.cells) if letter == START]

    @cached_property
    def wind(self) -> list[int]:
        return self.parsed.wind

    @cached_property
    def slips(self) -> tuple[float, float, float]:
        """The chances of turning left, going straight and turning right."""
        return float(self.slip) / 2, 1 - float(self.slip), float(self.slip) / 2

    def place(self, cell: int) -> tuple[int, int]:
        """Its x and y, from the bottom left."""
        return cell % len(self.wind), (len(self.cells) - 1 - cell) // len(self.wind)

    def describe(self) -> Problem:
        x, y = zip(*(self.place(cell) for cell in range(len(self.cells))), strict=True)
        moves = MOVES if self.diagonal else MOVES[::2]
        return Problem(
            observations=Discrete(len(x), "cell", coordinates=(Coordinate("x", x), Coordinate("y", y))),
            actions=Discrete(len(moves), "move", labels=moves),
            discount=self.layout.discount,
            time_limit=self.time_limit,
            info=("fell",),
            episodes=500,
        )

    def reset(self, rng: Rng) -> int:
        return int(rng.choice(self.starts))

    def moved(self, cell: int, across: int, down: int) -> int:
        """An edge stops the part of a move that would cross it. A wall stops all of it."""
        width = len(self.wind)
        column = cell % width + across
        row = cell // width + down
        if not 0 <= column < width:
            column -= across
        if not 0 <= row * width < len(self.cells):
            row -= down
        return cell if self.cells[row * width + column] == WALL_CODE else row * width + column

    def step(self, state: int, action: int, rng: Rng) -> Outcome:
        move = action if self.diagonal else 2 * action
        if self.slip:
            move = (move + 2 * (rng.choice(3, p=self.slips) - 1)) % 8
        cell = self.moved(
            state, ACROSS[move], 0 if DOWN[move] > 0 and self.wind[state % len(self.wind)] else DOWN[move]
        )
        for _ in range(self.wind[state % len(self.wind)] - (DOWN[move] > 0)):  # a step down cancels one cell of wind
            cell = self.moved(cell, 0, -1)
        found = self.cells[cell]
        if found == CLIFF_CODE:
            return Outcome(self.reset(rng), self.cliff_reward, info=(1.0,))
        if found == HOLE_CODE:
            return Outcome(cell, float(self.hole_reward), terminated=True, info=(1.0,))
        if found == GOAL_CODE:
            return Outcome(cell, float(self.goal_reward), terminated=True, info=(0.0,))
        return Outcome(cell, float(self.step_reward), info=(0.0,))

    @cached_property
    def picture(self) -> Scene:
        width = len(self.wind)
        height = len(self.cells) // width
        size = min(20, 260 / max(width, height))
        shapes: list[Shape] = [
            Line(
                [(-0.5, -0.5), (width - 0.5, -0.5), (width - 0.5, height - 0.5), (-0.5, height - 0.5), (-0.5, -0.5)],
                colour="grey",
            )
        ]
        for cell, letter in enumerate(self.parsed.cells):
            x, y = self.place(cell)
            if letter in COLOURS:
                shapes.append(rectangle((x - 0.5, x + 0.5), (y - 0.5, y + 0.5), colour=COLOURS[letter]))
            if letter == GOAL:
                shapes.append(Text((x, y), letter, size, colour="paper"))
            elif letter == START and len(self.starts) == 1:
                shapes.append(Circle((x, y), 0.42, 2, colour="orange"))
        shapes += [Text((x, -0.9), f"↑{gust}", size, colour="blue") for x, gust in enumerate(self.wind) if gust]
        return Scene(shapes, (-0.6, width - 0.4), (-1.3 if any(self.wind) else -0.6, height - 0.4), seconds=0.15)

    def backdrop(self) -> Scene:
        return self.picture

    def draw(self, moment: Moment) -> Scene:
        trail = [self.place(cell) for cell in moment.observations[-30:].tolist()]
        walker: list[Shape] = [Line(trail, colour="sky", opacity=0.6), Circle(trail[-1], 0.3, colour="blue")]
        return attrs.evolve(self.picture, shapes=[*self.picture.shapes, *walker])


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Grid
