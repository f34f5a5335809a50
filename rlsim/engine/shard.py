"""The runs that one thread plays at a time: a loop, its buffers, and what is read from them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from rlsim.compiler.context import Doubted
from rlsim.compiler.layout import aligned
from rlsim.contract import spaces
from rlsim.contract.agent import learner
from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.rng import run_keys
from rlsim.contract.spaces import Array
from rlsim.engine.actors import actor_of
from rlsim.engine.buffers import (
    ENDED,
    FINISHED,
    MARKS,
    MARKS_HELD,
    PLAYING,
    SPANS,
    Block,
    Episodes,
    Lanes,
    Runs,
    Totals,
    allocate_steps,
    as_columns,
    by_run,
)
from rlsim.engine.compile_loop import Participant
from rlsim.engine.doubts import ENGINE, NEVER, Doubts
from rlsim.engine.failures import PluginError, plugin_error
from rlsim.engine.loop import STAGES, BatchLoop
from rlsim.engine.object_loop import ObjectLoop
from rlsim.engine.validation import ActionBounds, Limits
from rlsim.loading.plugin_set import PluginSet

if TYPE_CHECKING:
    from rlsim.compiler.program import Bound

Forced = tuple[int, Array] | None  # a step, and the action that a fork forces at it


class StepBlock(NamedTuple):
    """One shard's steps by column, each (step, run, …). Row 0 is `first_step`; `steps` are those just played."""

    runs: range
    first_step: int
    steps: range
    columns: dict[str, Array]
    lengths: Array  # of the runs; the rows past a run's end mean nothing

    @property
    def rows(self) -> slice:
        return slice(self.steps.start - self.first_step, self.steps.stop - self.first_step)


def plugin_fields(plugins: PluginSet, forced: Forced) -> dict[str, Any]:
    """The fields of a loop that a fork can change."""
    step, action = forced or (-1, spaces.zeros(plugins.problem.actions))
    return {
        "environment": plugins.environment,
        "actor": actor_of(plugins.policy, plugins.agent.envs),
        "agent": learner(plugins.agent),
        "time_limit": min(plugins.problem.time_limit or NEVER, NEVER),
        "forced_step": step,
        "forced_action": action[None].copy(),
    }


def shares_state(problem: Problem) -> bool:
    """The copies of a bandit that shows nothing are one and the same bandit, whose feedback comes in batches."""
    return problem.bandit and problem.observations == spaces.Discrete(1)


def _reported(plugins: PluginSet, batched: Mapping[str, Any]) -> tuple[Array, ...]:
    fields = []
    for name, role in plugins.reports.items():
        field = getattr(batched[role], name, None)
        if not isinstance(field, np.ndarray) or field.ndim != 1 or field.dtype == object:
            raise InputError(f"The {role} {plugins.refs[role].name} reports {name!r}, but start() has no such number.")
        fields.append(field)
    return tuple(fields)


class Shard:
    """`batched` has each role's state, memory or notes. `rules` are further fields of the loop."""

    def __init__(
        self, runs: range, seed: int, plugins: PluginSet, batched: Mapping[str, Any], block_steps: int, **rules: Any
    ) -> None:
        problem = plugins.problem
        self.runs = runs
        self.keys = run_keys(seed, runs)
        self.plugins = plugins
        self.batched = batched
        self.step = 0
        self.compiled: Bound | None = None
        self.episodes: list[dict[str, Array]] = []  # batches that have finished since they were last collected
        self.error: PluginError | None = None
        self.doubt: Doubted | None = None
        lanes = Lanes.allocate(problem, self.keys, rules["copies"])
        holds_objects = getattr(batched["environment"], "dtype", None) == np.dtype(object)
        self.loop = (ObjectLoop if holds_objects else BatchLoop)(
            **rules,
            **plugin_fields(plugins, None),
            restricted=bool(problem.restricted),
            shares_state=shares_state(problem),
            action_count=problem.choices,
            observation_limits=Limits.of(problem.observations),
            action_bounds=ActionBounds.of(problem.actions),
            states=batched["environment"],
            memories=batched["policy"],
            notes=batched["agent"],
            reported=_reported(plugins, batched),
            runs=Runs.allocate(problem, len(runs)),
            lanes=lanes,
            steps=allocate_steps(problem, len(lanes.key)),
            block=Block.allocate(problem, block_steps * len(runs)),
            episodes=Episodes.allocate(problem, len(lanes.key), len(plugins.reports)),
            totals=Totals.allocate(problem, len(runs) if len(rules["marks"]) > 1 else 0),
            cursor=aligned((3,), "i8"),
            counts=aligned((5,), "i8"),
        )

    def loop_with(self, plugins: PluginSet, forced: Forced) -> BatchLoop:
        """On the same buffers."""
        return attrs.evolve(self.loop, **plugin_fields(plugins, forced))

    def participants(self, plugins: PluginSet) -> dict[str, Participant]:
        return {
            role: Participant(ref.name, getattr(plugins, role), self.batched[role])
            for role, ref in plugins.refs.items()
        }

    @property
    def playing(self) -> bool:
        return bool(self.loop.counts[PLAYING])

    def by_copy(self, lanes: Array) -> Array:
        """A view of shape (copy, run)."""
        return lanes.reshape(self.loop.copies, len(self.runs))

    @property
    def lengths(self) -> Array:
        ended_at = self.by_copy(self.loop.lanes.started).max(axis=0) * self.loop.copies
        return np.where(self.loop.runs.playing, self.step, ended_at)

    def prepare(self, step: int, reset: bool) -> None:
        """Get ready to play from a step. With `reset`, every lane first waits for one."""
        loop = self.loop
        loop.runs.episodes[:] = self.by_copy(loop.lanes.episodes).sum(axis=0)
        loop.runs.playing[:] = loop.runs.episodes < loop.episode_budget
        self.by_copy(loop.lanes.playing)[:] = loop.runs.playing
        loop.steps.next_observation[:] = loop.lanes.recorded_observation
        loop.lanes.ended[:] = np.arange(len(loop.lanes.key))
        loop.counts[PLAYING] = loop.runs.playing.sum()
        loop.counts[ENDED] = len(loop.lanes.key) if reset else 0
        loop.counts[SPANS] = 0
        loop.counts[MARKS] = loop.marks.searchsorted(step // loop.copies, "right")
        self.step = step

    def play(self, stop: int, first_step: int, doubts: Doubts) -> None:
        """Advance to `stop`, or until halted. An error is kept, so that the earliest of all can be reported."""
        try:
            with np.errstate(all="ignore"):  # as in compiled code
                while True:
                    self._advance(stop, first_step, doubts)
                    self._collect_episodes()
                    if self.step == stop or not self.playing or self.loop.halt[0]:
                        return
        except Doubted as doubt:
            self.doubt = doubt
        except (Exception, SystemExit) as error:
            self.error = plugin_error(error, self.loop, self.plugins, self.batched, self.runs)
            self.error.__cause__ = error

    def _advance(self, stop: int, first_step: int, doubts: Doubts) -> None:
        copies = self.loop.copies
        tick = self.step // copies
        in_python = doubts.roles(range(tick, tick + 1))
        advance: Any = self.loop.advance
        if self.compiled and ENGINE not in in_python:
            self.compiled.interpret([stage for stage, roles in STAGES.items() if roles[0] in in_python])
            advance = self.compiled
        last = min(stop // copies, doubts.next_change(tick))
        self.step = copies * advance(tick, last, (self.step - first_step) * len(self.runs))

    def _collect_episodes(self) -> None:
        if count := self.loop.counts[FINISHED]:
            columns = as_columns(self.loop.episodes, self.plugins.reports)
            batch = {name: values[:count].copy() for name, values in columns.items()}
            batch["run"] += self.runs.start
            self.episodes.append(batch)
            self.loop.counts[FINISHED] = 0

    def step_columns(self) -> dict[str, Array]:
        """Views of the block."""
        columns = as_columns(self.loop.block, self.plugins.problem.info)
        return {name: values.reshape(-1, len(self.runs), *values.shape[1:]) for name, values in columns.items()}

    def block(self, first_step: int, steps: range) -> StepBlock:
        return StepBlock(self.runs, first_step, steps, self.step_columns(), self.lengths)

    def engine_fields(self) -> dict[str, Array]:
        """The engine's part of a snapshot, as views."""
        lanes, runs = self.loop.lanes, self.loop.runs
        fields = {name: getattr(lanes, name) for name in ("started", "episodes", "episode_reward")}
        fields |= {name: getattr(runs, name) for name in ("total_reward", "total_info", "visits", "means", "squares")}
        fields["observation"] = lanes.recorded_observation
        if self.loop.restricted:
            fields["allowed"] = self.loop.steps.next_allowed
        return {f"engine/{name}": by_run(values, len(self.runs)) for name, values in fields.items() if values.size}

    def run_columns(self) -> dict[str, Array]:
        columns = {
            "length": self.lengths,
            "total_reward": self.loop.runs.total_reward,
            "last_observation": self.loop.lanes.recorded_observation,
        }
        if self.loop.restricted:
            columns["last_allowed"] = self.loop.steps.next_allowed
        return {name: by_run(values, len(self.runs)) for name, values in columns.items()}

    def totals(self, marks: Array) -> dict[str, Array]:
        """Of shape (run, mark)."""
        past_end = self.lengths[:, None] < self.loop.marks[marks] * self.loop.copies
        rows = marks % MARKS_HELD * len(self.runs) + np.arange(len(self.runs))[:, None]
        info = zip(self.plugins.problem.info, self.loop.totals.info.T, strict=True)
        columns = {"reward": self.loop.totals.reward, **{f"info/{name}": values for name, values in info}}
        return {name: np.where(past_end, np.nan, values[rows]) for name, values in columns.items()}


def merge_episodes(batches: list[dict[str, Array]], copies: int) -> dict[str, Array]:
    """Batches, each in order and listed by run, as one table ordered by last step, then run."""
    if len(batches) < 2:
        return batches[0] if batches else {}
    table = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    ends = table["start"] + table["length"] * copies
    ends -= ends.min()
    order = np.argsort(ends.astype(np.min_scalar_type(ends.max())), kind="stable")  # 16 bits sort by radix
    return {name: values.take(order, axis=0) for name, values in table.items()}
