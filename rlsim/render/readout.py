"""The numbers beside the picture: what was seen, done and earned at a step, and how the policy chose."""

import math
from typing import Any

import numpy as np

from rlsim.analysis.formatting import in_words
from rlsim.contract.errors import InputError, RunError, logger
from rlsim.contract.spaces import Discrete, Space, element_names, is_integer, with_space
from rlsim.render.clip import Clip
from rlsim.runs.explain import Explanation, explanations

_MOST_EXPLAINED = 2000  # steps of a clip, each of which is simulated again
_ELEMENTS = 12
_CHOICES = 10
_NUMBERS = 6

Rows = list[tuple[str, str]]


def _number(value: float, unit: str = "", digits: int = 5) -> str:
    """A long number keeps all of its whole digits."""
    form = ",.0f" if 10 ** (digits - 1) <= abs(value) < 1e12 else f",.{digits}g"
    return "unknown" if math.isnan(value) else f"{value:{form}}{with_space(unit)}"


def _value(space: Space, names: list[str], value: Any) -> Rows:
    if isinstance(space, Discrete):
        return [(space.name or "number", space.label(int(value)))]
    shown = zip(names, space.elements, value[:_ELEMENTS].tolist(), strict=False)
    rows = [(name, _number(number, element.unit)) for name, element, number in shown]
    return rows + ([("…", f"{space.size:,} in all")] if space.size > _ELEMENTS else [])


def _choice(found: Explanation, space: Space) -> dict[str, Any]:
    """A table of the actions, or where they are many, of the best few and the one that was taken."""
    columns = ({} if found.probabilities is None else {"probability": found.probabilities}) | found.action_scores
    others = [
        (name, ", ".join(map(_number, score.ravel().tolist())))
        for name, score in found.scores.items()
        if name not in columns and score.size <= _NUMBERS and score.dtype.kind in "biuf"
    ]
    if not (columns := {name: one.astype(float) for name, one in columns.items() if one.dtype.kind in "biuf"}):
        return {"scores": others}
    values = list(columns.values())
    count = len(found.choices)
    taken = np.flatnonzero((np.reshape(found.choices, (count, -1)) == np.ravel(found.action)).all(axis=1))[:1].tolist()
    shown = list(range(count)) if count <= _CHOICES else np.lexsort([-values[-1], -values[0]])[:_NUMBERS].tolist()
    shown = shown if set(taken) <= set(shown) else shown[:-1] + taken
    rows = [
        {
            "cells": [in_words(space, found.choices[index]), *(_number(one[index], digits=4) for one in values)],
            "share": 0 if found.probabilities is None else round(float(np.nan_to_num(found.probabilities[index])), 3),
            "taken": index in taken,
        }
        for index in shown
    ]
    head = "action" if count <= _CHOICES else f"{len(shown)} of {count:,}"
    return {"scores": others, "heads": [head, *columns], "rows": rows}


def _choices(clip: Clip, frames: list[int]) -> dict[int, dict[str, Any]]:
    recording = clip.recording
    steps = clip.transitions.steps[:_MOST_EXPLAINED]
    wanted = set(frames)
    if not recording.header.simulated or not clip.explained:
        return {}
    try:
        found = enumerate(explanations(recording, clip.transitions.run, steps))
        return {frame: _choice(one, recording.problem.actions) for frame, one in found if frame in wanted}
    except (InputError, RunError) as error:
        logger.warning("Shown without the policy's probabilities and scores. %s", error)
        return {}


def readouts(clip: Clip, frames: list[int]) -> list[dict[str, Any]]:
    """For each frame, its status, groups of named values, and the policy's table. All numbers are already text."""
    problem = clip.recording.problem
    transitions = clip.transitions
    choices = _choices(clip, frames)
    found = []
    observation_space = problem.observations
    action_space = problem.actions
    unit = problem.reward_unit
    observation_names = element_names(observation_space)
    action_names = element_names(action_space)
    for frame in frames:
        over = frame == len(transitions)
        index = min(frame, len(transitions) - 1)
        observation = (transitions.next_observation if over else transitions.observation)[index]
        choice = choices.get(frame, {})
        kind = (
            "probability"
            if is_integer(action_space) or "rows" in choice or transitions.probability[index] == 1
            else "density"
        )
        action = [
            *_value(action_space, action_names, transitions.action[index]),
            (kind, _number(transitions.probability[index])),
        ]
        outcome = [
            ("reward", _number(transitions.reward[index], unit)),
            *((k, _number(v[index])) for k, v in transitions.info.items()),
        ]
        if over:  # the rows stay, so that the page does not jump
            action, outcome = ([(name, "–") for name, _ in rows] for rows in (action, outcome))
        groups = {
            "Observation": []
            if getattr(observation_space, "count", 0) == 1
            else _value(observation_space, observation_names, observation),
            "Action": action,
            "Outcome": [*outcome, ("total" if problem.bandit else "return", _number(clip.earned[index], unit))],
            "Policy": choice.pop("scores", []),
        }
        ending = "terminated" if transitions.terminated[index] else "truncated" if transitions.truncated[index] else ""
        status = f"after step {transitions.steps[index]:,}" if over else f"step {transitions.steps[index]:,}"
        found.append(
            {
                "status": status + (f", {ending}" if ending else ""),
                "groups": [one for one in groups.items() if one[1]],
                **choice,
            }
        )
    return found
