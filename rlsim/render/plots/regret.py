"""The expected reward lost by not taking the best action."""

from rlsim.analysis.curves import find_series
from rlsim.render.axes import over_time
from rlsim.render.chart import Chart, PlotRequest
from rlsim.runs.recording import Recording

OPTIONS = ("log_y",)


def unsuited(recording: Recording) -> str | None:
    return None if "regret" in recording.problem.info else "its environment reports no regret"


def draw(request: PlotRequest, chart: Chart) -> None:
    series = [find_series(recording, "info/regret") for recording in request.recordings]
    over_time(request, chart, series, "cumulative regret", cumulative=True)
