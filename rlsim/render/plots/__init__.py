"""One module for each kind of plot, named after it. Its docstring's first line is its caption. It defines:

unsuited(recording)   why a recording cannot be in this plot, or None
draw(request, chart)  draws on the chart, and records the numbers
OPTIONS               which of the request's options it reads
LOG                   "x" (the default) if `log` is for the x axis, "" if `draw` sees to it, None to refuse it
LEAST_FILES           how many recordings it needs; by default 1
"""

import importlib
import pkgutil
from collections.abc import Sequence
from types import ModuleType

import matplotlib

from rlsim.contract.errors import InputError, unknown
from rlsim.render.axes import as_logarithmic
from rlsim.render.chart import STYLE, Chart, PlotRequest
from rlsim.runs.recording import Recording

KINDS = [module.name for module in pkgutil.iter_modules(__path__)]


def module_of(kind: str) -> ModuleType:
    if kind not in KINDS:
        raise unknown("kind of plot", kind, KINDS)
    return importlib.import_module(f"{__name__}.{kind}")


def objection(kind: str, recordings: Sequence[Recording]) -> str | None:
    """Why a kind does not suit some recordings, or None."""
    module = module_of(kind)
    if len(recordings) < (least := getattr(module, "LEAST_FILES", 1)):
        return f"The plot {kind} needs at least {least} recordings."
    for recording in recordings:
        if reason := module.unsuited(recording) if recording.steps else "it has no steps yet":
            return f"The plot {kind} does not suit {recording.path}: {reason.rstrip('.')}."
    return None


def make_chart(kind: str, request: PlotRequest, size: tuple[float, float | None] | None = None) -> Chart:
    """`size` is in inches. Without a height, the kind chooses one."""
    module = module_of(kind)
    if reason := objection(kind, request.recordings):
        suited = [other for other in KINDS if not objection(other, request.recordings)]
        raise InputError(f"{reason} Kinds that suit: {', '.join(suited) or 'none'}.")
    for option in "name", "smooth", "run", "episode", "at", "over", "optimum", "measure", "log_y":
        if getattr(request, option) is not None and option not in getattr(module, "OPTIONS", ()):
            takers = [other for other in KINDS if option in getattr(module_of(other), "OPTIONS", ())]
            raise InputError(f"The plot {kind} takes no `{option}=`. These do: {', '.join(takers)}.")
    logarithmic = getattr(module, "LOG", "x")
    if request.log and logarithmic is None:
        raise InputError(f"The plot {kind} has no axis that `log=True` suits.")
    with matplotlib.rc_context(STYLE):
        module.draw(request, chart := Chart(size[0]) if size else Chart())
        if request.log and logarithmic:
            for axes in chart.axes:
                as_logarithmic(axes)
        if request.log_y:
            if not chart.axes[0].dataLim.ymax > 0:
                raise InputError("`log_y=True` needs values above 0. For the length of episodes, plot that column.")
            as_logarithmic(chart.axes[0], "y")
        chart.wrap_titles()
        if size and size[1]:
            chart.set_figheight(size[1])
    return chart
