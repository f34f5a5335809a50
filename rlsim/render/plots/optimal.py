"""The share of steps on which a best action was taken."""

from matplotlib.ticker import PercentFormatter

from rlsim.analysis.curves import find_series
from rlsim.history.history import History
from rlsim.render.axes import over_time
from rlsim.render.chart import Chart, Request

OPTIONS = ("smooth",)


def unsuited(history: History) -> str | None:
    return None if "optimal" in history.problem.info else "its environment does not report which actions are optimal"


def draw(request: Request, chart: Chart) -> None:
    series = [find_series(history, "info/optimal") for history in request.histories]
    axes = over_time(request, chart, series, "share of best actions")
    axes.set_ylim(-0.01, 1.01)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
