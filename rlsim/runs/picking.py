"""Turns what a user asks for, such as the best episode, into a range of steps."""

from typing import TYPE_CHECKING, Any

from rlsim.contract.errors import InputError
from rlsim.loading.values import integer

if TYPE_CHECKING:
    from rlsim.runs.recording import Recording


def pick_ticks(recording: "Recording", steps: Any, run: int | None) -> range:
    """At least one step. Those that all copies of the environment take together belong with the first of them."""
    picked = recording.pick_steps(steps, run)
    if ticks := range(recording.header.ceiling(picked.start), recording.header.ceiling(picked.stop)):
        return ticks
    raise InputError(
        f"There are no such steps: {recording.path} has {len(recording.pick_steps(None, run)):,}, numbered from 0."
    )


def pick_episode(recording: "Recording", which: int | str = "last", run: int = 0) -> tuple[int, range]:
    """The number and steps of an episode: "first", "last", "best", "worst", or a number.

    "last" is the last finished one, if there is any. Those under way follow it, and have numbers too.
    """
    run = recording.pick_runs(run).start
    starts, lengths = recording.episode_spans(run)
    returns = recording.episodes(run, ["total_reward"])["total_reward"]
    if not isinstance(which, str) or which.removeprefix("-")[:1].isdecimal():
        number = integer(which, "episode")
        number += len(returns) if number < 0 else 0
    elif which in ("best", "worst") and len(returns):
        number = int(returns.argmax() if which == "best" else returns.argmin())
    else:
        number = {"first": 0, "last": max(len(returns) - 1, 0), "best": 0, "worst": 0}.get(which, -1)
    if not 0 <= number < len(starts):
        choices = f"a number from 0 to {len(starts) - 1}, or first, last, best or worst"
        raise InputError(
            f"Run {run} has no episode {which}. Choose {choices if len(starts) else 'a run that has steps'}."
        )
    return number, steps_from(recording, starts[number], lengths[number])


def steps_from(recording: "Recording", start: int, count: int) -> range:
    """So many steps of one copy of the environment."""
    return range(int(start), int(start + (count - 1) * recording.envs + 1), recording.envs)


def pick_span(
    recording: "Recording", run: int, episode: int | str | None, steps: slice | range | None, latest: int
) -> tuple[int | None, range]:
    """An episode's number and its steps, or else None and at least one step.

    With neither `episode` nor `steps`, it is the last episode; where none has ended, it is the `latest` steps.
    """
    if episode is not None and steps is not None:
        raise InputError("Give `episode=` or `steps=`, not both.")
    if episode is not None or (steps is None and recording.episode_count):
        return pick_episode(recording, "last" if episode is None else episode, run)
    if rows := recording.pick_steps(slice(-latest, None) if steps is None else steps, run):
        return None, rows
    raise InputError(
        f"There are no such steps: run {run} has {len(recording.pick_steps(None, run)):,}, numbered from 0."
    )
