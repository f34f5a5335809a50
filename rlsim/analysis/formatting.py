"""Recordings, spaces and their values in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Discrete, Space, element_names, with_space
from rlsim.loading.values import as_typed
from rlsim.runs.recording import Recording
from rlsim.storage.header import Header

_MOST = 12  # elements that are spelt out


def in_words(space: Space, value: Any) -> str:
    """A value as plugins see it."""
    if isinstance(space, Discrete):
        return space.label(int(value))
    shown = zip(element_names(space, _MOST), space.elements, np.ravel(value)[:_MOST].tolist(), strict=False)
    words = ", ".join(f"{name} {number:.6g}{with_space(element.unit)}" for name, element, number in shown)
    return words + (f" … ({space.size:,} in all)" if space.size > _MOST else "")


def _describe_space(title: str, space: Space) -> Iterator[str]:
    if isinstance(space, Discrete):
        labels = [space.label(index) for index in range(min(space.count, 3))] + (["…"] if space.count > 4 else [])
        last = [space.label(space.count - 1)] if space.count > 3 else []
        yield f"{title}: one of {space.count:,}{f' ({space.name})' if space.name else ''}: {', '.join(labels + last)}"
        return
    yield f"{title}: {space.size:,} numbers"
    for name, one in zip(element_names(space, _MOST), space.elements, strict=False):
        typical = f", typically {one.typical[0]:g} to {one.typical[1]:g}" if one.typical else ""
        circular = ", circular" if one.circular else ""
        yield f"  {name}: {one.low:g} to {one.high:g}{with_space(one.unit)}{typical}{circular}"
    if space.size > _MOST:
        yield f"  … and {space.size - _MOST:,} more"


def describe_spaces(problem: Problem) -> Iterator[str]:
    if problem.observations != Discrete(1):
        yield from _describe_space("Observation", problem.observations)
    yield from _describe_space("Action", problem.actions)


def describe_problem(problem: Problem) -> Iterator[str]:
    yield from describe_spaces(problem)
    ending = "never ends" if problem.endless else f"time limit {problem.time_limit or 'none'}"
    solved = "" if problem.solved is None else f", solved at a mean return of {problem.solved:g}"
    budget = f"{problem.episodes:,} episodes" if problem.episodes else f"{problem.steps:,} steps"
    yield f"Discount {problem.discount:g}, {ending}{solved}. The default budget is {budget}."
    if problem.info:
        yield f"Also recorded: {', '.join(problem.info)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_size(recording: Recording) -> str:
    episodes = f" and {counted(recording.episode_count, 'episode')}" if recording.episode_count else ""
    envs = f" of {recording.envs:,} environments" if recording.envs > 1 else ""
    seed = "" if recording.header.seed is None else f", seed {recording.header.seed}"
    return f"{counted(int(recording.played.sum()), 'step')}{episodes} in {counted(recording.runs, 'run')}{envs}{seed}"


def describe_settings(header: Header) -> Iterator[tuple[str, str, list[str]]]:
    """For each plugin, the inherited memory and each fork: what it is, which it is, and its settings."""

    def assignments(settings: dict[str, Any]) -> list[str]:
        return [f"{key}={as_typed(value)}" for key, value in settings.items()]

    for role, plugin in header.plugins.items():
        yield role, f"{plugin.name} {plugin.version}".rstrip(), assignments(plugin.settings)
    if header.origin:
        yield "memory from", f"{header.origin.get('file')}, step {header.origin.get('step')}", []
    for fork in header.forks:
        forced = [] if fork.action is None else [f"action {as_typed(fork.action)} forced"]
        yield "fork", f"at step {fork.step:,}:", assignments(fork.settings) + forced or ["no change"]
