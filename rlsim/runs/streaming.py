"""A recording's transitions a block at a time, in constant memory."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rlsim.contract.spaces import Array
from rlsim.runs.transitions import Transitions, link
from rlsim.storage.columns import dataset_names, join_columns
from rlsim.storage.episodes import EpisodeCursor
from rlsim.storage.format import RUNS

if TYPE_CHECKING:
    from rlsim.runs.recording import Recording


def wide_transitions(
    recording: "Recording", run: int | None, steps: slice | range | None = None
) -> Iterator[Transitions]:
    """Flat ones of one run or all, with arrays of shape (step, run, …)."""
    runs = recording.pick_runs(run)
    if not (rows := recording.pick_steps(steps, run)):
        return
    observed = [name for name in ("observation", "allowed") if name in recording.names]
    finals = [f"final_{name}" for name in observed]
    stored = [name for column in finals for name in dataset_names(recording.problem, column)]
    ticks = range(recording.header.floor(rows.start), recording.header.ceiling(rows.stop))
    cursor = EpisodeCursor(recording.reader, ticks.start, runs, stored)
    of_runs = recording.reader.read_columns(RUNS, [f"last_{name}" for name in observed], runs)
    last: dict[str, Array] = {name: of_runs[f"last_{name}"] for name in observed}
    last = {name: values.swapaxes(0, 1) if recording.envs > 1 else values[None] for name, values in last.items()}
    blocks = recording.blocks(
        recording.names, run, range(ticks.start, ticks.stop + recording.envs)
    )  # with the next observations
    for (span, block), (_, after) in itertools.pairwise(itertools.chain(blocks, [(range(0), last)])):
        if span.stop > ticks.stop:
            after = {name: values[-recording.envs :] for name, values in block.items()}
            block = {name: values[: -recording.envs] for name, values in block.items()}
            span = span[: -recording.envs]
        if span:
            ended = join_columns(recording.problem, cursor.until(span.stop), finals)
            wanted = slice(max(rows.start - span.start, 0), rows.stop - span.start)
            yield link(runs.start, span, block, after, ended, recording.envs).cut(wanted, span[wanted])


def transition_blocks(
    recording: "Recording", run: int = 0, steps: slice | range | None = None
) -> Iterator[Transitions]:
    """The pieces of `Recording.transitions(flat=True)`."""
    stride = 1
    if isinstance(steps, slice | range) and steps.step == recording.envs:  # those of one copy of the environment
        stride = recording.envs
        steps = slice(steps.start, steps.stop)
    first = recording.pick_steps(steps, run).start
    for block in wide_transitions(recording, run, steps):
        rows = slice((first - block.steps.start) % stride, None, stride)
        if played := block.cut((rows, 0), block.steps[rows]).played():
            yield played
