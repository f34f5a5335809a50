"""Where a recording's actions fell, and a sample of what they paid."""

import math
from collections.abc import Iterator

import numpy as np

from rlsim.analysis.tally import tally
from rlsim.contract.spaces import Array, Dimension, is_integer
from rlsim.runs.recording import Recording

_BINS = 36
_SAMPLE = 4000  # rewards of one action


def _played(recording: Recording, run: int | None) -> Iterator[Array]:
    """The actions in blocks, without idle rows and those past a run's end."""
    lengths = recording.lengths[recording.pick_runs(run)]
    for span, block in recording.blocks(["action", *["reward"] * recording.header.idle_rows], run):
        actions = block["action"]
        if "reward" in block:
            yield actions[~np.isnan(block["reward"])]
        elif span.stop <= lengths.min():
            yield actions.reshape(-1, *actions.shape[2:])
        else:
            yield actions[np.arange(span.start, span.stop)[:, None] < lengths]


def visits(recording: Recording, run: int | None) -> Array:
    """How often each Discrete action was played, in one run or in all."""
    count = recording.problem.choices
    if recording.problem.bandit:
        return np.asarray(tally(recording).visits[recording.pick_runs(run)].sum(axis=0))
    return sum((np.bincount(actions, minlength=count) for actions in _played(recording, run)), np.zeros(count, int))


def _edges(element: Dimension, whole: bool) -> Array:
    low, high = (element.low, element.high) if math.isfinite(element.high - element.low) else element.span
    if whole or low == high:
        return np.linspace(low - 0.5, high + 0.5, min(int(high - low) + 1, 200) + 1)
    return np.linspace(low, high, _BINS + 1)


def histogram(recording: Recording, run: int | None) -> tuple[Array, list[Array]]:
    """Counts of the actions of a bounded space, and each element's edges. Those outside count as they were applied."""
    space = recording.problem.actions
    edges = [_edges(element, is_integer(space)) for element in space.elements]
    counts = np.zeros([len(one) - 1 for one in edges], int)
    for actions in _played(recording, run):
        cells = np.zeros(len(actions), np.intp)
        for values, element, own, bins in zip(actions.T, space.elements, edges, counts.shape, strict=True):
            places = np.floor((values - own[0]) * (bins / (own[-1] - own[0])))
            if element.circular:
                places -= bins * np.floor(places / bins)
            cells = cells * bins + places.clip(0, bins - 1).astype(np.intp)
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    return counts, edges


def sample_rewards(recording: Recording, run: int, actions: Array, played: Array) -> list[Array]:
    """Each of some actions' rewards: all of them, or where there are many, a uniform sample. `played` counts them."""
    probabilities = np.zeros(len(played), np.float32)
    rng = np.random.default_rng(0)
    probabilities[actions] = _SAMPLE / played[actions]
    taken, paid = [], []
    for span, block in recording.blocks(["action", "reward"], run):
        kept = np.flatnonzero(rng.random(len(span), np.float32) < probabilities.take(block["action"][:, 0]))
        taken.append(block["action"][kept, 0])
        paid.append(block["reward"][kept, 0])
    return [np.concatenate(paid)[np.concatenate(taken) == action] for action in actions]
