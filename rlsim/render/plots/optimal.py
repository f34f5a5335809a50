"""The share of steps on which a best action was taken."""

from matplotlib.ticker import PercentFormatter

from rlsim.analysis.curves import find_series
from rlsim.render.axes import over_time
from rlsim.render.chart import Chart, PlotRequest
from rlsim.runs.recording import Recording

OPTIONS = ("smooth", "over", "log_y")


def unsuited(recording: Recording) -> str | None:
    return None if "optimal" in recording.problem.info else "its environment does not report which actions are optimal"


def draw(request: PlotRequest, chart: Chart) -> None:
    series = [find_series(recording, "info/optimal") for recording in request.recordings]
    axes = over_time(request, chart, series, "share of best actions")
    axes.set_ylim(-0.01, 1.01)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
