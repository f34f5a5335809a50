"""One cell of a sweep: checking it against its file, and bringing that file to its end wherever it stands."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from rlsim.contract.errors import InputError, Interrupted, RunError
from rlsim.engine.recorder import Commit, OnCommit
from rlsim.experiment.blame import describe
from rlsim.experiment.request import Request
from rlsim.experiment.values import as_typed
from rlsim.history.continuation import is_unchanged, require_steps_follow, started
from rlsim.history.history import History
from rlsim.history.launch import inputs_of, launch, prepare
from rlsim.history.rebuild import read_snapshot
from rlsim.history.resume import resume
from rlsim.history.write import require_disk
from rlsim.recording.claim import is_live, require_apart
from rlsim.recording.header import Budget, Header

REPLACE = "Choose another folder with -o, or replace such cells with --force."


@attrs.frozen
class Result:
    """A cell was `skipped` if its file was already whole."""

    file: Path
    status: Literal["recorded", "resumed", "skipped", "stale", "failed"]
    error: str | None = None


def _identity(header: Header) -> dict[str, Any]:
    """All that decides a recording's steps, but for their number."""
    plugins = {f"the {role}": stamp.name for role, stamp in header.stamps.items()}
    options = {name: getattr(header, name) for name in ("seed", "runs", "keep", "snapshot_every", "origin")}
    return plugins | options | {"the number of forks": len(header.forks)} | header.settings()


def _sources(header: Header) -> dict[str, Any]:
    return {f"the source of the {role}": stamp.source for role, stamp in header.stamps.items()}


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    key = next((key for key in ours if ours[key] != theirs.get(key)), None)
    return key and f"{key} is {as_typed(theirs.get(key))} there, and {as_typed(ours[key])} here"


@attrs.frozen
class Cell:
    request: Request  # with absolute paths, as another process may run it
    identity: dict[str, Any]
    sources: dict[str, Any]
    budget: Budget
    portable: bool  # another process can load its plugins
    stale: bool = False  # its file's steps do not follow from today's code, and are to be replaced

    @classmethod
    def checked(cls, request: Request) -> "Cell":
        experiment = prepare(request)[0]
        require_disk(experiment.header, 0, next(place for place in request.out.parents if place.exists()) / "new")
        require_apart(request.out, inputs_of(request, experiment))
        portable = all(isinstance(given, Path) for given in request.plugins) and all(
            found.distribution or isinstance(getattr(request, role), str | None)
            for role, found in experiment.found.items()
        )
        return cls(
            request, _identity(experiment.header), _sources(experiment.header), experiment.header.budget, portable
        )

    @property
    def path(self) -> Path:
        return Path(self.request.out)

    def _obstacle(self, history: History) -> str | None:
        was, now = history.header.budget, self.budget
        if (was.steps or 0) > (now.steps or 0) or (was.episodes or 0) > (now.episodes or 0):
            return f"the budget is {was} there, and {now} here"
        if _difference(self.identity, recorded := _identity(history.header)):
            with contextlib.suppress(InputError):  # a plugin may have gained a setting since
                recorded = _identity(history.experiment.restamped().header)
        return _difference(self.identity, recorded)

    def _open(self) -> History:
        request = self.request
        given = [request.environment, request.policy, request.agent]
        return History(self.path, [*request.plugins, *(one for one in given if not isinstance(one, str | None))])

    def _inherits_the_same(self, history: History) -> bool:
        memory = prepare(self.request)[1] or {}
        recorded = read_snapshot(history, 0, range(history.runs), "snapshots/policy")
        return all(np.array_equal(rows, recorded.get(path, ()), equal_nan=True) for path, rows in memory.items())

    def is_unchanged(self) -> bool:
        """Whether its file's steps are known to follow from today's code, without simulating them."""
        history = self._open()
        with contextlib.suppress(InputError):
            if history.header.fingerprint:
                with started(history, threads=1) as replay:
                    return is_unchanged(replay)
        return False

    def standing(self) -> Literal["new", "begun", "whole"]:
        """A file that is not this cell's start is refused, or under `force` counts as none."""
        try:
            if self.stale or not self.path.exists():
                return "new"
            history = self._open()
            if obstacle := self._obstacle(history):
                raise InputError(f"{self.path} holds another experiment: {obstacle}.")
            if history.header.origin and not self._inherits_the_same(history):
                raise InputError(f"{self.path} started from another memory than {self.request.start_from} now holds.")
        except InputError as error:
            if self.request.force:
                return "new"
            raise InputError(f"{error} {REPLACE}") from None
        return (
            "whole" if history.header.budget == self.budget and history.complete and not history.unclosed else "begun"
        )

    def fraction(self) -> float:
        """How much of its budget the file holds."""
        try:
            history = self._open()
        except InputError:  # not there yet
            return 0.0
        header = attrs.evolve(history.header, budget=self.budget)
        return (
            0.0 if self._obstacle(history) else Commit(header, history.steps, 0, history.counts.episodes, 0, 0).fraction
        )

    def check(self, threads: int, on_commit: OnCommit) -> Result:
        """Simulate its file again."""
        try:
            require_steps_follow(self._open(), threads)
        except InputError as error:
            return Result(self.path, "stale", str(error))
        return Result(self.path, "skipped")

    def finish(self, threads: int, on_commit: OnCommit) -> Result:
        """Safe to repeat, as Dask does when a worker dies."""
        if self.standing() == "new":
            launch(attrs.evolve(self.request, threads=threads), on_commit)
            return Result(self.path, "recorded")
        resume(self._open(), (), self.budget.steps, self.budget.episodes, threads, on_commit)
        return Result(self.path, "resumed")


Task: TypeAlias = Callable[[Cell, int, OnCommit], Result]  # `Cell.check` or `Cell.finish`


def attempt(task: Task, cell: Cell, threads: int, on_commit: OnCommit) -> Result:
    try:
        while is_live(cell.path):  # a writer from an earlier attempt is still closing it
            time.sleep(0.2)
        header = prepare(cell.request)[0].header
        if difference := _difference(cell.identity | cell.sources, _identity(header) | _sources(header)):
            raise InputError(f"The worker's plugins are not this machine's: {difference}.")
        return task(cell, threads, on_commit)
    except Exception as error:
        return Result(cell.path, "failed", str(error) if isinstance(error, InputError | RunError) else describe(error))


def attempt_elsewhere(task: Task, cell: Cell, threads: int, beacon: Path) -> Result:
    """What a worker runs. The sweep tells it to stop by removing the file `beacon`."""

    def go_on(commit: Commit) -> None:
        if not beacon.exists():
            raise Interrupted("The sweep was stopped.")

    if not beacon.exists():
        return Result(
            cell.path, "failed", f"The worker cannot see {beacon.parent}. Use a folder that all workers share."
        )
    try:
        return attempt(task, cell, threads, go_on)
    except Interrupted as error:
        return Result(cell.path, "failed", str(error))
