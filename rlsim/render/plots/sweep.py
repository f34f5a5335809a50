"""A result against the setting that was swept.

`name` picks the setting. It may also name a result (final, regret or steps_to_solve), with a comma between the two.
"""

import collections
import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from matplotlib.axes import Axes

from rlsim.analysis.comparison import known_mean, score
from rlsim.analysis.intervals import Interval
from rlsim.contract.errors import InputError, unknown
from rlsim.contract.plugin import ROLES
from rlsim.loading.values import as_typed
from rlsim.render.axes import as_logarithmic, name_ticks
from rlsim.render.chart import GREY, HUES, Chart, PlotRequest, style_of
from rlsim.runs.recording import Recording

OPTIONS = ("name", "measure", "log_y")
LEAST_FILES = 2
LOG = ""

_RESULTS = {"final": "", "regret": "total regret", "steps_to_solve": "steps to solve, of the runs that did"}
_MARKERS = "os^DvPX"
_MOST_LINES = 28

Facts = dict[str, str]  # a recording's plugins under their roles, and its settings under `role.name`


def unsuited(recording: Recording) -> str | None:
    return None if recording.header.simulated else f"it was {recording.header.provenance}, so nothing was swept"


def _facts(recording: Recording) -> Facts:
    plugins = {role: plugin.name for role, plugin in recording.header.plugins.items()}
    return (
        plugins
        | {"run.envs": str(recording.envs)}
        | {key: as_typed(value) for key, value in recording.header.settings().items()}
    )


def _plugins(facts: Facts) -> tuple[str, ...]:
    return tuple(facts[role] for role in ROLES)


def _follows(key: str, other: str, everyone: Sequence[Facts]) -> bool:
    """Whether one fact is settled by another, as an `auto` setting or a default agent may be."""
    pairs = {(facts.get(other), facts[key]) for facts in everyone if key in facts}
    return len(pairs) == len({given for given, _ in pairs})


def _swept(everyone: Sequence[Facts]) -> list[str]:
    """The facts that vary, with the likeliest x axis first: the setting that has the most values."""
    keys = dict.fromkeys(key for facts in everyone for key in facts)
    values = {key: {facts[key] for facts in everyone if key in facts} for key in keys}
    varying = [key for key in keys if len(values[key]) > 1]
    varying = [key for key in varying if key == "policy" or not _follows(key, "policy", everyone)]
    return sorted(varying, key=lambda key: ("." not in key, -len(values[key]), -sum(key in one for one in everyone)))


def _chosen(name: str | None, swept: Sequence[str]) -> tuple[str, str]:
    if not swept:
        raise InputError(
            "These recordings have the same plugins and settings, so nothing was swept. Use `rlsim compare`."
        )
    result = "final"
    across = swept[0]
    if name:
        for word in name.split(","):
            keys = [key for key in swept if word.replace("env.", "environment.") in (key, key.partition(".")[2])]
            if word not in _RESULTS and not keys:
                raise unknown("result or swept setting", word, [*_RESULTS, *(key.rpartition(".")[2] for key in swept)])
            result, across = (result, keys[0]) if keys else (word, across)
    return result, across


def _own_settings(everyone: Sequence[Facts], across: str, swept: Sequence[str]) -> list[str]:
    """Each recording's x axis: the common one, or for plugins that do not vary it, one that they alone vary."""
    groups: dict[Any, list[Facts]] = collections.defaultdict(list)
    for facts in everyone:
        groups[_plugins(facts)].append(facts)
    varied = {
        plugins: [key for key in swept if len({facts.get(key) for facts in group}) > 1]
        for plugins, group in groups.items()
    }
    shared = {key for keys in varied.values() if across in keys for key in keys}
    own = {
        plugins: next((key for key in keys if key not in shared), None)
        for plugins, keys in varied.items()
        if shared and across not in keys
    }
    return [own.get(_plugins(facts)) or (across if across in facts else "") for facts in everyone]


def _places(axes: Axes, values: Sequence[str], log: bool) -> dict[str, float]:
    """Label the x axis, and give each value's place. Numbers that span orders of magnitude get a logarithmic one."""
    try:
        places = {value: float(value) for value in values}
    except ValueError:
        places = dict.fromkeys(values, math.nan)
    if not np.isfinite(list(places.values())).all():
        name_ticks(axes, list(places))
        axes.set_xlim(-0.5, len(places) - 0.5)
        return {value: place for place, value in enumerate(places)}
    least = min(places.values())
    most = max(places.values())
    if least > 0 and (log or most >= 50 * least):
        as_logarithmic(axes)
    if len(places) <= 6 and (
        axes.get_xscale() == "log" or np.diff(sorted(places.values())).min() > (most - least) / 12
    ):
        axes.set_xticks(list(places.values()), list(places))
    return places


class _Point(NamedTuple):
    x: float  # NaN if its plugins do not have the setting
    result: Interval
    colour: str | None  # of its recording, in other plots


def _draw_line(axes: Axes, number: int, points: Sequence[_Point]) -> Any:
    """Where each recording has its own colour, lines are told apart by their dashes and markers."""
    x = [point.x for point in points]
    mean, low, high = np.array([attrs.astuple(point.result) for point in points]).T
    style: dict[str, Any] = style_of(number) | {"marker": "o"}
    if points[0].colour:
        style = style_of(number * len(HUES)) | {"color": GREY, "marker": _MARKERS[number % len(_MARKERS)]}
    colours = [point.colour or style["color"] for point in points]
    if math.isnan(x[0]):
        axes.axhspan(*np.nan_to_num([low[0], high[0]], nan=mean[0]), color=colours[0], alpha=0.15, linewidth=0)
        return axes.axhline(mean[0], color=colours[0], linestyle="--")
    axes.vlines(x, low, high, color=colours)
    axes.scatter(x, mean, 30, colours, marker=style["marker"], zorder=3)
    return axes.plot(x, mean, markersize=4, **style)[0]


def draw(request: PlotRequest, chart: Chart) -> None:
    everyone = [_facts(recording) for recording in request.recordings]
    swept = _swept(everyone)
    result, across = _chosen(request.name, swept)
    if request.measure and result != "final":
        raise InputError("Name the result once: with `measure=`, or with `name=`.")
    measure, scores = score(request.recordings, request.labels, request.measure, request.better)
    axes = chart.subplots()
    own_keys = _own_settings(everyone, across, swept)
    settings = [key.rpartition(".")[2] for key in dict.fromkeys(filter(None, own_keys))]
    places = _places(axes, [facts[key] for facts, key in zip(everyone, own_keys, strict=True) if key], request.log)
    lines: dict[str, list[_Point]] = collections.defaultdict(list)
    others = {
        own: [key for key in swept if key != own and ("." not in key or not _follows(key, own or across, everyone))]
        for own in set(own_keys)
    }
    for facts, own, one in zip(everyone, own_keys, scores, strict=True):
        setting = (own or across).rpartition(".")[2]
        if found := known_mean(getattr(one, result)):
            named = (key for key in sorted(others[own], key=lambda key: "." in key) if key in facts)
            label = " ".join(f"{key.partition('.')[2]}={facts[key]}".lstrip("=") for key in named)
            label += f" ({setting})" if own and len(settings) > 1 else ""
            colour = request.colour(one.recording) if request.styles else None
            lines[label].append(_Point(places.get(facts.get(own, ""), math.nan), found, colour))
            chart.record(label=label, setting=setting, value=facts.get(own, ""), **attrs.asdict(found))
    if not lines:
        raise InputError(f"None of these recordings has the result {result}. Leave it out to plot final performance.")
    if len(lines) > _MOST_LINES:
        raise InputError(
            f"The other settings make {len(lines):,} lines, and the most is {_MOST_LINES}. Name fewer files."
        )
    handles = [
        _draw_line(axes, number, sorted(points, key=lambda point: point.x))
        for number, points in enumerate(lines.values())
    ]
    axes.set(xlabel=", ".join(settings), ylabel=textwrap.fill(_RESULTS[result] or measure.words, 28))
    single = all(recording.runs == 1 for recording in request.recordings)
    axes.set_title("1 run each" if single else "mean over runs with its 95% interval")
    if any(lines):
        chart.key(handles, list(lines))
