"""Axes that several kinds of plot share: time along the bottom, or actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from rlsim.analysis.curves import Curve, Series, curve
from rlsim.analysis.formatting import counted
from rlsim.analysis.labels import with_unit
from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array, Discrete
from rlsim.render.chart import Chart, PlotRequest
from rlsim.render.text import cells, wrapped

MOST_ACTIONS = 20_000
_NAMED_ACTIONS = 24  # up to which each gets its own label


def as_counts(axis: Axis) -> None:
    """Whole ticks, written as 20k and 1.5M."""
    if axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 2.5, 5, 10]))
    large = EngFormatter(sep="")
    axis.set_major_formatter(FuncFormatter(lambda x, _: large(x) if axis.get_data_interval()[1] > 9999 else f"{x:g}"))


def as_logarithmic(axes: Axes, which: str = "x") -> None:
    """With plain numbers, as matplotlib's own labels need mathtext."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    if 0 < axis.get_data_interval()[1] < 30 * axis.get_minpos():
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    large = EngFormatter(sep="")
    axis.set_major_formatter(FuncFormatter(lambda x, _: large(x) if x >= 1000 else f"{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def name_ticks(axes: Axes, names: Sequence[str]) -> None:
    """A name at each of 0, 1, 2 …, slanted if they would touch."""
    width = axes.figure.bbox.width / axes.figure.dpi
    crowded = len(names) * (max(cells(line) for name in names for line in name.split("\n")) + 1) > 8 * width
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(range(len(names)), [wrapped(name, 20) for name in names], **slant)


def place_actions(axes: Axes, space: Discrete) -> Array:
    """Label the x axis, and return each action's place on it."""
    if len(space.coordinates) == 1 and not space.labels:
        coordinate = space.coordinates[0]
        axes.set_xlabel(with_unit(coordinate.name, coordinate.unit))
        if space.count <= 12:
            axes.set_xticks(coordinate.values)
        return np.array(coordinate.values)
    axes.set_xlabel(space.name or "action")
    if space.count <= _NAMED_ACTIONS:
        name_ticks(axes, [space.label(action) for action in range(space.count)])
    else:
        shown = np.arange(0, space.count, -(-space.count // 10))
        name_ticks(axes, [space.label(action) for action in shown.tolist()])
        axes.set_xticks(shown, [text.get_text() for text in axes.get_xticklabels()])
    return np.arange(space.count)


def _caption(curves: Sequence[Curve], per: str, cumulative: bool) -> str:
    runs = {int(one.runs.max()) for one in curves}
    windows = {int((one.stop - one.start).max()) for one in curves}
    even = len(windows) == 1 and all(np.median(one.stop - one.start) in windows for one in curves)
    over = counted(max(runs), "run") if len(runs) == 1 else "the runs"
    words = ["1 run" if runs == {1} else f"mean of {over} with its 95% interval"]
    if not cumulative and windows != {1}:
        words.append(f"{'' if even else 'up to '}{counted(max(windows), per)} a point")
    return "; ".join(words)


def over_time(
    request: PlotRequest, chart: Chart, series: Sequence[Series], name: str, cumulative: bool = False
) -> Axes:
    """A line and a band for each recording, of its own one of `series`."""
    if request.over not in (None, "steps", "episodes"):
        raise InputError(f"`over=` must be steps or episodes, not {request.over!r}.")
    if len({(one.per, one.unit) for one in series}) > 1:
        kinds = " and ".join(dict.fromkeys(with_unit(f"{one.name} per {one.per}", one.unit) for one in series))
        raise InputError(f"These recordings do not share axes: they have {kinds}. Plot them apart.")
    axes = chart.subplots()
    per = request.over[:-1] if request.over else series[0].per
    if (series[0].per, per) == ("step", "episode"):
        name = f"{name.removesuffix(' per step')} per episode"
    curves = []
    lines = []
    for (recording, label), own in zip(request, series, strict=True):
        one = curve(recording, own, smooth=request.smooth, log=request.log, cumulative=cumulative, over=per)
        if not one.runs.any():
            raise InputError(f"{recording.path} has no finite value of {own.name}.")
        lines += axes.plot(
            one.stop, one.mean, marker="." if np.count_nonzero(one.runs) <= 30 else "", **request.style(recording)
        )
        axes.fill_between(one.stop, one.low, one.high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        place = {f"{per}s": one.stop, "window": one.stop - one.start}
        chart.record(label=label, **place, mean=one.mean, low=one.low, high=one.high, runs=one.runs)
        curves.append(one)
    axes.set(xlabel=f"{per}s", ylabel=with_unit(name, series[0].unit))
    axes.set_title(_caption(curves, per, cumulative))
    axes.margins(x=0.01)
    as_counts(axes.xaxis)
    chart.key(lines, request.labels)
    return axes
