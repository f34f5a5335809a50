"""What a log's probabilities say of the policy that acted: whether they can be true, and whether it was learning."""

import math

import numpy as np
from scipy import special

from rlsim.contract.errors import InputError
from rlsim.contract.policy import highest_probability
from rlsim.contract.spaces import Array
from rlsim.runs.recording import Recording

_FLUKE = 1e-5  # the chance of refusing true probabilities
_STAKES = 0.75 * 0.5 ** np.arange(24)
_PERIODS = 8
_DRIFT = 1e-3  # the chance that each test takes a fixed policy for a changing one


def require_probabilities(recording: Recording, run: int | None, steps: range) -> None:
    highest = highest_probability(recording.problem.actions)
    some = False
    for span, block in recording.blocks(["probability"], run, steps):
        probabilities = block["probability"]
        impossible = (probabilities < 0) | (probabilities > highest)
        if recording.problem.choices:
            impossible |= probabilities == 0
        if impossible.any():
            row, column = np.argwhere(impossible)[0]
            raise InputError(
                f"In run {recording.pick_runs(run)[column]} at step {span[row]:,}, {recording.path} gives its "
                f"action the probability {probabilities[row, column]:g}, which cannot be. "
                "Record probabilities, not logarithms or percentages."
            )
        some = some or bool((probabilities > 0).any())
    if some:
        return
    lacks = f"{recording.path} lacks the probabilities of its actions"
    if recording.header.imported:
        raise InputError(f"{lacks}. Import it with `probability=`. Without them, no estimate can be trusted.")
    why = f"its policy, {policy.name}, gives none" if (policy := recording.header.policy) else "none were recorded"
    raise InputError(f"{lacks}: {why}. Use a log from a policy that has them, such as eg, pg or random.")


def require_plausible(recording: Recording, excess: float, squares: float) -> None:
    """With true probabilities, each step's ratio is expected to be at most 1, however the behavior policy learns.

    A bet on more than that then wins 1 / _FLUKE times its stake with a chance below _FLUKE (Ville's inequality). Its
    winnings are bounded from below by Fan, Grama and Liu's inequality, from the sums of ratio - 1 and its square.
    """
    winnings = _STAKES * excess + (np.log1p(-_STAKES) + _STAKES) * squares
    if winnings.max() > math.log(len(_STAKES) / _FLUKE):
        raise InputError(
            f"The probabilities in {recording.path} are too small to be those with which its actions were drawn: "
            "the ratios of the target's to them must average 1, and are far above. "
            "Record each action's probability as it was taken."
        )


def _counts_differ(counts: Array) -> bool:
    """Pearson's test, on a row of counts for each period."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return bool(freedom and special.chdtrc(freedom, np.sum((counts - expected) ** 2 / expected)) < _DRIFT)


def _means_differ(count: Array, total: Array, squares: Array) -> bool:
    """The analysis of variance, on each period's sums."""
    explained = np.sum(total**2 / np.maximum(count, 1))
    between, within = explained - total.sum() ** 2 / count.sum(), max(squares.sum() - explained, 0.0)
    freedom = np.count_nonzero(count) - 1, count.sum() - np.count_nonzero(count)
    if between <= 1e-9 * squares.sum() or not all(freedom):
        return False
    return bool(not within or special.fdtrc(*freedom, between / freedom[0] / (within / freedom[1])) < _DRIFT)


def has_drifted(recording: Recording, run: int | None, steps: range) -> bool:
    """Whether the probabilities changed over time, or unless they are all the same, how often each action was taken."""
    choices = max(recording.problem.choices, 1)
    sums = np.zeros((3, _PERIODS))
    counts = np.zeros(_PERIODS * choices)
    lowest, highest = math.inf, -math.inf
    for span, block in recording.blocks(["probability", "action"], run, steps):
        known = block["probability"] > 0
        periods = (np.nonzero(known)[0] + span.start - steps.start) * _PERIODS // len(steps)
        logs = np.log(block["probability"][known])
        lowest, highest = logs.min(initial=lowest), logs.max(initial=highest)
        sums += [np.bincount(periods, values, _PERIODS) for values in (None, logs, logs * logs)]
        counts += np.bincount(periods * choices + (block["action"][known] if choices > 1 else 0), minlength=len(counts))
    return lowest < highest and (_means_differ(*sums) or _counts_differ(counts.reshape(_PERIODS, -1)))
