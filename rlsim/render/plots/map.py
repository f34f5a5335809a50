"""The value of each observation, the greedy action there, and how often it was visited.

`name` picks one or two dimensions, and may hold others: x,y,speed=0. ROWSxCOLUMNS lays out a plain Discrete space.
"""

import contextlib
from typing import Any

import numpy as np
from matplotlib import patches
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import BoundaryNorm, ListedColormap, LogNorm
from matplotlib.ticker import MaxNLocator, NullFormatter

from rlsim.analysis.maps import MOST_CELLS, Map, dimensions, map_of
from rlsim.contract.errors import InputError
from rlsim.contract.scene import COLOURS, Circle, Line, Polygon, Scene, Text
from rlsim.contract.spaces import Array, Discrete, element_names
from rlsim.render.axes import as_counts
from rlsim.render.chart import BLUE, HUES, INK, Chart, PlotRequest
from rlsim.runs.memories import memory_fields
from rlsim.runs.recording import Recording

OPTIONS = ("name", "run", "at")
LOG = None

_ARROWS = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}
_MOST_ARROWS = 2500


def unsuited(recording: Recording) -> str | None:
    space = recording.problem.observations
    if recording.header.policy is None:
        return "it was recorded from another program's loop, so it holds no policy"
    if space == Discrete(1):
        return "it observes nothing"
    return f"it has over {MOST_CELLS:,} observations" if getattr(space, "count", 0) > MOST_CELLS else None


def is_telling(recording: Recording) -> bool:
    """Whether something was learned, and the map needs no choices made."""
    space = recording.problem.observations
    laid_out = bool(space.coordinates) and space.count <= 10_000 if isinstance(space, Discrete) else space.size <= 2
    return laid_out and bool(memory_fields(recording))


def _backdrop(recording: Recording, found: Map) -> Scene | None:
    if found.names == dimensions(recording.problem.observations)[:2] and len(found.names) == 2:
        with contextlib.suppress(InputError):  # the environment need not be at hand
            return recording.experiment.plugins_at(recording.steps).environment.backdrop()
    return None


def _draw_scene(axes: Axes, scene: Scene) -> None:
    polygons = [one for one in scene.shapes if isinstance(one, Polygon)]
    colours = [(COLOURS[one.colour][0], one.opacity) for one in polygons]
    axes.add_collection(
        PolyCollection([one.points for one in polygons], facecolors=colours, rasterized=len(polygons) > 500)
    )
    for shape in scene.shapes:
        paint: Any = {"color": COLOURS[getattr(shape, "colour", "ink")][0], "alpha": getattr(shape, "opacity", 1)}
        if isinstance(shape, Line):
            axes.plot(*zip(*shape.points, strict=True), linewidth=shape.width / 2, linestyle="-", **paint)
        elif isinstance(shape, Circle):
            axes.add_patch(
                patches.Circle(shape.centre, shape.radius, fill=not shape.width, linewidth=shape.width / 2, **paint)
            )
        elif isinstance(shape, Text):
            side = {"start": "left", "middle": "center", "end": "right"}[shape.anchor]
            axes.text(*shape.at, shape.text, fontsize=shape.size / 2, ha=side, va="center", **paint)
    axes.set(xlim=scene.x, ylim=scene.y, aspect="equal")
    axes.set_axis_off()


def _colours(chart: Chart, axes: Axes, found: Map, values: Array, **scale: Any) -> Any:
    """Returns the colour bar."""
    mesh = axes.pcolormesh(*found.centres, values.T, shading="nearest", rasterized=True, **scale)
    axes.grid(False)
    axes.set(xlabel=found.names[0], ylabel=found.names[1])
    for axis, centres in zip((axes.xaxis, axes.yaxis), found.centres, strict=True):
        axis.set_major_locator(MaxNLocator(6, integer=not np.any(centres % 1)))
    return chart.colorbar(mesh, ax=axes, shrink=0.8, panchor=False)


def _arrows(space: Any) -> Array | None:
    """The direction of each action, if its label is one."""
    words = [label.split("-") for label in getattr(space, "labels", ())]
    if len(words) < 4 or not all(word in _ARROWS for label in words for word in label):
        return None
    return np.array([np.sum([_ARROWS[word] for word in label], axis=0) / len(label) ** 0.5 for label in words])


def _draw_values(chart: Chart, axes: Axes, found: Map, recording: Recording) -> None:
    axes.set_title("value of the best action")
    if len(found.names) == 1:
        axes.plot(found.centres[0], found.values, marker=".", color=BLUE)
    else:
        _colours(chart, axes, found, found.values)


def _draw_actions(chart: Chart, axes: Axes, found: Map, recording: Recording) -> None:
    space = recording.problem.actions
    actions = found.actions[..., 0]
    few = isinstance(space, Discrete) and space.count <= len(HUES)
    labels = [space.label(action) for action in range(space.count)] if isinstance(space, Discrete) and few else []
    axes.set_title("greedy action" if isinstance(space, Discrete) else f"greedy {element_names(space)[0]}")
    if len(found.names) == 1:
        axes.plot(found.centres[0], actions, marker="o", linestyle="", color=BLUE, markersize=4)
        if labels:
            axes.set_yticks(range(len(labels)), labels)
    elif (arrows := _arrows(space)) is not None and actions.size <= _MOST_ARROWS:
        x, y = np.nonzero(~np.isnan(actions))
        ways = arrows[actions[x, y].astype(int)].T
        style: Any = {"pivot": "middle", "units": "xy", "scale_units": "xy", "scale": 1.6, "width": 0.06, "color": INK}
        axes.quiver(found.centres[0][x], found.centres[1][y], *ways, **style)
        axes.set(xlabel=found.names[0], ylabel=found.names[1])
        axes.grid(False)
    elif labels:
        norm = BoundaryNorm(np.arange(len(labels) + 1) - 0.5, len(labels))
        bar = _colours(chart, axes, found, actions, cmap=ListedColormap(HUES[: len(labels)]), norm=norm)
        bar.set_ticks(range(len(labels)), labels=labels)
        bar.minorticks_off()
    else:
        _colours(chart, axes, found, actions)


def _draw_visits(chart: Chart, axes: Axes, found: Map, recording: Recording) -> None:
    axes.set_title("visits")
    if len(found.names) == 1:
        axes.fill_between(found.centres[0], found.visits, step="mid", color=BLUE)
        axes.set_xlabel(found.names[0])
        return
    scale = LogNorm(1, max(10, found.visits.max()))
    bar = _colours(chart, axes, found, np.where(found.visits, found.visits, np.nan), norm=scale, cmap="Blues")
    as_counts(bar.ax.yaxis)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def draw(request: PlotRequest, chart: Chart) -> None:
    if len(request.recordings) > 4:
        raise InputError(f"A map has a column for each recording, so give at most 4, not {len(request.recordings)}.")
    run = request.run or 0
    maps = [map_of(recording, run, request.at, request.name) for recording in request.recordings]
    has_values = any(not np.isnan(found.values).all() for found in maps)
    rows = [_draw_values, _draw_actions, _draw_visits][0 if has_values else 1 :]
    chart.set_size_inches(chart.get_figwidth() * (0.3 + 0.7 * len(maps)), 2.7 * len(rows))
    columns = chart.subfigures(1, len(maps), squeeze=False)[0]
    for column, (recording, label), found in zip(columns, request, maps, strict=True):
        held = "".join(f", {name}={value:.3g}" for name, value in list(found.held.items())[:4])
        when = "" if request.at is None else f", at {'its best' if request.at == 'best' else f'step {request.at:,}'}"
        column.suptitle(f"{label}, run {run}{when}{held}", wrap=True)
        scene = _backdrop(recording, found)
        for axes, draw_row in zip(column.subplots(len(rows)), rows, strict=True):
            draw_row(chart, axes, found, recording)
            if scene:
                _draw_scene(axes, scene)
        places = dict(zip("xy", np.meshgrid(*found.centres, indexing="ij"), strict=False))
        chart.record(label=label, **places, value=found.values, action=found.actions[..., 0], visits=found.visits)
