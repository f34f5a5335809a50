"""Why an action was taken: what the policy saw, how likely each action was, and the policy's own scores."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.plugin import defines
from rlsim.contract.policy import ROUNDING, Policy, can_be_greedy
from rlsim.contract.rng import Rng
from rlsim.contract.rows import load
from rlsim.contract.spaces import Array, zeros
from rlsim.engine.shard import StepBlock
from rlsim.loading.plugin_errors import blaming
from rlsim.loading.values import count
from rlsim.parts.action_sets import GreedyProbabilities, action_set_of
from rlsim.runs.recording import Recording, Source
from rlsim.runs.resimulation import resimulation_at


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
    preferred: Any  # the greedy action, if the policy explored in place of taking that; else None
    choices: Any = attrs.field(repr=False)
    probabilities: Array | None
    scores: dict[str, Array]

    @property
    def action_scores(self) -> dict[str, Array]:
        """The scores that have a number for each choice."""
        return {name: score for name, score in self.scores.items() if score.shape == (len(self.choices),)}


def action_probabilities(policy: Policy, memory: Any, observation: Any, allowed: Array) -> Array | None:
    probabilities = np.zeros(len(policy.listed_actions()))
    if not len(probabilities):
        return None
    if policy.greedy:
        GreedyProbabilities(policy, action_set_of(policy)).fill(memory, observation, allowed, Rng(0), probabilities)
        return probabilities
    if defines(policy, "probabilities"):
        return np.array(policy.probabilities(memory, observation, allowed), np.float64)
    return None


def assess(policy: Policy, memory: Any, observation: Any, allowed: Array) -> tuple[Any, Array | None, dict[str, Array]]:
    """The actions that it lists, their probabilities, and its own scores."""
    with np.errstate(all="ignore"):
        probabilities = action_probabilities(policy, memory, observation, allowed)
        scores = {name: np.array(score) for name, score in policy.scores(memory, observation, allowed).items()}
    return policy.listed_actions(), probabilities, scores


def explanations(recording: Recording, run: int, steps: range) -> Iterator[Explanation]:
    """One for each of some steps of a run, which are all of one copy of the environment."""
    runs = recording.pick_runs(run)
    run = runs.start
    length = recording.lengths[run]
    experiment = recording.experiment
    if steps[-1] >= length:
        raise InputError(f"There is no step {steps[-1]}: run {run} has {length:,} steps, numbered from 0.")
    with resimulation_at(recording.reader, experiment, steps.start, runs, steps=True) as again:
        for step in steps:
            policy = experiment.plugins_at(step).policy
            observation, allowed = again.simulation.observed(run, step)
            with blaming("policy", experiment.refs["policy"].name):
                situation = again.simulation.held("policy", run), observation, allowed
                choices, probabilities, scores = assess(policy, *situation)
                greedy, certainty = (
                    policy.likeliest(*situation, Rng(0)) if len(choices) and can_be_greedy(policy) else (0, 0)
                )
            blocks: list[StepBlock] = []
            again.advance_to(recording.header.ceiling(step + 1), blocks.append)
            taken = {name: values[step - blocks[-1].first_step] for name, values in blocks[-1].columns.items()}
            forced = experiment.forced_at(step)
            is_forced = forced is not None and forced[0] == step
            action = load(taken["action"].astype(zeros(recording.problem.actions).dtype), 0)
            probability = taken["probability"].item()
            # Where several actions tie as the greedy one, only a lower probability shows that it was none of them.
            unlikely = probabilities is not None and probability < probabilities.max() * (1 - ROUNDING)
            explored = not np.allclose(greedy, action) if certainty == 1 else unlikely
            yield Explanation(
                run=run,
                step=step,
                observation=observation,
                allowed=allowed,
                action=action,
                probability=probability,
                reward=taken["reward"].item(),
                forced=is_forced,
                preferred=greedy if explored and not is_forced else None,
                choices=choices,
                probabilities=probabilities,
                scores=scores,
            )


def explain(recording: Source, step: int | str, run: int = 0, *, plugins: Any = ()) -> Explanation:
    """What the policy saw at a step, each action's probability, and its own scores."""
    first = count(step, "step", 0)
    (explanation,) = explanations(Recording(recording, plugins), run, range(first, first + 1))
    return explanation
