"""Keeps a report current while its recordings are written.

Nothing is served. The page loads a small script beside it again and again, which has the progress and the curves. The
rest of the report takes seconds of a core to make, so it is only made while nothing is being recorded.
"""

import json
import secrets
import time
import urllib.parse
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rlsim.analysis.labels import labels_for
from rlsim.analysis.progress import Progress
from rlsim.contract.errors import InputError, RunError, logger
from rlsim.contract.scene import COLOURS
from rlsim.render.chart import HUES, style_of
from rlsim.render.page import Page, fill
from rlsim.render.reports.figures import MOST_CURVES
from rlsim.render.reports.page import ReportOptions, contents
from rlsim.runs.signals import deferring_signals
from rlsim.storage.lock import WriteLock, beside, replacing, unwritable, write_lock

_LOOK_SECONDS = 0.7
_QUIET_SECONDS = 2.0  # longer than a sweep takes between two cells
_NAMES = {pair[0]: name for name, pair in COLOURS.items()}


def _paths(sources: Sequence[Any]) -> Iterator[Path]:
    """A source that is not there yet is a folder, unless its name is that of a recording."""
    for source in sources:
        if isinstance(source, list | tuple):
            yield from _paths(source)
        elif Path(source).is_file() or Path(source).suffix.lower() in (".h5", ".hdf5"):
            yield Path(source)
        else:
            yield from sorted(Path(source).glob("*.h5"))


class _Watcher:
    def __init__(self, sources: Sequence[Any], lock: WriteLock, options: ReportOptions, plugins: Any) -> None:
        self._sources = sources
        self._lock = lock
        self._options = options
        self._plugins = plugins
        self.script = lock.path.with_name(f"{lock.path.stem}.live.js")
        self.followed: dict[Path, Progress] = {}
        self._labels: dict[Path, str] = {}
        self.filling: dict[str, Any] = {}
        self._version = ""

    @property
    def recordings(self) -> list[Any]:
        return [one.recording for one in self.followed.values() if one.recording]

    def look(self) -> bool:
        """Returns whether anything has changed."""
        before = list(self.followed)
        self.followed = {
            path: self.followed.get(path) or Progress(path, self._plugins) for path in _paths(self._sources)
        }
        changed = [one.look() for one in self.followed.values()]
        paths = [one.path for one in self.recordings]
        if paths != list(self._labels):
            given = [self._options.label] if isinstance(self._options.label, str) else self._options.label
            labels = labels_for(self.recordings, given if len(given) == len(paths) else ()) if paths else []
            self._labels = dict(zip(paths, labels, strict=True))
        return any(changed) or before != list(self.followed)

    def _state(self) -> dict[str, Any]:
        followed = list(self.followed.values())
        drawn = sorted(followed, key=lambda one: (one.state != "live", -(one.points or [(0, -1e308)])[-1][1]))[
            :MOST_CURVES
        ]
        ranked = {one["label"]: place for place, one in enumerate(self.filling.get("recordings", ()))}
        labels = [self._labels.get(one.path, one.path.name) for one in followed]
        places = {label: place for place, label in enumerate(dict.fromkeys([*ranked, *labels]))}
        rows = [
            {
                "label": label,
                "state": one.state,
                "spent": one.recording.spent if one.recording else 0,
                "steps": int(one.recording.played.sum()) if one.recording else 0,
                "measure": "return" if one.recording and one.recording.episode_count else "reward per step",
                "latest": one.points[-1][1] if one.points else None,
                "colour": _NAMES[style_of(places[label])["color"]],
                "dashed": places[label] >= len(HUES),
                "points": one.points if any(one is other for other in drawn) else [],
            }
            for one, label in zip(followed, labels, strict=True)
        ]
        return {"version": self._version, "rows": rows}

    def write_script(self) -> None:
        with replacing(self.script, beside(self.script, "part")) as file:
            file.write(f"showProgress({json.dumps(self._state())});".encode())

    def write_page(self, filling: dict[str, Any], live: bool = True) -> Page:
        self.filling = filling
        self._version = secrets.token_hex(4)
        following = {"script": urllib.parse.quote(self.script.name), "state": self._state()} if live else None
        empty = {"title": self._options.title or "Progress", "recordings": []}
        page = Page(fill("report.html", **empty | filling, following=following).encode())
        with replacing(self._lock.path, self._lock.draft) as file:
            file.write(page.content)
        return page

    def report(self) -> dict[str, Any]:
        """Nothing, if the recordings do not allow one yet."""
        try:
            return contents(recordings, self._options) if (recordings := self.recordings) else {}
        except (InputError, RunError) as error:
            logger.warning("Only the progress is shown. %s", error)
            return {}


def keep_current(sources: Sequence[Any], out: Path, options: ReportOptions, force: bool, plugins: Any) -> Page:
    """Until a signal comes. The file is then an ordinary report."""
    if out.suffix.lower() != ".html":
        raise InputError(f"Cannot write {out}: its name must end in .html.")
    with write_lock(out, force, _paths(sources)) as lock, ThreadPoolExecutor(1, "rlsim-report") as pool:
        watcher = _Watcher(sources, lock, options, plugins)
        making: Future[dict[str, Any]] | None = None
        stale = True
        try:
            with deferring_signals() as stop:
                watcher.look()
                watcher.write_page({})
                watcher.write_script()
                logger.info("Open %s. It is kept current until you press Ctrl-C.", lock.path.as_uri())
                changed_at = time.monotonic() - _QUIET_SECONDS
                while not stop.wait(_LOOK_SECONDS):
                    if changed := watcher.look():
                        stale = True
                        changed_at = time.monotonic()
                    if making and making.done():
                        watcher.write_page(making.result())
                        making, changed = None, True
                    if stale and not making and time.monotonic() > changed_at + _QUIET_SECONDS:
                        making, stale = pool.submit(watcher.report), False
                    if changed:
                        watcher.write_script()
            stale |= watcher.look()
            last = pool.submit(watcher.report) if stale else making
            return watcher.write_page(last.result() if last else watcher.filling, live=False)
        except OSError as error:
            raise unwritable(out, error) from None
        finally:
            watcher.script.unlink(missing_ok=True)
