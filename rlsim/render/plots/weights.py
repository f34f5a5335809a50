"""The density of each learned parameter over the runs."""

import math

import numpy as np
from matplotlib.ticker import MaxNLocator

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.spaces import Array, Box, element_names
from rlsim.render.chart import Chart, PlotRequest
from rlsim.render.density import density
from rlsim.runs.memories import memory_fields, saved_memory
from rlsim.runs.recording import Recording

OPTIONS = ("name",)
LOG = None

MOST = 12  # parameters in one figure
_BLOCK_BYTES = 64 << 20


def fields(recording: Recording) -> dict[str, int]:
    """The sizes of the real-valued fields of the policy's memory, the likeliest to be its parameters first."""
    sizes = {name: math.prod(one.cell) for name, one in memory_fields(recording).items() if one.dtype.kind == "f"}
    return {name: sizes[name] for name in ["weights", "values", *sizes] if sizes.get(name)}


def unsuited(recording: Recording) -> str | None:
    if not fields(recording):
        return "it holds no learned parameters"
    return None if recording.runs > 1 else "a density needs many runs (`runs=`), and it has one"


def _pick(recording: Recording, name: str | None) -> tuple[str, range]:
    """FIELD or FIELD:FIRST."""
    known = fields(recording)
    (field, _, first) = (name or "").partition(":")
    field = field or next(iter(known))
    if field not in known:
        raise unknown("field of the policy's memory called", field, known)
    if first and not (first.isdecimal() and int(first) < known[field]):
        raise InputError(f"In the name {field}:FIRST, FIRST is a number from 0 to {known[field] - 1}.")
    return field, range(known[field])[int(first or 0) :][:MOST]


def _parameters(recording: Recording, field: str, shown: range) -> Array:
    """Of shape (run, parameter), after the last step."""
    stride = max(1, _BLOCK_BYTES // sum(one.cell_bytes for one in memory_fields(recording).values()))
    blocks = (range(recording.runs)[first : first + stride] for first in range(0, recording.runs, stride))
    fields = (saved_memory(recording, recording.steps, runs)[f"policy/{field}"] for runs in blocks)
    return np.concatenate([rows.reshape(len(rows), -1)[:, shown] for rows in fields])


def _names(recording: Recording, field: str, shown: range) -> list[str]:
    observation_space = recording.problem.observations
    if field == "weights" and isinstance(observation_space, Box) and fields(recording)[field] == observation_space.size:
        return [f"weight on {element_names(observation_space)[index]}" for index in shown]
    return [f"{field}[{index}]" for index in shown]


def draw(request: PlotRequest, chart: Chart) -> None:
    first = request.recordings[0]
    field, shown = _pick(first, request.name)
    if any(fields(recording).get(field) != fields(first)[field] for recording in request.recordings):
        raise InputError(f"These recordings' policies do not all have the same number of {field}. Plot them apart.")
    columns = min(len(shown), 2 if len(shown) <= 4 or chart.letters < 60 else 3)
    rows = math.ceil(len(shown) / columns)
    names = _names(first, field, shown)
    lines = []
    chart.set_figheight(max(4.0, 1.4 * rows))
    panels = [chart.add_subplot(rows, columns, index + 1, xlabel=name) for index, name in enumerate(names)]
    for recording, label in request:
        for axes, name, sample in zip(panels, names, _parameters(recording, field, shown).T, strict=True):
            values, heights = density(sample, tails=True)
            (line,) = axes.plot(values, heights, **request.style(recording))
            axes.fill_between(values, heights, color=line.get_color(), alpha=0.2, linewidth=0)
            rug = sample[:: -(-len(sample) // 300)]
            axes.plot(rug, np.zeros(len(rug)), "|", color=line.get_color(), alpha=0.5)
            chart.record(label=label, name=name, value=values, density=heights)
        lines.append(line)
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.set_yticks([])  # each has an area of 1, so only its shape tells anything
    chart.supylabel("density over the runs")
    if len(shown) < fields(first)[field]:
        chart.suptitle(f"{len(shown)} of {fields(first)[field]:,} {field}")
    chart.key(lines, request.labels)
