"""Functions that question a recording."""

from typing import Any

from rlsim.api.recording import Source, open
from rlsim.experiment.values import count
from rlsim.history import diff as diffing
from rlsim.history import verify as verifying
from rlsim.history.explain import Explanation, explanations


def verify(recording: Source, *, threads: int | str | None = None, plugins: Any = ()) -> verifying.Verdict:
    """Simulate again and compare every recorded value. The verdict is true if all are the same."""
    return verifying.verify(open(recording, plugins=plugins), None if threads is None else count(threads, "threads"))


def diff(first: Source, second: Source, *, plugins: Any = ()) -> diffing.Diff:
    """The settings that differ, and the first step that does."""
    return diffing.diff(open(first, plugins=plugins), open(second, plugins=plugins))


def explain(recording: Source, step: int | str, run: int = 0, *, plugins: Any = ()) -> Explanation:
    """What the policy saw at a step, each action's probability, and its own scores."""
    first = count(step, "step", 0)
    (explanation,) = explanations(open(recording, plugins=plugins), run, range(first, first + 1))
    return explanation
