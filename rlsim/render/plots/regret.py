"""The expected reward lost by not taking the best action."""

from rlsim.analysis.curves import find_series
from rlsim.history.history import History
from rlsim.render.axes import over_time
from rlsim.render.chart import Chart, Request


def unsuited(history: History) -> str | None:
    return None if "regret" in history.problem.info else "its environment reports no regret"


def draw(request: Request, chart: Chart) -> None:
    series = [find_series(history, "info/regret") for history in request.histories]
    over_time(request, chart, series, "cumulative regret", cumulative=True)
