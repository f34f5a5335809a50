"""Greedy test episodes during training. They are played in a simulation of their own, so they change nothing."""

import re
from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from rlsim.contract.errors import InputError, RunError
from rlsim.contract.policy import can_be_greedy
from rlsim.contract.spaces import Array
from rlsim.engine.doubts import NEVER
from rlsim.engine.failures import PluginError
from rlsim.engine.shard import merge_episodes
from rlsim.engine.simulation import Abandoned, Simulation
from rlsim.loading.discovery import find
from rlsim.loading.plugin_set import PluginSet, assemble
from rlsim.runs.experiment import Experiment

LONGEST_EPISODE = 10_000  # where there is no time limit, as a greedy policy may go round in circles
_FIRST_STEP = 2**58  # tests draw their randomness from steps that no training reaches,
_STEPS_EACH = 2**32  # and so many of them belong to each


@attrs.frozen(eq=False)
class _Tests:
    """A `Plan` with no forks."""

    plugins: PluginSet
    seed: int
    interpret: bool
    episode_budget: int | None = None
    copies: int = 1
    keeps_steps: bool = False
    fork_steps: Sequence[int] = ()
    marks: Array = np.zeros(0, np.int64)

    @classmethod
    def at(cls, experiment: Experiment, step: int) -> Self:
        settings = experiment.header.settings(step)
        settings = {key: value for key, value in settings.items() if not key.startswith("agent.")}
        settings["policy.greedy"] = can_be_greedy(experiment.plugins_at(step).policy)
        plugins = assemble({**experiment.refs, "agent": find("agent", "frozen@rlsim")}, settings, experiment.trusted)
        problem = attrs.evolve(plugins.problem, time_limit=plugins.problem.time_limit or LONGEST_EPISODE)
        return cls(attrs.evolve(plugins, problem=problem), experiment.seed, experiment.interpret)

    def fork_index(self, step: int) -> int:
        return 0

    def plugins_at(self, step: int) -> PluginSet:
        return self.plugins

    def forced_at(self, step: int) -> None:
        return None


def require_evaluable(simulation: Simulation) -> None:
    if "policy" not in simulation.saveable:
        raise InputError("`evaluate_every=` needs a copy of the policy's memory. Give the policy save() and load().")


class Evaluator:
    """`earlier` has the returns of the tests so far, of shape (evaluation, run, episode)."""

    def __init__(self, training: Simulation, earlier: Array) -> None:
        self._training = training
        self._best = earlier.mean(axis=2).max(axis=0, initial=-np.inf)
        self._tests: Simulation | None = None
        self._fork_index = -1

    def close(self) -> None:
        if self._tests:
            self._tests.pool.close()

    def _simulation(self, experiment: Experiment) -> Simulation:
        """With the settings of the training's latest step."""
        training = self._training
        if self._tests is None or self._fork_index != experiment.fork_index(training.step - 1):
            self.close()
            self._fork_index = experiment.fork_index(training.step - 1)
            plan = _Tests.at(experiment, training.step - 1)
            shard_runs = len(training.shards[0].runs)
            self._tests = Simulation(plan, training.runs, shard_runs, 0, training.pool.threads, training.types)
            self._tests.pool.give_up = training.pool.give_up
        return self._tests

    def _play(self, experiment: Experiment, memories: dict[str, Array]) -> dict[str, Array]:
        header = experiment.header
        first = _FIRST_STEP + self._training.step // (header.evaluate_every or 1) * _STEPS_EACH
        tests = self._simulation(experiment)
        assert isinstance(tests.plan, _Tests)
        tests.start_anew(attrs.evolve(tests.plan, episode_budget=first + header.evaluate_episodes), memories, first)
        batches = []
        while tests.playing:
            if tests.pool.give_up():
                raise Abandoned
            batches += tests.advance(NEVER)
        return merge_episodes(batches, 1)

    def evaluate(self) -> dict[str, Array]:
        """A row of the table of evaluations, for the step at which the training stands."""
        experiment = self._training.plan
        assert isinstance(experiment, Experiment)
        memories = self._training.memories()
        try:
            episodes = self._play(experiment, memories)
        except PluginError as error:
            place = f" in a test episode after step {self._training.step}:"
            raise RunError(re.sub(r" at step \d+:", place, str(error), count=1)) from error.__cause__
        order = np.argsort(episodes["run"], kind="stable").reshape(len(self._training.runs), -1)
        returns = episodes["total_reward"][order]
        for values in memories.values():
            values[returns.mean(axis=1) <= self._best] = 0
        self._best = np.maximum(self._best, returns.mean(axis=1))
        return {"total_reward": returns, "length": episodes["length"][order], **memories}
