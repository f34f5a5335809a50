"""Tests whether a policy's probabilities are true, by drawing many actions in a few recorded situations."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from rlsim.authoring.trial import Failed, Skipped, Trial, close
from rlsim.contract import spaces
from rlsim.contract.plugin import defines
from rlsim.contract.policy import GradientPolicy, Policy, actor_for
from rlsim.contract.rng import POLICY, POLICY_START
from rlsim.contract.spaces import Array
from rlsim.runs.resimulation import resimulation_at

_DRAWS = 1500
_FLUKE = 1e-9  # the chance that one comparison blames a true probability
_ROUNDING = 1e-4
_EXACT = "Return the exact chance of the action, counting every way to pick it, or NaN if there is no closed form."


def _situations(trial: Trial) -> Iterator[tuple[int, Policy, tuple[Any, Any, Array]]]:
    """The policy with its memory, observation and allowed actions, at the start and near the end."""
    recording = trial.reference
    for step in (0, trial.steps - 1):
        with resimulation_at(recording.reader, recording.experiment, step, range(1)) as again:
            simulation = again.simulation
            yield step, simulation.plugins.policy, (simulation.held("policy", 0), *simulation.observed(0))


def _check_table(policy: Policy, situation: tuple[Any, Any, Array]) -> None:
    if defines(policy, "probabilities") and len(policy.listed_actions()):
        table = np.array(policy.probabilities(*situation), np.float64)
        allowed = situation[2]
        if table.shape != (len(policy.listed_actions()),) or not (
            table.min() >= 0 and abs(table.sum() - 1) < _ROUNDING
        ):
            raise Failed(f"probabilities() gives {table}. Return one number for each action, with a sum of 1.")
        if policy.problem.choices and table[allowed == 0].any():
            raise Failed("probabilities() gives a chance to an action that is not allowed. Multiply by `allowed`.")


def _check_masses(counts: collections.Counter[Any], stated_of: dict[Any, float]) -> None:
    for action, count in counts.items():
        stated = min(max(stated_of[action], 0.0), 1.0)
        shown = action[0] if len(action) == 1 else action
        # Only actions that were drawn are looked at, so the first draw of each is no evidence.
        too_often = count > 1 and bdtrc(count - 2, _DRAWS - 1, stated) < _FLUKE
        if too_often or bdtr(count, _DRAWS, stated) < _FLUKE or not 0 < stated_of[action] < 1 + _ROUNDING:
            raise Failed(
                f"act() gives the action {shown} the probability {stated_of[action]:.4g}, but takes it in "
                f"{count / _DRAWS:.1%} of {_DRAWS:,} draws. {_EXACT}"
            )


def _check_density(actions: Array, densities: Array) -> None:
    """For a true density, the mean of 1 / density over the draws that fall in a box is that box's volume."""
    pilot, rest = np.split(actions, [_DRAWS // 3])
    distances = np.abs((pilot - pilot[densities[: len(pilot)].argmax()]) / (pilot.std(axis=0) + 1e-300)).max(axis=1)
    near = pilot[distances.argsort()[: len(pilot) // 3]]
    low = near.min(axis=0)
    high = near.max(axis=0)
    shares = ((low <= rest) & (rest <= high)).all(axis=1) / densities[len(pilot) :] / np.prod((high - low)[high > low])
    if not abs(shares.mean() - 1) <= max(0.25, 6 * shares.std() / np.sqrt(len(rest))):
        raise Failed(
            f"The density that act() gives is {1 / shares.mean():.3g} times that of its draws. Return the density of "
            "the whole action as it is drawn, in the action's own units, or NaN if there is no closed form."
        )


def _check_draws(trial: Trial, policy: Policy, situation: tuple[Any, Any, Array]) -> bool:
    """Returns whether the policy gives probabilities at all."""
    counts = collections.Counter[Any]()
    stated_of = dict[Any, float]()
    draws = []
    asks = not policy.greedy and (
        defines(policy, "probability") or (defines(policy, "probabilities") and policy.problem.choices)
    )
    for draw in range(_DRAWS):
        action, stated = actor_for(policy).act(*situation, trial.rng(trial.steps + draw, POLICY))
        if np.isnan(stated):
            return False
        action = np.array(action, spaces.zeros(policy.problem.actions).dtype)
        key = tuple(action.reshape(-1).tolist())
        if key not in stated_of:
            given = action.item() if policy.problem.choices else action.reshape(-1)
            stated_of[key] = policy.probability(*situation, given) if asks and len(stated_of) < 50 else stated
        if abs(stated - stated_of[key]) > _ROUNDING * abs(stated):
            raise Failed(
                f"The action {action} is given both the probability {stated:.4g} and {stated_of[key]:.4g}. {_EXACT}"
                + (" probability() and probabilities() must agree with act()." if asks else "")
            )
        counts[key] += 1
        draws.append(key)
    if spaces.is_integer(policy.problem.actions) or len(counts) < _DRAWS - 10:
        _check_masses(counts, stated_of)
    else:
        _check_density(np.array(draws), np.array([stated_of[key] for key in draws]))
    return True


def true_probabilities(trial: Trial) -> None:
    given = False
    for step, policy, situation in _situations(trial):
        try:
            _check_table(policy, situation)
            given |= _check_draws(trial, policy, situation)
        except Failed as failure:
            raise Failed(f"Before step {step}: {failure}") from None
    if not given:
        raise Skipped("it gives NaN, for no closed form")


def true_gradient(trial: Trial) -> None:
    """Compares `add_gradient` with the change of `log_probability` along one random direction."""
    for step, policy, (memory, observation, allowed) in _situations(trial):
        assert isinstance(policy, GradientPolicy)
        action = np.array(policy.act(memory, observation, allowed, trial.rng(step, POLICY))[0])
        taken = (observation, allowed, action.item() if policy.problem.choices else action)
        gradient = np.zeros(policy.size)
        direction = trial.rng(step, POLICY_START).randoms(policy.size) - 0.5
        policy.add_gradient(memory, *taken, 1.0, 0.0, gradient)
        nudge = 1e-3 / np.linalg.norm(direction)
        heights = []
        for change in (nudge, -2 * nudge):
            memory = policy.ascend(memory, change * direction)
            heights.append(policy.log_probability(memory, *taken))
        slope, stated = (heights[0] - heights[1]) / (2 * nudge), gradient @ direction
        if not close(slope, stated, 0.02):
            raise Failed(
                f"Before step {step}: along one direction, log_probability() has the slope {slope:.4g}, but "
                f"add_gradient() gives {stated:.4g}. Add the gradient of the log-probability, in the order of ascend()."
            )
