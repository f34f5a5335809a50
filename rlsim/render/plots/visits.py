"""How often each action was taken."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import NullFormatter

from rlsim.analysis.actions import histogram, visits
from rlsim.analysis.formatting import counted
from rlsim.analysis.labels import with_unit
from rlsim.contract.spaces import Array, Discrete, element_names
from rlsim.render.axes import MOST_ACTIONS, as_counts, as_logarithmic, place_actions
from rlsim.render.chart import Chart, PlotRequest
from rlsim.runs.recording import Recording

OPTIONS = ("run",)
LOG = ""


def unsuited(recording: Recording) -> str | None:
    space = recording.problem.actions
    if isinstance(space, Discrete):
        return None if space.count <= MOST_ACTIONS else f"it has more than {MOST_ACTIONS:,} actions"
    if space.size > 2:
        return "its actions have more than two dimensions"
    return (
        None if all(math.isfinite(one.span[1] - one.span[0]) for one in space.elements) else "its actions have no range"
    )


def _bars(axes: Axes, places: Array, counts: Array, log: bool, colour: str) -> None:
    gaps = np.diff(np.unique(places))
    half = (0.42 if len(places) <= 120 else 0.5) * (gaps.min() if len(gaps) else 1)
    floor = 0.5 * log
    corners = [
        [(x - half, floor), (x - half, top), (x + half, top), (x + half, floor)]
        for x, top in zip(places, np.maximum(counts, floor), strict=True)
    ]
    axes.add_collection(PolyCollection(corners, facecolors=colour, linewidths=0))  # one artist, however many bars
    axes.autoscale_view()
    axes.set_ylabel("visits")
    as_counts(axes.yaxis)
    if log:
        as_logarithmic(axes, "y")
    axes.set_ylim(floor, counts.max() * (1.5 if log else 1.05))


def _heatmap(chart: Chart, axes: Axes, places: Sequence[Array], counts: Array, log: bool) -> None:
    """`counts` is indexed by x, then y. Cells that are no action hold NaN."""
    scale = {"norm": LogNorm(max(1, np.nanmin(counts) / 2), max(10, np.nanmax(counts)))} if log else {"vmin": 0}
    mesh = axes.pcolormesh(*places, counts.T, rasterized=True, **scale)
    axes.grid(False)
    bar = chart.colorbar(mesh, label="visits")
    as_counts(bar.ax.yaxis)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def _discrete(
    request: PlotRequest, chart: Chart, axes: Axes, recording: Recording, label: str, space: Discrete
) -> None:
    counts = visits(recording, request.run)
    names = [space.label(action) for action in range(space.count)]
    chart.record(label=label, action=np.arange(space.count) + space.start, name=names, visits=counts)
    unique = [np.unique(coordinate.values, return_inverse=True) for coordinate in space.coordinates]
    if len(unique) != 2 or math.prod(len(values) for values, _ in unique) > 50 * MOST_ACTIONS:
        _bars(axes, place_actions(axes, space), counts, request.log, request.colour(recording))
        return
    (rows, row_of), (columns, column_of) = unique
    grid = np.full((len(columns), len(rows)), np.nan)
    grid[column_of, row_of] = 0
    np.add.at(grid, (column_of, row_of), counts)
    _heatmap(chart, axes, (columns, rows), grid, request.log)
    for axis, values, coordinate in zip((axes.yaxis, axes.xaxis), (rows, columns), space.coordinates, strict=True):
        axis.set_label_text(with_unit(coordinate.name, coordinate.unit))
        if len(values) <= 12:
            axis.set_ticks(values)


def _continuous(request: PlotRequest, chart: Chart, axes: Axes, recording: Recording, label: str) -> None:
    space = recording.problem.actions
    (counts, edges) = histogram(recording, request.run)
    centres = [(one[1:] + one[:-1]) / 2 for one in edges]
    chart.record(label=label, **dict(zip("xy", np.meshgrid(*centres, indexing="ij"), strict=False)), visits=counts)
    if space.size == 1:
        _bars(axes, centres[0], counts, request.log, request.colour(recording))
    else:
        _heatmap(chart, axes, edges, counts, request.log)
    for axis, name, element in zip((axes.xaxis, axes.yaxis), element_names(space), space.elements, strict=False):
        axis.set_label_text(with_unit(name, element.unit))


def draw(request: PlotRequest, chart: Chart) -> None:
    for axes, recording, label in chart.panels(request):
        axes.set_title(f"{label}, {counted(recording.runs, 'run') if request.run is None else f'run {request.run}'}")
        if isinstance(space := recording.problem.actions, Discrete):
            _discrete(request, chart, axes, recording, label, space)
        else:
            _continuous(request, chart, axes, recording, label)
