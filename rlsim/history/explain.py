"""Why an action was taken: what the policy saw, how likely each action was, and the policy's own scores."""

import copy
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.plugin import defines
from rlsim.contract.rows import load
from rlsim.contract.spaces import Array
from rlsim.engine.odds import greedy_chances
from rlsim.experiment.blame import blaming
from rlsim.history.history import History
from rlsim.history.rebuild import replay_from


@attrs.frozen(eq=False)
class Explanation:
    """Observations and actions are as plugins see them.

    `choices` are the actions that the policy picks among, if finitely many. `probabilities` has a number for each,
    and so have those `scores` that are about actions. `probability` is the recorded one, which is 1 if `forced`.
    """

    run: int
    step: int
    observation: Any
    allowed: Array
    action: Any
    probability: float
    reward: float
    forced: bool
    choices: Any = attrs.field(repr=False)
    probabilities: Array | None
    scores: dict[str, Array]

    @property
    def action_scores(self) -> dict[str, Array]:
        """The scores that have a number for each choice."""
        return {name: score for name, score in self.scores.items() if score.shape == (len(self.choices),)}


def explanations(history: History, run: int, steps: range) -> Iterator[Explanation]:
    """One for each of a run's steps."""
    run = history.pick_runs(run).start
    length, experiment = len(history.pick_steps(None, run)), history.experiment
    if not 0 <= steps.start <= steps.stop <= length:
        wrong = steps.start if steps.start < 0 else steps.stop - 1
        raise InputError(f"There is no step {wrong}: run {run} has {length:,} steps, numbered from 0.")
    with replay_from(history, experiment, steps.start, history.pick_runs(run), steps=True) as replay:
        simulation = replay.simulation
        for step in steps:
            tile, policy = simulation.teams[0].tile, experiment.cast(step).policy
            observation, allowed = copy.copy(load(tile.next_observation, 0)), tile.next_allowed[0].copy()
            memory, chances = simulation.held("policy", run), None
            with blaming("policy", experiment.found["policy"].name), np.errstate(all="ignore"):
                choices = policy.choices()
                if policy.greedy and len(choices):
                    chances = greedy_chances(policy, memory, observation, allowed)
                elif defines(policy, "probabilities") and len(choices):
                    chances = np.array(policy.probabilities(memory, observation, allowed), np.float64)
                scores = {name: np.array(score) for name, score in policy.scores(memory, observation, allowed).items()}
            while simulation.step == step:
                replay.advance(step + 1)
            tile, forced = simulation.teams[0].tile, experiment.forced(step)
            reward = float(tile.reward_band[step % simulation.height, 0])
            taken = copy.copy(load(tile.action, 0)), float(tile.probability[0]), reward
            yield Explanation(
                run, step, observation, allowed, *taken, bool(forced and forced[0] == step), choices, chances, scores
            )
