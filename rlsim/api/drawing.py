"""Functions that draw recordings."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlsim.api.recording import Source
from rlsim.contract.errors import InputError
from rlsim.experiment.values import count, integer
from rlsim.history.history import history_of
from rlsim.render.files import opened, writing
from rlsim.render.labels import labels_for

if TYPE_CHECKING:
    from rlsim.render.chart import Chart
    from rlsim.render.page import Page

Out = str | os.PathLike[str] | None


def _inches(size: str | Sequence[float]) -> tuple[float, float]:
    try:
        width, height = map(float, size.lower().split("x") if isinstance(size, str) else size)
    except (ValueError, TypeError):
        width = height = 0
    if not (1.5 <= width <= 30 and 1.5 <= height <= 30):
        raise InputError(f"size is a width and a height from 1.5 to 30 inches, such as 6x4, not {size!r}.")
    return width, height


def plot(
    kind: str,
    *recordings: "Source | Sequence[Source]",
    out: Out = None,
    data: Out = None,
    label: str | Sequence[str] = (),
    size: str | Sequence[float] | None = None,
    log: bool = False,
    smooth: int | str | None = None,
    name: str | None = None,
    run: int | None = None,
    episode: int | str | None = None,
    force: bool | None = False,
    plugins: Any = (),
) -> "Chart":
    """A matplotlib figure of some recordings or folders of them. Its `data` lists the plotted numbers.

    kind: learning, regret, optimal, visits, values, rewards, weights, trajectory, column or sweep.
    out, data: also write it to a .png, .svg or .pdf file, and its numbers to a .csv file.
    label: one for each recording; by default, what tells them apart.
    size: width and height in inches.
    log: make time, or the number of visits, logarithmic.
    smooth: make each point the mean of so many steps or episodes.
    name, run, episode: what to show, for the kinds that take them.
    """
    from rlsim.render.chart import Request
    from rlsim.render.plots import make_chart, module_of

    module_of(kind)
    histories, window = opened(recordings, plugins), None if smooth is None else count(smooth, "smooth")
    request = Request(
        histories,
        labels_for(histories, label),
        log,
        name,
        window,
        None if run is None else integer(run, "run"),
        episode,
    )
    with (
        writing(out, (".png", ".svg", ".pdf"), force, histories) as picture,
        writing(data, (".csv",), force, histories) as table,
    ):
        chart = make_chart(kind, request, None if size is None else _inches(size))
        if picture and out:
            chart.write(picture, Path(out).suffix[1:].lower())
        if table:
            chart.write_data(table)
    return chart


def replay(
    recording: Source,
    other: "Source | None" = None,
    *,
    out: Out = None,
    run: int = 0,
    episode: int | str | None = None,
    steps: slice | None = None,
    label: str | Sequence[str] = (),
    force: bool | None = False,
    plugins: Any = (),
) -> "Page":
    """An episode to watch, beside the same one of `other`. The result plays in a notebook.

    out: also write it to an .html or .gif file.
    episode: a number, or "first", "last", "best" or "worst". By default the last, or the last 200 steps if none ended.
    steps: a slice of the run's steps, in place of an episode.
    """
    from rlsim.render.clip import Clip
    from rlsim.render.gif import animate
    from rlsim.render.page import Page
    from rlsim.render.viewer import viewer

    histories = [history_of(one, plugins) for one in (recording, other) if one is not None]
    labels = labels_for(histories, label)
    with writing(out, (".html", ".gif"), force, histories) as draft:
        clips = [Clip.select(one, name, run, episode, steps) for one, name in zip(histories, labels, strict=True)]
        page = Page(animate(clips), "image/gif") if str(out).lower().endswith(".gif") else viewer(clips)
        if draft:
            draft.write_bytes(page.content)
    return page


def report(
    *recordings: "Source | Sequence[Source]",
    out: Out = None,
    label: str | Sequence[str] = (),
    force: bool | None = False,
    plugins: Any = (),
) -> "Page":
    """One page on some recordings: results, plots, episodes to watch, settings, and the commands that repeat them.

    The result shows in a notebook. `out` is an .html file to write it to.
    """
    from rlsim.render.report import make_report

    histories = opened(recordings, plugins)
    with writing(out, (".html",), force, histories) as draft:
        page = make_report(histories, labels_for(histories, label))
        if draft:
            draft.write_bytes(page.content)
    return page
