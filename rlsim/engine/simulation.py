"""Some or all runs of an experiment, advanced together a block of steps at a time."""

import contextlib
import copy
import io
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import attrs
import numpy as np

from rlsim.contract.errors import logger
from rlsim.contract.plugin import ROLES
from rlsim.contract.rng import run_keys
from rlsim.contract.rows import load
from rlsim.contract.spaces import Array
from rlsim.engine.buffers import MARKS_HELD, TICK
from rlsim.engine.compile_loop import compile_loop
from rlsim.engine.doubts import NEVER, Doubts
from rlsim.engine.failures import culprit
from rlsim.engine.loop import STAGES
from rlsim.engine.plan import Plan
from rlsim.engine.replays import find_replays, without_steps
from rlsim.engine.roles import Roles
from rlsim.engine.shard import Shard, StepBlock, plugin_fields
from rlsim.engine.sizing import Pace, require_memory
from rlsim.engine.templates import Snapshot
from rlsim.engine.workers import Stuck, WorkerPool, default_threads

if TYPE_CHECKING:
    from rlsim.compiler.program import Program

Sink = Callable[[StepBlock], None]
_ORIGIN_SECONDS = 1.0  # the least time between origins
_ORIGIN_SHARE = 0.01  # the most that they take of it


class Abandoned(Exception):
    """A block was given up half done, so the simulation cannot go on."""


class _Origin(NamedTuple):
    """From where steps are played again: a snapshot, or with no step, the start and any memory that was inherited."""

    step: int | None
    snapshot: Snapshot | None


class Simulation:
    """Call `start` or `restore`, then `advance`. It only ever stands between ticks, at a multiple of `copies`.

    block_steps: how many steps are kept for recording, which may be 0.
    types: of the fields of states, memories and notes that are wider than they start.
    last_step: an episode that ends with the step before it is not reset, so that its last state can be seen.
    """

    def __init__(
        self,
        plan: Plan,
        runs: range,
        shard_runs: int,
        block_steps: int,
        threads: int | None = None,
        types: Mapping[str, Any] | None = None,
        last_step: int = NEVER,
    ) -> None:
        self.plan = plan
        self.runs = runs
        self.copies = plan.copies
        self.block_steps = block_steps
        self.step = 0
        self.plugins = plan.plugins_at(-1)
        self.pool = WorkerPool(threads or default_threads())
        self.native = False  # no stage needs the interpreter
        self.types = types or {}
        self._last_step = last_step
        self._marks = np.append(plan.marks, NEVER)
        self._skipped = 0
        self._fork_index = -1
        self._programs: dict[int, Program] = {}  # by fork index
        self._pace = Pace(len(runs) * self.copies)
        self._doubts = Doubts()
        self._origin = _Origin(None, None)
        self._origin_due = time.monotonic() + _ORIGIN_SECONDS
        self._roles = self._make_roles()
        require_memory(self.plugins.problem, self._roles.size, len(runs), self.copies)
        self.shards = [self._make_shard(runs[first : first + shard_runs]) for first in range(0, len(runs), shard_runs)]
        self.saveable = self._roles.saveable(self.shards[0])
        # The replay buffers whose steps the recording has, by their place in a snapshot.
        self.replays = dict(find_replays(self._roles.templates["agent"].example)) if plan.keeps_steps else {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.pool.close()

    def _make_roles(self) -> Roles:
        return Roles.of(self.plugins, int(run_keys(self.plan.seed, self.runs[:1])[0]), self.copies)

    def _make_shard(self, runs: range) -> Shard:
        return Shard(
            runs,
            self.plan.seed,
            self.plan.plugins_at(-1),
            self._roles.allocate(len(runs), self.types),
            self.block_steps,
            copies=self.copies,
            marks=self._marks,
            episode_budget=self.plan.episode_budget or NEVER,
            last_tick=-(-self._last_step // self.copies),
            halt=self.pool.halt,
        )

    # Forks

    def set_plan(self, plan: Plan) -> None:
        """Go on with a further fork, or a new budget."""
        if plan.fork_steps != self.plan.fork_steps:
            self._programs = {index: program for index, program in self._programs.items() if index == 0}
        self.plan = plan
        self._fork_index = -1
        self._origin_due = 0.0
        for shard in self.shards:
            shard.loop = attrs.evolve(shard.loop, episode_budget=plan.episode_budget or NEVER)
            shard.prepare(self.step, reset=False)
        self._use_plugins_of(self.step)

    def _use_plugins_of(self, step: int) -> None:
        if self._fork_index == self.plan.fork_index(step):
            return
        self._fork_index = self.plan.fork_index(step)
        self.plugins = self.plan.plugins_at(step)
        if self._fork_index:
            self._make_roles().require_shapes_of(self._roles)
        for shard in self.shards:
            shard.loop = shard.loop_with(self.plugins, self.plan.forced_at(step))
            shard.plugins = self.plugins
        if not self.plan.interpret:
            program = self._program(step)
            self.native = program.native
            for shard in self.shards:
                shard.compiled = program.bind(shard.loop, self.pool.halt, self.pool.poll)

    def _program(self, step: int) -> "Program":
        index = self.plan.fork_index(step)
        if index not in self._programs:
            shard = self.shards[0]
            plugins = self.plan.plugins_at(step)
            self._programs[index] = compile_loop(shard.loop_with(plugins, None), STAGES, shard.participants(plugins))
        return self._programs[index]

    def code_hash(self, step: int) -> str | None:
        """Of the plugins in force at a step, and all that they read. None if any of them runs in Python."""
        if self.plan.interpret or not (program := self._program(step)).native:
            return None
        plugins = self.plan.plugins_at(step)
        loop = self.shards[0].loop_with(plugins, self.plan.forced_at(step))
        return program.fingerprint(loop, plugin_fields(plugins, None))

    # Starting, and playing again

    def _part_of(self, snapshot: Snapshot, runs: range) -> Snapshot:
        rows = slice(runs.start - self.runs.start, runs.stop - self.runs.start)
        return {name: values[rows] for name, values in snapshot.items()}

    def start(self, memory: Snapshot | None = None) -> None:
        """Begin at step 0, with the policy's own starting memory or that of a snapshot."""
        self._origin = _Origin(None, memory)
        for shard in self.shards:
            self._roles.start(shard, None if memory is None else self._part_of(memory, shard.runs))
        self._use_plugins_of(-1)
        self._play(self.shards, 0, 0, None)
        if self._skipped:
            self.step = self._skipped
            for shard in self.shards:
                shard.loop.lanes.started[:] = shard.loop.lanes.episodes[:] = self.step
                shard.prepare(self.step, reset=True)

    def start_anew(self, plan: Plan, memory: Snapshot, skipped: int) -> None:
        """`start` once more, and then go on as if so many steps and episodes had been played. It takes one copy.

        Environments are the runs' own, as drawn at their first reset, but the randomness is new.
        """
        self.plan = plan
        self.step = 0
        self._skipped = skipped
        self._fork_index = -1
        self._doubts = Doubts(told=set(ROLES))
        self.shards = [self._make_shard(shard.runs) for shard in self.shards]
        self.start(memory)

    def restore(self, step: int, snapshot: Snapshot) -> None:
        self._origin = _Origin(step, snapshot)
        self.step = step
        for shard in self.shards:
            self._roles.restore(shard, step, self._part_of(snapshot, shard.runs))

    def set_origin(self) -> None:
        """From now on, `played_again` begins at this step."""
        self._origin = _Origin(self.step, self._gather(self._whole_snapshot))

    def _renew_origin(self) -> None:
        """Now and then, so that there is never far to play again."""
        began = time.monotonic()
        if began > self._origin_due and self.can_snapshot and self.shards[0].compiled:
            self.set_origin()
            self._origin_due = began + max(_ORIGIN_SECONDS, (time.monotonic() - began) / _ORIGIN_SHARE)

    def played_again(self, runs: range) -> Self:
        """Some runs of one shard, played from the origin to the step at which the simulation stands."""
        part = copy.copy(self)
        part.runs = runs
        part.shards = [self._make_shard(runs)]
        part.step = 0
        part._fork_index = -1
        part._pace = copy.copy(self._pace)
        part._origin_due = math.inf
        part._doubts = Doubts(self._doubts.windows, told=set(ROLES))
        step, snapshot = self._origin
        snapshot = snapshot and self._part_of(snapshot, runs)
        with contextlib.redirect_stdout(io.StringIO()):  # what plugins print has been seen
            if step is None:
                part.start(snapshot)
            else:
                part.restore(step, snapshot or {})
            while part.step < self.step and part.playing:
                part.advance(self.step)
        part._use_plugins_of(self.step if self._fork_index else -1)
        return part

    def _take_back(self, shard: Shard) -> None:
        """To the start of the block, as compiled code has spoiled what it holds."""
        again = self.played_again(shard.runs).shards[0]
        recorded = shard.step_columns()
        for name, values in again.step_columns().items():
            values[...] = recorded[name]
        vars(shard).update(vars(again), step=self.step)

    # Reading

    def _gather(self, part: Callable[[Shard], Mapping[str, Array]]) -> dict[str, Array]:
        parts = [part(shard) for shard in self.shards]
        return {name: np.concatenate([one[name] for one in parts]) for name in parts[0]}

    @property
    def can_snapshot(self) -> bool:
        """Whether a snapshot holds all that is needed to go on."""
        return len(self.saveable) == len(ROLES)

    def _whole_snapshot(self, shard: Shard) -> dict[str, Array]:
        return shard.engine_fields() | self._roles.save(shard, self.saveable)

    def shard_snapshot(self, shard: Shard) -> dict[str, Array]:
        """As a recording keeps it. Its arrays may be views."""
        return without_steps(self._whole_snapshot(shard), self.replays)

    def memories(self) -> dict[str, Array]:
        """The policy's part of a snapshot."""
        return self._gather(lambda shard: self._roles.save(shard, ["policy"]))

    def snapshot(self) -> dict[str, Array]:
        return self._gather(self.shard_snapshot)

    def run_columns(self) -> dict[str, Array]:
        return self._gather(Shard.run_columns)

    def _marks_by(self, step: int) -> int:
        return int(self._marks.searchsorted(step // self.copies, "right"))

    def totals(self, start: int) -> dict[str, Array]:
        """A row for each mark of the last block, which began at `start`, or nothing if it had none.

        It has the step, and each run's reward and `info` before it, or NaN if the run had ended.
        """
        marks = np.arange(self._marks_by(start), self._marks_by(self.step))
        if not len(marks):
            return {}
        columns = self._gather(lambda shard: shard.totals(marks))
        return {"step": self._marks[marks] * self.copies, **{name: values.T for name, values in columns.items()}}

    def _locate(self, run: int, step: int) -> tuple[Shard, int, int]:
        """The run's shard, its row there, and the lane that plays a step."""
        shard = next(shard for shard in self.shards if run in shard.runs)
        row = run - shard.runs.start
        return shard, row, step % self.copies * len(shard.runs) + row

    def held(self, role: str, run: int, step: int = 0) -> Any:
        """One run's state, memory or notes as its plugin sees it. `step` picks the copy of the environment."""
        shard, row, lane = self._locate(run, step)
        return load(shard.batched[role], lane, row)

    def observed(self, run: int, step: int = 0) -> tuple[Any, Array]:
        """Copies of what a run's policy is about to be given: the observation, and which actions are allowed."""
        shard, _, lane = self._locate(run, step)
        steps = shard.loop.steps
        allowed = steps.next_allowed[lane if shard.loop.restricted else 0]
        return copy.copy(load(steps.next_observation, lane)), allowed.copy()

    @property
    def playing(self) -> bool:
        return any(shard.playing for shard in self.shards)

    @property
    def first_step(self) -> int:
        """Of the block that the next step goes in."""
        return self.step - self.step % self.block_steps if self.block_steps else 0

    def open_blocks(self) -> Iterator[StepBlock]:
        """Those that are part-filled."""
        if self.block_steps and self.step > self.first_step:
            for shard in self.shards:
                yield shard.block(self.first_step, range(self.first_step, self.step))

    # Playing

    def _end_of_block(self) -> int:
        """Where it has taken long enough, a buffer is full or a fork begins."""
        last_mark = self._marks[self._marks_by(self.step) :][:MARKS_HELD][-1]
        return min(
            self.step + self._pace.ticks * self.copies,
            self.first_step + self.block_steps if self.block_steps else NEVER,
            int(last_mark) * self.copies,
            *(step for step in self.plan.fork_steps if step > self.step),
        )

    def advance(self, limit: int, sink: Sink | None = None) -> list[dict[str, Array]]:
        """Play for a while, no further than step `limit`, and return the batches of episodes that ended.

        `sink` is given each shard's steps, on the thread that played them.
        """
        self._use_plugins_of(self.step)
        self._renew_origin()
        began = time.perf_counter()
        start = self.step
        first_step = self.first_step
        goal = min(limit, self._end_of_block())
        self._play(self.shards, goal, first_step, sink)
        reached = max(shard.step for shard in self.shards)
        halted = [shard for shard in self.shards if shard.step < goal]
        while behind := [shard for shard in self.shards if shard.playing and shard.step < reached]:
            if self.pool.give_up():
                raise Abandoned
            self._play(behind, reached, first_step, None)
        self.step = reached
        for shard in halted:
            shard.step = self.step
            if sink and self.step > start:
                sink(shard.block(first_step, range(start, self.step)))
        self._doubts.tell(self.step // self.copies, self.plugins, self.copies)
        self._pace.observe((self.step - start) // self.copies, time.perf_counter() - began)
        batches = [batch for shard in self.shards for batch in shard.episodes]
        for shard in self.shards:
            shard.episodes = []
        return batches

    def _play(self, shards: list[Shard], goal: int, first_step: int, sink: Sink | None) -> None:
        def work(shard: Shard) -> None:
            try:
                with self.pool.interruptible():
                    shard.play(goal, first_step, self._doubts)
            except Stuck:
                role = culprit(shard.loop)
                message = "The %s %s did not finish step %d. Does it have an endless loop?"
                logger.warning(message, role, self.plugins.refs[role].name, shard.loop.cursor[TICK] * self.copies)
                raise Abandoned from None
            if sink and shard.step == goal and not shard.error and not shard.doubt:
                sink(shard.block(first_step, range(self.step, goal)))

        waiting = shards
        ticks = range(self.step // self.copies, goal // self.copies + 1)
        while waiting:
            threaded = self.native and not self._doubts.roles(ticks)
            offering = [one.compiled for one in waiting if threaded and one.compiled and one.compiled.offers_tasks]
            with self.pool.assisting(offering):
                self.pool.each(work, waiting, threaded)
            waiting = [shard for shard in waiting if shard.doubt]
            self._doubts.add([(int(one.loop.cursor[TICK]), culprit(one.loop), str(one.doubt)) for one in waiting])
            for shard in waiting:
                self._take_back(shard)
        if errors := [shard.error for shard in shards if shard.error]:
            raise min(errors, key=lambda error: error.step)
