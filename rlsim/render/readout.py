"""The numbers beside the picture: what was seen, done and earned at a step, and how the policy chose."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsim.analysis.formatting import in_words
from rlsim.contract.errors import InputError, RunError, logger
from rlsim.contract.spaces import Array, Discrete, Space, element_names, is_integer, with_space
from rlsim.render.clip import Clip, Frame
from rlsim.runs.explain import Explanation, explanations

_MOST_EXPLAINED = 2000  # steps of a clip, each of which is simulated again
_ELEMENTS = 12
_CHOICES = 10
_NUMBERS = 6
_MOST_DIGITS = 12

Rows = list[tuple[str, str]]


def _number(value: float, unit: str = "", digits: int = 5, padded: bool = False) -> str:
    """A long number keeps all of its whole digits."""
    form = ",.0f" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{'#' * padded},.{digits}g"
    return "unknown" if math.isnan(value) else f"{value:{form}}{with_space(unit)}"


def _value(space: Space, value: Any) -> Rows:
    if isinstance(space, Discrete):
        return [(space.name or "number", space.label(int(value)))]
    shown = zip(element_names(space, _ELEMENTS), space.elements, value[:_ELEMENTS].tolist(), strict=False)
    rows = [(name, _number(number, element.unit)) for name, element, number in shown]
    return rows + ([("…", f"{space.size:,} in all")] if space.size > _ELEMENTS else [])


def _told_apart(values: Array) -> list[str]:
    """With as many digits as it takes for different numbers to look different."""
    for digits in range(4, _MOST_DIGITS + 1):
        texts = [_number(value, digits=digits, padded=digits > 4) for value in values.tolist()]
        if len(set(texts)) >= len(np.unique(values)):
            break
    return texts


def _scores(found: Explanation) -> Rows:
    """Those that are not about each action, a number to a row."""
    rows = []
    for name, score in found.scores.items():
        if name not in found.action_scores and score.size <= _NUMBERS and score.dtype.kind in "biuf":
            numbers = score.ravel().tolist()
            rows += [(f"{name} {at}" if score.size > 1 else name, _number(one)) for at, one in enumerate(numbers)]
    return rows


def _table(found: Explanation, space: Space) -> dict[str, Any]:
    """Of the actions, or where they are many, of the best few and the one that was taken."""
    columns = ({} if found.probabilities is None else {"probability": found.probabilities}) | found.action_scores
    if not (columns := {name: one.astype(float) for name, one in columns.items() if one.dtype.kind in "biuf"}):
        return {}
    values = list(columns.values())
    names = list(
        dict.fromkeys([next(iter(columns)), *reversed(columns)])
    )  # the last score decides, so it stays in view
    count = len(found.choices)
    taken = np.flatnonzero((np.reshape(found.choices, (count, -1)) == np.ravel(found.action)).all(axis=1))[:1].tolist()
    shown = list(range(count)) if count <= _CHOICES else np.lexsort([-values[-1], -values[0]])[:_NUMBERS].tolist()
    shown = shown if set(taken) <= set(shown) else shown[:-1] + taken
    rows = [
        {
            "cells": [in_words(space, found.choices[index]), *cells],
            "share": 0 if found.probabilities is None else round(float(np.nan_to_num(found.probabilities[index])), 3),
            "taken": index in taken,
        }
        for index, *cells in zip(shown, *(_told_apart(columns[name][shown]) for name in names), strict=True)
    ]
    head = "action" if count <= _CHOICES else f"{len(shown)} of {count:,}"
    return {"heads": [head, *names], "rows": rows}


def _reasons(clip: Clip, frames: list[Frame]) -> dict[int, dict[str, Any]]:
    """By the step's place in the clip."""
    recording = clip.recording
    space = recording.problem.actions
    wanted = {frame.step for frame in frames if not frame.after}
    if not recording.header.simulated or not clip.explained:
        return {}
    try:
        found = enumerate(explanations(recording, clip.transitions.run, clip.transitions.steps[:_MOST_EXPLAINED]))
        return {
            step: {
                "scores": _scores(one),
                "note": ""
                if one.preferred is None
                else f"Explored: its greedy action was {in_words(space, one.preferred)}.",
                **_table(one, space),
            }
            for step, one in found
            if step in wanted
        }
    except (InputError, RunError) as error:
        logger.warning("Shown without the policy's probabilities and scores. %s", error)
        return {}


def _dashes(rows: Rows) -> Rows:
    return [(name, "–") for name, _ in rows]


def _blank(reason: dict[str, Any]) -> dict[str, Any]:
    """The same rows with nothing in them, so that the page does not jump."""
    rows = [{"cells": ["–"] * len(row["cells"]), "share": 0, "taken": False} for row in reason.get("rows", ())]
    return reason | {"scores": _dashes(reason.get("scores", [])), "note": ""} | ({"rows": rows} if rows else {})


def _status(clip: Clip, frame: Frame) -> str:
    transitions, step = clip.transitions, clip.steps[frame.step]
    words = [f"{'after ' * frame.after}step {step:,}"]
    words += [name for name in ("terminated", "truncated") if getattr(transitions, name)[frame.step]][:1]
    if any(fork.step > step for fork in clip.recording.header.forks[-1:]):
        words.append("before the fork")
    return ", ".join(words)


def _groups(clip: Clip, frame: Frame, likelihood: Rows) -> dict[str, Rows]:
    problem, transitions, index = clip.recording.problem, clip.transitions, frame.step
    unit = problem.reward_unit
    observation = (transitions.next_observation if frame.after else transitions.observation)[index]
    action = [*_value(problem.actions, transitions.action[index]), *likelihood]
    outcome = [("reward", _number(transitions.reward[index], unit))]
    outcome += [(name, _number(values[index])) for name, values in transitions.info.items()]
    earned = "total shown" if problem.bandit else "return", _number(clip.earned[index], unit)
    return {
        "Observation": []
        if getattr(problem.observations, "count", 0) == 1
        else _value(problem.observations, observation),
        "Action": _dashes(action) if frame.after else action,
        "Outcome": [*(_dashes(outcome) if frame.after else outcome), earned],
    }


def readouts(clip: Clip, frames: list[Frame]) -> Iterator[dict[str, Any]]:
    """For each frame, its status, groups of named values, and the policy's table. All numbers are already text."""
    reasons = _reasons(clip, frames)
    blank = _blank(next(iter(reasons.values()), {}))
    forced = {fork.step for fork in clip.recording.header.forks if fork.action is not None}
    for frame in frames:
        reason = dict(blank if frame.after else reasons.get(frame.step, blank))
        probability = clip.transitions.probability[frame.step]
        kind = (
            "probability"
            if is_integer(clip.recording.problem.actions) or "rows" in reason or probability == 1
            else "density"
        )
        likelihood = [(kind, _number(probability))]
        if clip.steps[frame.step] in forced and not frame.after:
            likelihood = [("chosen by", "the fork")]
            reason["note"] = "Forced." + " The table is what the policy would have done." * ("rows" in reason)
        groups = _groups(clip, frame, likelihood) | {"Policy": reason.pop("scores")}
        yield {"status": _status(clip, frame), "groups": [one for one in groups.items() if one[1]], **reason}
