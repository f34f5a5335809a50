"""A recording's transitions a block at a time, in constant memory."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import attrs
import numpy as np

from rlsim.contract.spaces import Array
from rlsim.runs.transitions import Transitions, link
from rlsim.storage.columns import dataset_names, join_columns
from rlsim.storage.episodes import EpisodeCursor
from rlsim.storage.format import RUNS

if TYPE_CHECKING:
    from rlsim.runs.recording import Recording, Runs


def _end_early(block: Transitions, last: Mapping[str, Array], lengths: Array, envs: int) -> None:
    """A run that ends before the others leaves some copies within an episode, and no row follows their last steps."""
    for run in np.flatnonzero((lengths > block.steps.start) & (lengths <= block.steps.stop)):
        rows = np.arange(envs) + lengths[run] - envs - block.steps.start
        going = ~(block.terminated[rows, run] | block.truncated[rows, run])
        for name, values in last.items():
            getattr(block, f"next_{name}")[rows[going], run] = values[going, run]


def wide_transitions(recording: "Recording", run: "Runs", steps: slice | range | None = None) -> Iterator[Transitions]:
    """Flat ones, with arrays of shape (step, run, …)."""
    runs = recording.pick_runs(run)
    if not (rows := recording.pick_steps(steps, run)):
        return
    envs = recording.envs
    lengths = recording.lengths[runs.start : runs.stop]
    observed = [name for name in ("observation", "allowed") if name in recording.names]
    finals = [f"final_{name}" for name in observed]
    stored = [name for column in finals for name in dataset_names(recording.problem, column)]
    ticks = range(recording.header.floor(rows.start), recording.header.ceiling(rows.stop))
    cursor = EpisodeCursor(recording.reader, ticks.start, runs, stored)
    of_runs = recording.reader.read_columns(RUNS, [f"last_{name}" for name in observed], runs)
    last: dict[str, Array] = {name: of_runs[f"last_{name}"] for name in observed}
    last = {name: values.swapaxes(0, 1) if envs > 1 else values[None] for name, values in last.items()}
    blocks = recording.blocks(recording.names, run, range(ticks.start, ticks.stop + envs))  # with the next observations
    for (span, block), (_, after) in itertools.pairwise(itertools.chain(blocks, [(range(0), last)])):
        if span.stop > ticks.stop:
            after = {name: values[-envs:] for name, values in block.items()}
            block = {name: values[:-envs] for name, values in block.items()}
            span = span[:-envs]
        if span:
            ended = join_columns(recording.problem, cursor.until(span.stop), finals)
            linked = link(runs.start, span, block, after, ended, envs)
            if envs > 1 and lengths.min() < lengths.max():
                _end_early(linked, last, lengths, envs)
            wanted = slice(max(rows.start - span.start, 0), rows.stop - span.start)
            yield linked.cut(wanted, span[wanted])


def of_one_run(blocks: Iterable[Transitions], run: int, steps: range) -> Iterator[Transitions]:
    """Some steps of one of the runs of wide blocks."""
    for block in blocks:
        first = max(steps.start - block.steps.start, (steps.start - block.steps.start) % steps.step)
        rows = slice(first, max(steps.stop - block.steps.start, 0), steps.step)
        if played := block.cut((rows, run - block.run), block.steps[rows]).played():
            yield attrs.evolve(played, run=run)


def transition_blocks(
    recording: "Recording", run: int = 0, steps: slice | range | None = None
) -> Iterator[Transitions]:
    """The pieces of `Recording.transitions(flat=True)`."""
    stride = 1
    if isinstance(steps, slice | range) and steps.step == recording.envs:  # those of one copy of the environment
        stride = recording.envs
        steps = slice(steps.start, steps.stop)
    rows = recording.pick_steps(steps, run)
    return of_one_run(wide_transitions(recording, run, rows), recording.pick_runs(run).start, rows[::stride])
