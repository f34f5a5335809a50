"""Any recorded number over time."""

from rlsim.analysis.curves import all_series, find_series
from rlsim.contract.errors import InputError
from rlsim.render.axes import over_time
from rlsim.render.chart import Chart, PlotRequest
from rlsim.runs.recording import Recording

OPTIONS = ("name", "smooth", "over", "log_y")


def unsuited(recording: Recording) -> str | None:
    return None


def draw(request: PlotRequest, chart: Chart) -> None:
    if request.name is None:
        names = dict.fromkeys(series.name for series in all_series(request.recordings[0]))
        raise InputError(f"Say which number with `name=`. Choose from: {', '.join(names)}.")
    series = [find_series(recording, request.name) for recording in request.recordings]
    over_time(request, chart, series, series[0].name)
