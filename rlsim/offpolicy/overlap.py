"""Knows the steps that a policy learned from when it meets them again, also in a copy of the log or a longer one.

It goes by hashes of windows of consecutive steps. Single steps will not do, as different logs share those by chance.
"""

from collections.abc import Iterator

import numpy as np

from rlsim.contract.errors import InputError, python_call
from rlsim.contract.rng import GOLDEN, mix
from rlsim.contract.spaces import Array
from rlsim.runs.memories import At, has_learned
from rlsim.runs.recording import Recording
from rlsim.storage.header import LearnedFrom

_WINDOW = 128
_SHORT = 8  # a window is only telling if most of its stretches of this length differ
_ANCHORS = 256
_MOST_READ = 1_000_000  # steps of a recording that learned as it went


def _words(values: Array) -> Array:
    """A hash of each step's numbers, of shape (step, run)."""
    bits = values.astype(np.float32).view(np.uint32).reshape(*values.shape[:2], -1)
    return np.asarray(bits.astype(np.uint64) @ (mix(np.arange(1, bits.shape[2] + 1, dtype=np.uint64)) | np.uint64(1)))


def _doubled(hashes: Array, width: int, wanted: int) -> Array:
    while width < wanted:
        hashes = mix(hashes[:-width] * np.uint64(GOLDEN) + hashes[width:])
        width *= 2
    return hashes


def _windows(recording: Recording, run: int | None, steps: range, window: int) -> Iterator[tuple[int, Array, Array]]:
    """In blocks: a first step, and the hashes of the short stretch and the window that start at each from there."""
    held = np.zeros((0, len(recording.pick_runs(run))), np.uint64)
    for span, block in recording.blocks(["observation", "action", "reward"], run, steps):
        hashes = mix(mix(_words(block["observation"]) + np.uint64(GOLDEN)) + _words(block["action"]))
        held = np.concatenate([held[max(len(held) - window + 1, 0) :], mix(hashes + _words(block["reward"]))])
        if len(held) >= window:
            short = _doubled(held, 1, min(_SHORT, window))
            yield span.stop - len(held), short, _doubled(short, min(_SHORT, window), window)


def learned_from(recording: Recording, run: int | None, steps: range, passes: int = 1) -> LearnedFrom:
    """Its windows are evenly spaced, and take the runs in turn."""
    window = min(_WINDOW, 1 << len(steps).bit_length() - 1)
    starts = np.linspace(steps.start, steps.stop - window, _ANCHORS).astype(np.int64)
    hashes = set()
    for first, short, whole in _windows(recording, run, steps, window):
        for turn in np.flatnonzero((starts >= first) & (starts < first + len(whole))):
            row, column = starts[turn] - first, turn % whole.shape[1]
            stretches = short[row : row + max(window - _SHORT + 1, 1), column]
            if 2 * len(np.unique(stretches)) > len(stretches):
                hashes.add(f"{whole[row, column]:x}")
    return LearnedFrom(recording.path.name, steps.start, steps.stop, passes, window, tuple(sorted(hashes)))


def _meets(log: Recording, run: int | None, steps: range, learned: LearnedFrom) -> bool:
    known = np.array([int(one, 16) for one in learned.hashes], np.uint64)
    maybe = np.zeros(1 << 16, bool)
    maybe[known >> np.uint64(48)] = True
    touching = range(max(steps.start - learned.window + 1, 0), steps.stop + learned.window - 1)
    windows = (whole for _, _, whole in _windows(log, run, touching, learned.window))
    return any(np.isin(whole[maybe[whole >> np.uint64(48)]], known).any() for whole in windows)


def _learned_by_playing(source: Recording, at: At, log: Recording, run: int | None, steps: range) -> bool:
    stop = source.steps if at in (None, "best") else int(at or 0)
    other_noise = log.header.seed not in (None, source.header.seed)
    if not stop or other_noise or not source.header.simulated or not has_learned(source):
        return False
    if source.path.samefile(log.path):
        return steps.start < stop
    own = None if run is None else run % source.runs
    first = range(min(stop, max(_WINDOW, _MOST_READ // len(source.pick_runs(own)))))
    return _meets(log, run, steps, learned_from(source, own, first))


def require_unseen(source: Recording, at: At, log: Recording, run: int | None, steps: range) -> None:
    """A policy does better on the steps that it learned from than it will on any others."""
    learned = source.header.learned_from
    half = log.header.floor(log.steps // 2)
    if learned and _meets(log, run, steps, learned):
        name = source.header.plugins["policy"].name
        learn = python_call("learn", str(log.path), name, steps=f":{half}", out="half.h5")
        judge = python_call("evaluate", str(log.path), policy="half.h5", steps=f"{half}:")
        split = f"run {learn} and then {judge}"
        seen = str(learned)
    elif _learned_by_playing(source, at, log, run, steps):
        split = f"run {python_call('evaluate', str(log.path), policy=str(source.path), at=half, steps=f'{half}:')}"
        seen = "its own steps"
    else:
        return
    raise InputError(
        f"The policy of {source.path} learned from {seen}, and some of those are the ones to judge it on, so the "
        f"estimate would flatter it. Use another log, or split this one: {split}"
    )
