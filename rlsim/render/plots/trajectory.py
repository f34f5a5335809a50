"""Paths through two observed dimensions, each from its dot."""

from typing import Any

import numpy as np

from rlsim.analysis.labels import with_unit
from rlsim.contract.errors import InputError, unknown
from rlsim.contract.spaces import Space, element_names
from rlsim.render.chart import Chart, PlotRequest
from rlsim.render.clip import spread
from rlsim.runs.picking import pick_episode
from rlsim.runs.recording import Recording

OPTIONS = ("name", "run", "episode")
LOG = None

_LONGEST = 5000  # steps of one path
_LINES = "-", "--", ":"  # from the last episode back, where colours stand for recordings
_WIDEST = 1000  # elements of an observation


def unsuited(recording: Recording) -> str | None:
    return (
        None if 2 <= recording.problem.observations.size <= _WIDEST else f"it needs 2 to {_WIDEST:,} observed numbers"
    )


def _dimensions(space: Space, given: str | None) -> list[int]:
    names = element_names(space)
    wanted = names[:2] if given is None else [name.strip() for name in given.split(",")]
    if len(wanted) != 2:
        raise InputError(f"Name two dimensions with a comma between them, such as `name={','.join(names[:2])!r}`.")
    for name in set(wanted) - set(names):
        raise unknown("dimension of the observation called", name, names)
    return [0, 1] if given is None else [names.index(name) for name in wanted]


def draw(request: PlotRequest, chart: Chart) -> None:
    run = request.run or 0
    for axes, recording, label in chart.panels(request):
        space = recording.problem.observations
        picked = _dimensions(space, request.name)
        paths = (
            spread(recording, run, 3, _LONGEST)
            if request.episode is None
            else [pick_episode(recording, request.episode, run)]
        )
        for index, (episode, steps) in enumerate(paths):
            transitions = recording.transitions(run, steps[:_LONGEST], flat=True)
            x, y = np.concatenate([transitions.observation, transitions.next_observation[-1:]])[:, picked].T
            name = f"from step {steps.start:,}" if episode is None else f"episode {episode:,}"
            name += f", first {_LONGEST:,} steps" if len(steps) > _LONGEST else ""
            line: dict[str, Any] = {"color": request.colour(recording), "linestyle": _LINES[len(paths) - 1 - index]}
            axes.plot(
                x,
                y,
                linewidth=1.1,
                label=name,
                marker="o",
                markevery=[0],
                zorder=9 - index,
                **(line if request.styles else {}),
            )
            chart.record(
                label=label, path=name, step=transitions.steps.start + np.arange(len(x)) * recording.envs, x=x, y=y
            )
        across, up = (space.elements[index] for index in picked)
        xlabel, ylabel = (with_unit(element_names(space)[index], space.elements[index].unit) for index in picked)
        axes.set(title=f"{label}, run {run}", xlabel=xlabel, ylabel=ylabel)
        axes.grid(axis="both")
        if (across.unit, across.span) == (up.unit, up.span):  # two sides of one field
            axes.set_aspect("equal")
        if len(request.recordings) == 1:
            chart.key(*axes.get_legend_handles_labels())
        else:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2)
