"""One cell of a sweep: checking it against its file, and bringing that file to its end wherever it stands."""

import time
from pathlib import Path
from typing import Any, Literal

import attrs

from rlsim.contract.errors import InputError, Interrupted, RunError
from rlsim.engine.recorder import Commit, OnCommit
from rlsim.experiment.blame import describe
from rlsim.experiment.request import Request
from rlsim.experiment.values import as_typed
from rlsim.history.history import History
from rlsim.history.launch import launch, prepare
from rlsim.history.resume import resume
from rlsim.history.write import require_disk
from rlsim.recording.claim import is_live
from rlsim.recording.header import Budget, Header


@attrs.frozen
class Result:
    """A cell was `skipped` if its file was already whole."""

    file: Path
    status: Literal["recorded", "resumed", "skipped", "failed"]
    error: str | None = None


def _identity(header: Header) -> dict[str, Any]:
    """All that decides a recording's steps, but for their number."""
    plugins = {f"the {role}": stamp.name for role, stamp in header.stamps.items()}
    sources = {f"the source of the {role}": stamp.source for role, stamp in header.stamps.items()}
    options = {name: getattr(header, name) for name in ("seed", "runs", "keep", "snapshot_every", "origin")}
    return plugins | options | {"the number of forks": len(header.forks)} | header.settings() | sources


def _difference(ours: dict[str, Any], header: Header) -> str | None:
    theirs = _identity(header)
    key = next((key for key in ours if ours[key] != theirs.get(key)), None)
    return key and f"{key} is {as_typed(theirs.get(key))} there, and {as_typed(ours[key])} here"


@attrs.frozen
class Cell:
    request: Request  # with absolute paths, as another process may run it
    identity: dict[str, Any]
    budget: Budget
    portable: bool  # another process can load its plugins

    @classmethod
    def checked(cls, request: Request) -> "Cell":
        experiment = prepare(request)[0]
        require_disk(experiment.header, 0, next(place for place in request.out.parents if place.exists()) / "new")
        portable = all(isinstance(given, Path) for given in request.plugins) and all(
            found.distribution or isinstance(getattr(request, role), str | None)
            for role, found in experiment.found.items()
        )
        return cls(request, _identity(experiment.header), experiment.header.budget, portable)

    @property
    def path(self) -> Path:
        return Path(self.request.out)

    def _obstacle(self, history: History) -> str | None:
        was, now = history.header.budget, self.budget
        if (was.steps or 0) > (now.steps or 0) or (was.episodes or 0) > (now.episodes or 0):
            return f"the budget is {was} there, and {now} here"
        return _difference(self.identity, history.header)

    def standing(self) -> Literal["new", "begun", "whole"]:
        """A file that is not this cell's start is refused, or under `force` counts as none."""
        try:
            if not self.path.exists():
                return "new"
            history = History(self.path)
            if obstacle := self._obstacle(history):
                raise InputError(f"{self.path} holds another experiment: {obstacle}.")
        except InputError as error:
            if self.request.force:
                return "new"
            raise InputError(f"{error} Choose another folder with -o, or replace such cells with --force.") from None
        return (
            "whole" if history.header.budget == self.budget and history.complete and not history.unclosed else "begun"
        )

    def fraction(self) -> float:
        """How much of its budget the file holds."""
        try:
            history = History(self.path)
        except InputError:  # not there yet
            return 0.0
        header = attrs.evolve(history.header, budget=self.budget)
        return (
            0.0 if self._obstacle(history) else Commit(header, history.steps, 0, history.counts.episodes, 0, 0).fraction
        )

    def finish(self, threads: int, on_commit: OnCommit) -> Result:
        """Safe to repeat, as Dask does when a worker dies."""
        try:
            while is_live(self.path):  # a writer from an earlier attempt is still closing it
                time.sleep(0.2)
            if difference := _difference(self.identity, prepare(self.request)[0].header):
                raise InputError(f"The worker's plugins are not this machine's: {difference}.")
            request = attrs.evolve(self.request, threads=threads)
            if self.standing() == "new":
                launch(request, on_commit)
                return Result(self.path, "recorded")
            given = [request.environment, request.policy, request.agent]
            plugins = [*request.plugins, *(one for one in given if not isinstance(one, str | None))]
            resume(self.path, plugins, self.budget.steps, self.budget.episodes, threads, on_commit)
            return Result(self.path, "resumed")
        except Exception as error:
            return Result(
                self.path, "failed", str(error) if isinstance(error, InputError | RunError) else describe(error)
            )


def finish_elsewhere(cell: Cell, threads: int, beacon: Path) -> Result:
    """What a worker runs. The sweep tells it to stop by removing the file `beacon`."""

    def go_on(commit: Commit) -> None:
        if not beacon.exists():
            raise Interrupted("The sweep was stopped.")

    if not beacon.exists():
        return Result(
            cell.path, "failed", f"The worker cannot see {beacon.parent}. Use a folder that all workers share."
        )
    try:
        return cell.finish(threads, go_on)
    except Interrupted as error:
        return Result(cell.path, "failed", str(error))
