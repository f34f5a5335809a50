"""A progress bar with the rate and the recent reward, fed by `on_commit`."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlsim.runs.recorder import Commit

_SECONDS_BETWEEN_LINES = 10  # where stderr is not a terminal


def _rate(per_second: float) -> str:
    scale, suffix = next(unit for unit in ((1e6, "M"), (1e3, "k"), (1, "")) if per_second >= unit[0] or unit[0] == 1)
    return f"{per_second / scale:.3g}{suffix} steps/s"


class _Meter:
    def __init__(self) -> None:
        self._before: tuple[float, Commit] | None = None
        self._first: tuple[float, Commit] | None = None
        self._reward = ""

    def note(self, commit: "Commit") -> str:
        now = time.monotonic()
        self._first = self._first or (now, commit)
        before = (self._before or self._first)[1]
        self._before = (now, commit)
        if commit.episodes > before.episodes:
            self._reward = (
                f"return {(commit.ended_reward - before.ended_reward) / (commit.episodes - before.episodes):,.4g}"
            )
        elif commit.played > before.played and not commit.episodes:
            self._reward = (
                f"reward {(commit.total_reward - before.total_reward) / (commit.played - before.played):,.4g} a step"
            )
        if commit.played == self._first[1].played:
            return ""
        return f"{_rate((commit.played - self._first[1].played) / max(now - self._first[0], 1e-9))}  {self._reward}"


@contextlib.contextmanager
def bar() -> Iterator[Callable[[float, str], None]]:
    """Gives a function that shows the fraction done, and a note."""
    shown = time.monotonic()
    bars: list[Any] = []

    def show(fraction: float, note: str) -> None:
        nonlocal shown
        if sys.stderr.isatty():
            if not bars:
                bars.append(stack.enter_context(_bar()))
                bars[0].add_task("", total=1)
            bars[0].update(0, completed=fraction, description=note, refresh=True)
        elif note and (fraction >= 1 or time.monotonic() - shown > _SECONDS_BETWEEN_LINES):
            shown = time.monotonic()
            print(f"{fraction:4.0%}  {note}", file=sys.stderr, flush=True)

    with contextlib.ExitStack() as stack:
        yield show


@contextlib.contextmanager
def progress() -> Iterator[Callable[["Commit"], None]]:
    meter = _Meter()
    with bar() as show:
        yield lambda commit: show(commit.fraction, meter.note(commit))


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.description}"),
    )
    return Progress(*columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False)
