"""Any recorded number over time."""

from rlsim.analysis.curves import all_series, find_series
from rlsim.contract.errors import InputError
from rlsim.history.history import History
from rlsim.render.axes import over_time
from rlsim.render.chart import Chart, Request

OPTIONS = ("name", "smooth")


def unsuited(history: History) -> str | None:
    return None


def draw(request: Request, chart: Chart) -> None:
    if request.name is None:
        names = dict.fromkeys(series.name for series in all_series(request.histories[0]))
        raise InputError(f"Say which number with --name. Choose from: {', '.join(names)}.")
    series = [find_series(history, request.name) for history in request.histories]
    over_time(request, chart, series, series[0].name)
