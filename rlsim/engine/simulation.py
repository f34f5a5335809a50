"""Some or all runs of an experiment, advanced together a block of steps at a time.

Neither the size of a block nor the division into teams and threads affects any value.
"""

import contextlib
import copy
import hashlib
import io
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from rlsim.contract.errors import RunError, log
from rlsim.contract.rng import RESET, Rng, run_keys
from rlsim.contract.rows import load
from rlsim.contract.spaces import Array
from rlsim.engine import banks, outfit
from rlsim.engine.binding import compile_loop
from rlsim.engine.crew import Crew, Stuck, default_threads
from rlsim.engine.doubts import Doubts
from rlsim.engine.experiment import Experiment, libraries
from rlsim.engine.faults import culprit
from rlsim.engine.sizing import require_memory
from rlsim.engine.team import STARTS, Sheet, Team
from rlsim.engine.tile import STEP
from rlsim.experiment.blame import blaming
from rlsim.recording.format import split
from rlsim.recording.header import jsonable

if TYPE_CHECKING:
    from rlsim.compiler.program import Program

_BLOCK_SECONDS = 0.1
_ORIGIN_SECONDS, _ORIGIN_SHARE = 1.0, 0.01  # the least time between origins, and the most that they take of it
_BLOCK_STEPS = 4_000_000  # over all runs; bounds the episodes that wait in memory
# The steps that one episode may take: over all runs, which is a few seconds' work, and in any one run.
_PATIENCE_COMPILED, _PATIENCE_INTERPRETED, _LEAST_PATIENCE = 20_000_000, 1_000_000, 100_000


class EndlessEpisode(RunError):
    """A budget of episodes may never be spent."""


class Abandoned(Exception):
    """A block was given up half done, so the simulation cannot go on."""


def _shapes(example: Any, role: str) -> dict[str, tuple[int, ...]]:
    fields = banks.leaves(example, role)
    return {
        banks.dataset_path(path): np.shape(leaf) for path, leaf in fields if isinstance(leaf, int | float | np.ndarray)
    }


def _rows(snapshot: Mapping[str, Array], runs: range, first: int) -> dict[str, Array]:
    """Those of some runs, in a snapshot that begins with the run `first`."""
    return {path: values[runs.start - first : runs.stop - first] for path, values in snapshot.items()}


class Simulation:
    """Call `start` or `restore`, then `advance`. With a `height`, steps are kept in bands of that many rows."""

    def __init__(
        self,
        experiment: Experiment,
        runs: range,
        width: int,
        height: int,
        threads: int | None = None,
        widened: Mapping[str, Any] | None = None,
    ) -> None:
        self.experiment, self.runs, self.height = experiment, runs, height
        self.step, self.cast, self._era = 0, experiment.cast(-1), -1
        self.crew, self._stride, self._threaded = Crew(threads or default_threads()), 16, False
        self._programs: dict[int, Program] = {}  # by era
        self._examples, self._alike = self._make_examples()
        self._width, self._widened = width, widened or {}
        self._doubts = Doubts()
        self.audited = True  # whether a recorder looks for runs that depend on one another
        self._origin: Callable[[Simulation], None] = Simulation.start  # brings a copy to a step that has been passed
        self._origin_due = time.monotonic() + _ORIGIN_SECONDS
        require_memory(self.cast.problem, self._examples, len(runs))
        self.teams = [self._make_team(range(first, min(first + width, runs.stop))) for first in runs[::width]]
        self.saveable = [
            role for role in outfit.BANKS if banks.can_save(getattr(self.cast, role), self.teams[0].bank(role))
        ]

    def _make_team(self, runs: range) -> Team:
        header, cast = self.experiment.header, self.experiment.cast(-1)
        made = {
            role: banks.bank_for(getattr(cast, role), example, self._width, role, self._widened)
            for role, example in self._examples.items()
        }
        tile = outfit.make_tile(
            cast,
            made,
            header.seed or 0,
            range(runs.start, runs.start + self._width),
            self.height,
            occupied=len(runs),
            halt=self.crew.halt,
            episode_budget=header.budget.episodes or outfit.NEVER,
            **outfit.players(cast, None),
        )
        return Team(runs, tile, cast)

    def _make_examples(self) -> tuple[dict[str, Any], dict[str, bool]]:
        """One state, memory and notes, and whether each is the same for every run."""
        key, examples, alike = int(run_keys(self.experiment.header.seed or 0, self.runs[:1])[0]), {}, {}
        for role, stream in {"environment": RESET, **STARTS}.items():
            rng, plugin = Rng(key, 0, stream), getattr(self.cast, role)
            with blaming(role, self.cast.found[role].name):
                examples[role] = plugin.reset(rng) if role == "environment" else plugin.start(rng)
            examples[role] = () if examples[role] is None else examples[role]
            alike[role] = rng.seed() == Rng(key, 0, stream).seed()
        return examples, alike

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.crew.close()

    def recast(self, experiment: Experiment) -> None:
        """Go on under another header: a fork, or a new budget."""
        if experiment.header.forks != self.experiment.header.forks:
            self._programs = {0: self._programs[0]} if 0 in self._programs else {}
        self.experiment, self._era = experiment, -1
        for team in self.teams:
            team.tile = attrs.evolve(team.tile, episode_budget=experiment.header.budget.episodes or outfit.NEVER)
            team.line_up(self.step, fresh=False)
        self._enter_era(self.step)
        self._origin_due = 0.0

    def _enter_era(self, step: int) -> None:
        """Give the tiles the plugins in force at a step, compiled unless the experiment is interpreted."""
        if self._era == self.experiment.era(step):
            return
        self._era, self.cast = self.experiment.era(step), self.experiment.cast(step)
        if self._era:
            for role, example in self._make_examples()[0].items():
                banks.require_same_shapes(role, _shapes(example, role), _shapes(self._examples[role], role))
        for team in self.teams:
            team.tile = attrs.evolve(team.tile, **outfit.players(self.cast, self.experiment.forced(step)))
            team.cast = self.cast
        if not self.experiment.header.interpret:
            program = self._program(step)
            self._threaded = program.native
            for team in self.teams:
                team.compiled = program.bind(team.tile, self.crew.halt, self.crew.poll)

    def _team_at(self, step: int) -> Team:
        """The first team, with the plugins in force at a step."""
        team, cast = self.teams[0], self.experiment.cast(step)
        return Team(team.runs, attrs.evolve(team.tile, **outfit.players(cast, self.experiment.forced(step))), cast)

    def _program(self, step: int) -> "Program":
        era = self.experiment.era(step)
        if era not in self._programs:
            self._programs[era] = compile_loop(self._team_at(step))
        return self._programs[era]

    def fingerprint(self) -> str | None:
        """A hash of all that decides the steps, given the first snapshot. None if any of them runs in Python."""
        header = self.experiment.header
        digest = hashlib.sha256(libraries()["rlsim"].encode())
        for step in (-1, *(fork.step for fork in header.forks)):
            if header.interpret or not (program := self._program(step)).native:
                return None
            team = self._team_at(step)
            digest.update(program.fingerprint(team.tile, outfit.players(team.cast, None)).encode())
            digest.update(repr(jsonable(team.cast.problem)).encode())
        return digest.hexdigest()[:32]

    def sign(self) -> None:
        """Put the fingerprint in the header."""
        header = attrs.evolve(self.experiment.header, fingerprint=self.fingerprint())
        self.experiment = attrs.evolve(self.experiment, header=header)

    def _shares(self, snapshot: Mapping[str, Array]) -> Iterator[tuple[Team, dict[str, Array]]]:
        return ((team, _rows(snapshot, team.runs, self.runs.start)) for team in self.teams)

    def _restore_role(self, role: str, snapshot: Mapping[str, Array]) -> None:
        for team, share in self._shares(snapshot):
            with blaming(role, self.cast.found[role].name):
                banks.restore(
                    getattr(self.cast, role), team.bank(role), len(team.runs), role, share, self._examples[role]
                )

    def start(self, memory: Mapping[str, Array] | None = None) -> None:
        """Begin at step 0, with the policy's own starting memory or that of a snapshot."""
        first = self.runs.start
        self._origin = lambda part: part.start(memory and _rows(memory, part.runs, first))
        for team in self.teams:
            for role in STARTS:
                if role != "policy" or memory is None:
                    team.start(role, self._examples[role], self._alike[role] and not banks.is_foreign(team.bank(role)))
            team.line_up(0, fresh=True)
        if memory is not None:
            self._restore_role("policy", memory)
        self._enter_era(-1)
        self._play(self.teams, 0, 0, None)

    def restore(self, step: int, snapshot: Mapping[str, Array]) -> None:
        for role in outfit.BANKS:
            self._restore_role(role, snapshot)
        for team, share in self._shares(snapshot):
            fields = outfit.engine_state(team.tile)
            banks.require_same_shapes("engine", banks.shapes_in(fields, "engine"), banks.shapes_in(share, "engine"))
            for path, field in fields.items():
                field[: len(team.runs)] = share[path]
            team.line_up(step, fresh=False)
        self.step = step
        self.set_origin(snapshot)

    def set_origin(self, snapshot: Mapping[str, Array] | None = None) -> None:
        """Replays begin at this step from now on."""
        step, first, held = self.step, self.runs.start, snapshot or self.snapshot()
        self._origin = lambda part: part.restore(step, _rows(held, part.runs, first))

    def _renew_origin(self) -> None:
        """Now and then, so that there is never far to replay."""
        began = time.monotonic()
        if began > self._origin_due and len(self.saveable) == len(outfit.BANKS) and self.teams[0].compiled:
            self.set_origin()
            self._origin_due = began + max(_ORIGIN_SECONDS, (time.monotonic() - began) / _ORIGIN_SHARE)

    def replayed(self, runs: range) -> Self:
        """Some runs of one team, played again from the origin to the step at which the simulation stands."""
        part = copy.copy(self)
        part.runs, part.step, part.cast, part._era = runs, 0, self.experiment.cast(-1), -1
        part.teams, part._origin_due = [self._make_team(runs)], math.inf
        part._doubts = Doubts(self._doubts.windows, told=set(outfit.BANKS))
        with contextlib.redirect_stdout(io.StringIO()):  # what plugins print has been seen
            self._origin(part)
            while part.step < self.step and part.playing:
                part.advance(self.step)
        part._enter_era(self.step if self._era else -1)
        return part

    def _take_back(self, team: Team) -> None:
        """To the start of the block, as compiled code has spoiled what it holds."""
        again, problem = self.replayed(team.runs).teams[0], self.cast.problem
        for name, band in outfit.bands(again.tile, problem).items():
            band[...] = outfit.bands(team.tile, problem)[name]
        team.tile, team.compiled, team.step, team.episodes, team.doubt = again.tile, again.compiled, self.step, [], None

    def _gather(self, part: Callable[[Team], Mapping[str, Array]]) -> dict[str, Array]:
        parts = [{path: values[: len(team.runs)] for path, values in part(team).items()} for team in self.teams]
        return {path: np.concatenate([one[path] for one in parts]) for path in parts[0]}

    def snapshot(self) -> dict[str, Array]:
        """The datasets of `snapshots/`, each with a row for each run."""

        def part(team: Team) -> dict[str, Array]:
            fields = outfit.engine_state(team.tile)
            for role in self.saveable:
                with blaming(role, self.cast.found[role].name):
                    fields |= banks.saved(getattr(self.cast, role), team.bank(role), len(team.runs), role)
            return fields

        return self._gather(part)

    def runs_table(self) -> dict[str, Array]:
        def part(team: Team) -> dict[str, Array]:
            tile = team.tile
            last = split(self.cast.problem.observations, tile.narrow_observation, "runs/last_observation")
            allowed = {"runs/last_allowed": tile.next_allowed} if tile.restricted else {}
            return {"runs/length": team.lengths, "runs/total_reward": tile.total_reward, **last, **allowed}

        return self._gather(part)

    def totals(self) -> dict[str, Array]:
        """One row of `totals/`."""
        paths = ["totals/reward", *(f"totals/info/{name}" for name in self.cast.problem.info)]
        row = self._gather(lambda team: dict(zip(paths, [team.tile.total_reward, *team.tile.total_info], strict=True)))
        past_end = np.concatenate([team.lengths for team in self.teams]) < self.step
        return {path: np.where(past_end, np.nan, values)[None] for path, values in row.items()}

    def held(self, role: str, run: int) -> Any:
        """One run's state, memory or notes as its plugin sees it."""
        team = next(team for team in self.teams if run in team.runs)
        return load(team.bank(role), run - team.runs.start)

    @property
    def playing(self) -> bool:
        return any(team.playing for team in self.teams)

    def stuck_episode(self) -> EndlessEpisode | None:
        """Under a budget of episodes and no time limit, one that never ends would run for ever."""
        if not self.experiment.header.budget.episodes or self.cast.problem.time_limit:
            return None
        patience = _PATIENCE_COMPILED if self._threaded else _PATIENCE_INTERPRETED
        longest = max(_LEAST_PATIENCE, patience // len(self.runs))
        for team in self.teams if self.step > longest else ():
            ages = (self.step - team.tile.started) * team.tile.playing
            if ages.max() > longest:
                return EndlessEpisode(
                    f"An episode of run {team.runs[ages.argmax()]} has not ended after {ages.max():,} steps, and "
                    f"{self.cast.found['environment'].name} has no time limit. A policy that does not explore may "
                    "never arrive. Give the environment a time limit, or give --steps in place of --episodes."
                )
        return None

    @property
    def top(self) -> int:
        """The step in the first row of the band that the next step goes in."""
        return self.step - self.step % self.height if self.height else 0

    def advance(self, limit: int, sink: Callable[[Sheet], None] | None = None) -> list[dict[str, Array]]:
        """Play one block, no further than step `limit`, and return the batches of episodes that ended in it.

        `sink` is given each team's steps, on the thread that played them.
        """
        self._enter_era(self.step)
        self._renew_origin()
        first, top, began = self.step, self.top, time.perf_counter()
        ends = [limit, first + self._stride, *(fork.step for fork in self.experiment.header.forks if fork.step > first)]
        goal = min([*ends, top + self.height] if self.height else ends)
        self._play(self.teams, goal, top, sink)
        self.step = max(team.step for team in self.teams)
        unsunk = [team for team in self.teams if team.step < goal]
        while behind := [team for team in self.teams if team.playing and team.step < self.step]:
            if self.crew.give_up():
                raise Abandoned
            self._play(behind, self.step, top, None)
        for team in unsunk:
            team.step = self.step
            if sink and self.step > first:
                sink(team.sheet(top, range(first, self.step)))
        self._doubts.tell(self.step, self.cast)
        self._set_stride(self.step - first, time.perf_counter() - began)
        batches = [batch for team in self.teams for batch in team.episodes]
        for team in self.teams:
            team.episodes = []
        return batches

    def _set_stride(self, steps: int, seconds: float) -> None:
        """Aim for blocks of `_BLOCK_SECONDS`. One that was cut short, and quick, says little of the pace."""
        if steps == self._stride or seconds > 2 * _BLOCK_SECONDS:
            fitting = steps * _BLOCK_SECONDS / max(seconds, 1e-6)
            self._stride = max(1, int(min(fitting, 16 * self._stride, _BLOCK_STEPS / len(self.runs))))

    def _play(self, teams: list[Team], goal: int, top: int, sink: Callable[[Sheet], None] | None) -> None:
        def work(team: Team) -> None:
            try:
                with self.crew.interruptible():
                    team.play(goal, top, self._doubts)
            except Stuck:
                role = culprit(team.tile)
                name, step = self.cast.found[role].name, team.tile.cursor[STEP]
                log.warning("The %s %s did not finish step %d. Does it have an endless loop?", role, name, step)
                raise Abandoned from None
            if sink and team.step == goal and not team.fault and not team.doubt:
                sink(team.sheet(top, range(self.step, goal)))

        waiting = teams
        while waiting:
            self.crew.each(work, waiting, self._threaded and not self._doubts.roles(range(self.step, goal + 1)))
            waiting = [team for team in waiting if team.doubt]
            self._doubts.add([(int(team.tile.cursor[STEP]), culprit(team.tile), str(team.doubt)) for team in waiting])
            for team in waiting:
                self._take_back(team)
        if faults := [team.fault for team in teams if team.fault]:
            raise min(faults, key=lambda fault: fault.step)

    def sheets(self) -> Iterator[Sheet]:
        """The band that is part-filled."""
        if self.height and self.step > self.top:
            yield from (team.sheet(self.top, range(self.top, self.step)) for team in self.teams)
