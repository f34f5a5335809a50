"""The picture of an environment that does not draw itself: what was observed and earned, plotted over time."""

import functools
from typing import Any

import attrs
import numpy as np

from rlsim.analysis.labels import with_unit
from rlsim.contract.problem import Problem
from rlsim.contract.scene import Circle, Line, Scene, Shape, Text, rectangle
from rlsim.contract.spaces import Array, Box, Discrete, element_names
from rlsim.runs.transitions import Transitions

_MOST = 8  # elements of the observation
_LEFT, _RIGHT, _WIDTH, _ROW, _PLOT, _FOOT = 58, 470, 480, 66, 40, 24  # in pixels


@attrs.frozen(eq=False)
class Traces:
    problem: Problem
    transitions: Transitions

    def _series(self) -> list[tuple[str, Array]]:
        space, transitions = self.problem.observations, self.transitions
        reward = with_unit("reward", self.problem.reward_unit), transitions.reward
        if isinstance(space, Discrete) and space.count == 1:
            return [("action", transitions.action.reshape(len(transitions), -1)[:, 0]), reward]
        observations = np.concatenate([transitions.observation, transitions.next_observation[-1:]]).reshape(
            len(transitions) + 1, -1
        )
        observations = observations[:, :_MOST].astype(float) + getattr(space, "start", 0)
        named = zip(element_names(space), space.elements, observations.T, strict=False)
        return [*((with_unit(name or "observation", one.unit), values) for name, one, values in named), reward]

    @functools.cached_property
    def _plotted(self) -> tuple[list[Shape], list[Array]]:
        """What every frame shares, and the points of each line."""
        shapes: list[Shape] = []
        lines = []
        steps = self.transitions.step_numbers
        for row, (name, values) in enumerate(reversed(self._series())):
            bottom = _FOOT + row * _ROW
            finite = values[np.isfinite(values)]
            low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
            shares = (np.nan_to_num(values).clip(low, high) - low) / (high - low) if high > low else 0.5
            x = _LEFT + np.arange(len(values)) * (_RIGHT - _LEFT) / len(steps)
            lines.append(np.column_stack(np.broadcast_arrays(x, bottom + _PLOT * shares)))
            ticks = {bottom + 3.0: low, bottom + _PLOT - 3.0: high} if high > low else {bottom + _PLOT / 2: low}
            shapes += [
                rectangle((_LEFT, _RIGHT), (bottom, bottom + _PLOT), colour="faint", opacity=0.4),
                Line(lines[-1][:: -(-len(values) // 2000)], 1.5, colour="blue"),
                Text((_LEFT, bottom + _PLOT + 10), name, 13, "start"),
                *(Text((_LEFT - 5, y), f"{value:.3g}", 11, "end", colour="grey") for y, value in ticks.items()),
            ]
        shapes.append(Text((_LEFT, 11), f"step {steps[0]:,}", 11, "start", colour="grey"))
        shapes.append(Text((_RIGHT, 11), f"{steps[-1] + 1:,}", 11, "end", colour="grey"))
        return shapes, lines

    def scene(self, frame: int, observation: Any) -> Scene:
        space = self.problem.observations
        if isinstance(space, Box) and space.dtype == "uint8" and len(space.shape) == 3 and space.shape[2] == 3:
            return Scene.of_pixels(observation.reshape(space.shape))  # the observation is itself a picture
        shapes, lines = self._plotted
        cursors = [Circle(points[frame], 4, colour="orange") for points in lines if frame < len(points)]
        return Scene([*shapes, *cursors], (0, _WIDTH), (0, _FOOT + len(lines) * _ROW))
