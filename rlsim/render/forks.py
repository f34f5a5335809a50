"""What a fork changed, and where that first shows."""

import bisect
import contextlib
from collections.abc import Iterator
from typing import Any

from rlsim.analysis.formatting import in_words
from rlsim.contract.errors import InputError, RunError
from rlsim.loading.values import as_typed
from rlsim.render.clip import Clip
from rlsim.runs.experiment import as_action
from rlsim.runs.fork import first_effect
from rlsim.runs.recording import Recording
from rlsim.storage.header import Fork

_MOST = 5  # forks, the latest


def _changes(recording: Recording, fork: Fork) -> Iterator[str]:
    before = recording.header.settings(fork.step - 1)
    for key, value in fork.settings.items():
        yield f"{key.partition('.')[2]} {as_typed(before.get(key))} → {as_typed(value)}"
    if fork.action is not None:
        space = recording.problem.actions
        yield f"the action {in_words(space, as_action(space, fork.action))} is forced"


def fork_marks(clip: Clip) -> list[dict[str, Any]]:
    """Each has a `kind` and a `text`. `at` is its time in the clip, or None if it lies outside."""
    recording = clip.recording

    def mark(kind: str, step: int, text: str) -> dict[str, Any]:
        inside = clip.steps[0] <= step <= clip.steps[-1]
        return {"kind": kind, "at": bisect.bisect_left(clip.steps, step) if inside else None, "text": text}

    marks = []
    for fork in recording.header.forks[-_MOST:]:
        changes = ", ".join(_changes(recording, fork)) or "no change"
        marks.append(mark("fork", fork.step, f"Forked at step {fork.step:,}: {changes}"))
    if marks and clip.explained and recording.header.forks[-1].step < recording.lengths[clip.transitions.run]:
        with contextlib.suppress(InputError, RunError):  # as when the plugins are not at hand
            found, looked = first_effect(recording, clip.transitions.run)
            if found:
                what = found.column.partition("/")[2].partition("[")[0]
                marks.append(mark("difference", found.step, f"First differs at step {found.step:,}, in its {what}"))
            else:
                marks.append(mark("difference", -1, f"Nothing differs before step {looked:,}"))
    return marks
