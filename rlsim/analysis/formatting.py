"""Spaces and their values in the problem's own words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Discrete, Space, element_names, with_space

_MOST = 12  # elements that are spelt out


def in_words(space: Space, value: Any) -> str:
    """A value as plugins see it."""
    if isinstance(space, Discrete):
        return space.label(int(value))
    shown = zip(element_names(space), space.elements, np.ravel(value)[:_MOST].tolist(), strict=False)
    words = ", ".join(f"{name} {number:.6g}{with_space(element.unit)}" for name, element, number in shown)
    return words + f" … ({space.size:,} in all)" * (space.size > _MOST)


def _describe_space(title: str, space: Space) -> Iterator[str]:
    if isinstance(space, Discrete):
        labels = [space.label(index) for index in range(min(space.count, 3))] + ["…"] * (space.count > 4)
        last = [space.label(space.count - 1)] * (space.count > 3)
        yield f"{title}: one of {space.count:,}{f' ({space.name})' * bool(space.name)}: {', '.join(labels + last)}"
        return
    yield f"{title}: {space.size:,} numbers"
    for name, one in zip(element_names(space)[:_MOST], space.elements, strict=False):
        typical = f", typically {one.typical[0]:g} to {one.typical[1]:g}" if one.typical else ""
        yield f"  {name}: {one.low:g} to {one.high:g}{with_space(one.unit)}{typical}{', circular' * one.circular}"


def describe_problem(problem: Problem) -> Iterator[str]:
    if problem.observations != Discrete(1):
        yield from _describe_space("Observation", problem.observations)
    yield from _describe_space("Action", problem.actions)
    ending = "never ends" if problem.endless else f"time limit {problem.time_limit or 'none'}"
    solved = "" if problem.solved is None else f", solved at a mean return of {problem.solved:g}"
    budget = f"{problem.episodes:,} episodes" if problem.episodes else f"{problem.steps:,} steps"
    yield f"Discount {problem.discount:g}, {ending}{solved}. The default budget is {budget}."
    if problem.info:
        yield f"Also recorded: {', '.join(problem.info)}"
