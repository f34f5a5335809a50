"""Checks every cell of a sweep, then finishes those that are not yet whole."""

import functools
import itertools
import os
import queue
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from rlsim.contract.errors import InputError, Interrupted, RunError, logger
from rlsim.engine.workers import default_threads
from rlsim.runs.request import Request, requested
from rlsim.runs.signals import deferring_signals
from rlsim.sweeps import workers
from rlsim.sweeps.cells import REPLACE, Cell, Result, Task, attempt
from rlsim.sweeps.folder import occupied, seed_for, stop_file_in
from rlsim.sweeps.grid import expand

OnProgress: TypeAlias = Callable[[float, int, int], object]

_SECONDS_BETWEEN_LOOKS = 1.0
_MOST_WATCHED = 64  # unfinished cells whose files are read for progress


@attrs.frozen
class Sweep:
    """What became of each cell. It stands for its folder wherever a path is wanted."""

    folder: Path
    seed: int
    cells: list[Result] = attrs.field(repr=False)

    @property
    def failed(self) -> list[Result]:
        return [cell for cell in self.cells if cell.status == "failed"]

    def __fspath__(self) -> str:
        return str(self.folder)


def _checked_cells(request: Request) -> list[Cell]:
    folder = Path(request.out)
    request = attrs.evolve(
        request,
        seed=seed_for(folder, request.seed, request.force),
        start_from=request.start_from and Path(request.start_from).absolute(),
        plugins=[Path(one).absolute() if isinstance(one, str | os.PathLike) else one for one in request.plugins],
    )
    cells = []
    for name, one in expand(request).items():
        try:
            cells.append(Cell.checked(attrs.evolve(one, out=folder.absolute() / f"{name}.h5")))
        except InputError as error:
            raise InputError(f"In the cell {name}: {error}") from None
    return cells


def _here(task: Task, cells: Sequence[Cell], threads: int, tell: Callable[[float], None]) -> Iterator[Result]:
    for cell in cells:
        yield attempt(task, cell, threads, lambda commit: tell(commit.fraction))


def _elsewhere(cells: Sequence[Cell], start: workers.Start, tell: Callable[[float], None] | None) -> Iterator[Result]:
    waiting = {cell.path: cell for cell in cells}
    results = queue.SimpleQueue[Result]()
    looked = time.monotonic()
    for cell in cells:
        start(cell, results.put)
    with deferring_signals() as stop:
        while waiting:
            try:
                result = results.get(timeout=0.1)
            except queue.Empty:
                result = None
            if stop.is_set():
                raise Interrupted
            if result:
                del waiting[result.file]
                yield result
            if tell and time.monotonic() - looked > _SECONDS_BETWEEN_LOOKS:
                watched = itertools.islice(waiting.values(), _MOST_WATCHED)
                tell(sum(cell.fraction() for cell in watched if cell.path.exists()))
                looked = time.monotonic()


def _results(
    task: Task, cells: Sequence[Cell], scheduler: str | None, folder: Path, tell: Callable[[float], None] | None
) -> Iterator[Result]:
    if not cells:
        return
    threads = cells[0].request.threads
    cores = threads or default_threads()
    if not scheduler and (min(len(cells), cores) == 1 or not all(cell.portable for cell in cells)):
        yield from _here(task, cells, cores, tell or (lambda begun: None))
        return
    place = (
        functools.partial(workers.cluster, scheduler, threads or 1)
        if scheduler
        else functools.partial(workers.processes, len(cells), cores)
    )
    with stop_file_in(folder) as stop_file, place(task, stop_file) as start:
        yield from _elsewhere(cells, start, tell)


def _with_stale_marked(cells: Sequence[Cell], scheduler: str | None, folder: Path) -> list[Cell]:
    """A file whose steps do not follow from today's code is refused, or under `force` is marked to be replaced."""
    doubtful = [cell for cell in cells if cell.progress() != "new" and not cell.is_unchanged()]
    if doubtful:
        logger.info("Checking that the steps of %s recorded cells still follow from the plugins.", f"{len(doubtful):,}")
    stale = set()
    for result in list(_results(Cell.check, doubtful, scheduler, folder, None)):
        if result.status == "failed":
            raise RunError(f"The cell {result.file.stem} could not be checked. {result.error}")
        if result.status == "stale":
            if not cells[0].request.force:
                raise InputError(f"{result.error} {REPLACE}")
            stale.add(result.file)
    return [attrs.evolve(cell, stale=cell.path in stale) for cell in cells]


def _run_cells(cells: Sequence[Cell], folder: Path, scheduler: str | None, on_progress: OnProgress | None) -> Sweep:
    if scheduler and not all(cell.portable for cell in cells):
        raise InputError("A cluster's workers cannot load a class of this program. Install it, or give its file.")
    results: dict[Path, Result] = {}
    seed = cells[0].identity["seed"]
    furthest = 0.0

    def tell(begun: float) -> None:
        nonlocal furthest
        furthest = max(furthest, (len(results) + begun) / len(cells))
        if on_progress:
            on_progress(furthest, len(results), len(cells))

    with occupied(folder) as keep_seed:
        try:
            cells = _with_stale_marked(cells, scheduler, folder)
            results |= {cell.path: Result(cell.path, "skipped") for cell in cells if cell.progress() == "whole"}
            pending = [cell for cell in cells if cell.path not in results]
            keep_seed(seed)
            logger.info("Seed %d. Cells to run: %s of %s.", seed, f"{len(pending):,}", f"{len(cells):,}")
            for result in _results(Cell.finish, pending, scheduler, folder, tell if on_progress else None):
                results[result.file] = result
                if result.error:
                    logger.warning("The cell %s failed. %s", result.file.stem, result.error)
                tell(0.0)
        except KeyboardInterrupt:
            raise Interrupted(
                f"Stopped after {len(results):,} of {len(cells):,} cells. Run the same sweep again to go on."
            ) from None
    return Sweep(folder, seed, [attrs.evolve(results[cell.path], file=folder / cell.path.name) for cell in cells])


def sweep(
    environment: Any,
    policy: Any = None,
    *,
    scheduler: str | None = None,
    on_progress: OnProgress | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Sweep:
    """Record every combination of some plugins and settings in the folder `out`, under one seed.

    It takes the arguments of `run`, and so a TOML file too. A plugin or a setting is swept if it is a list, or text
    with commas. A list that is one value of its setting is not: sweep `hidden` as [[32], [64]].
    Called again, it skips finished cells and resumes the rest. A cell that fails is listed in the result's `failed`.

    scheduler: the address of a Dask scheduler, whose workers share the folder.
    threads: how many cores to use here (all), or for each cell on a cluster (1).
    force: replace the cells that were recorded with other options.
    on_progress: called with the share of the work that is done, the number of finished cells, and that of all.
    """
    arguments = {name: options.pop(name, None) for name in attrs.fields_dict(Request)}
    arguments |= {"environment": environment, "policy": policy, "settings": {**(settings or {}), **options}}
    with requested(arguments, several=True) as request:
        if request.out is None:
            raise InputError("Name a folder for the sweep's recordings with `out=`.")
        cells = _checked_cells(request)
    return _run_cells(cells, Path(request.out), scheduler, on_progress)
