"""`rlsim.plot`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlsim.analysis.labels import labels_for
from rlsim.contract.errors import InputError
from rlsim.loading.values import integer, optional_count, step_or_best
from rlsim.render.chart import Chart, PlotRequest
from rlsim.render.plots import make_chart, module_of
from rlsim.runs.recording import Source, open_all
from rlsim.storage.lock import output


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
    *recordings: Source | Sequence[Source],
    out: Source | None = None,
    data: Source | None = None,
    label: str | Sequence[str] = (),
    size: str | Sequence[float] | None = None,
    log: bool = False,
    smooth: int | str | None = None,
    name: str | None = None,
    run: int | None = None,
    episode: int | str | None = None,
    at: int | str | None = None,
    over: str | None = None,
    optimum: bool = False,
    measure: str | None = None,
    log_y: bool = False,
    force: bool | None = False,
    plugins: Any = (),
) -> Chart:
    """A matplotlib figure of some recordings or folders of them. Its `data` lists the plotted numbers.

    kind: learning, evaluation, regret, optimal, map, visits, values, rewards, weights, trajectory, column or sweep.
    out, data: also write it to a .png, .svg or .pdf file, and its numbers to a .csv file.
    label: one for each recording; by default, what tells them apart.
    size: width and height in inches.
    log: make time, or the number of visits, logarithmic.
    smooth: make each point the mean of so many steps or episodes.
    log_y: make the values logarithmic.
    over: draw a curve over "steps" or "episodes".
    optimum: mark the best expected return, as `solve` finds it.
    measure: the result of a sweep, as in `compare`.
    name, run, episode, at: what to show, for the kinds that take them.
    """
    module_of(kind)
    opened = open_all(recordings, plugins)
    picked_run = None if run is None else integer(run, "run")
    request = PlotRequest(
        opened,
        labels_for(opened, label),
        log=log,
        name=name,
        smooth=optional_count(smooth, "smooth"),
        run=picked_run,
        episode=episode,
        at=step_or_best(at),
        over=over,
        optimum=optimum or None,
        measure=measure,
        log_y=log_y or None,
    )
    inputs = [one.path for one in opened]
    with (
        output(out, (".png", ".svg", ".pdf"), force, inputs) as picture,
        output(data, (".csv",), force, inputs) as table,
    ):
        chart = make_chart(kind, request, None if size is None else _inches(size))
        if picture and out:
            chart.write(picture, Path(out).suffix[1:].lower())
        if table:
            chart.write_data(table)
    return chart
