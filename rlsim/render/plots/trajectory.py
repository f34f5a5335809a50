"""Paths through two observed dimensions, each from its dot."""

import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.shell import command_line
from rlsim.contract.spaces import Space, element_names
from rlsim.history.history import History
from rlsim.render.chart import Chart, Request
from rlsim.render.clip import spread
from rlsim.render.labels import with_unit

OPTIONS = ("name", "run", "episode")
LOG = None

_LONGEST = 5000  # steps of one path
_WIDEST = 1000  # elements of an observation


def unsuited(history: History) -> str | None:
    return None if 2 <= history.problem.observations.size <= _WIDEST else f"it needs 2 to {_WIDEST:,} observed numbers"


def _dimensions(space: Space, given: str | None) -> list[int]:
    names = element_names(space)
    wanted = names[:2] if given is None else [name.strip() for name in given.split(",")]
    if len(wanted) != 2:
        example = command_line(["--name", f"{names[0]},{names[1]}"])
        raise InputError(f"Name two dimensions with a comma between them, such as {example}.")
    for name in set(wanted) - set(names):
        raise unknown("dimension of the observation called", name, names)
    return [0, 1] if given is None else [names.index(name) for name in wanted]


def draw(request: Request, chart: Chart) -> None:
    run = request.run or 0
    for axes, history, label in chart.panels(request):
        space = history.problem.observations
        picked = _dimensions(space, request.name)
        paths = spread(history, run, 3, _LONGEST) if request.episode is None else [history.locate(request.episode, run)]
        for index, (episode, steps) in enumerate(paths):
            moves = history.transitions(run, steps[:_LONGEST], flat=True)
            x, y = np.concatenate([moves.observation, moves.next_observation[-1:]])[:, picked].T
            name = f"from step {steps.start:,}" if episode is None else f"episode {episode:,}"
            name += f", first {_LONGEST:,} steps" * (len(steps) > _LONGEST)
            axes.plot(x, y, linewidth=1.1, label=name, marker="o", markevery=[0], zorder=9 - index)
            chart.record(label=label, path=name, step=moves.steps.start + np.arange(len(x)), x=x, y=y)
        across, up = (space.elements[index] for index in picked)
        xlabel, ylabel = (with_unit(element_names(space)[index], space.elements[index].unit) for index in picked)
        axes.set(title=f"{label}, run {run}", xlabel=xlabel, ylabel=ylabel)
        axes.grid(axis="both")
        if (across.unit, across.span) == (up.unit, up.span):  # two sides of one field
            axes.set_aspect("equal")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2)
