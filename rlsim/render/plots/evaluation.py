"""The mean return of greedy test episodes during training."""

from rlsim.analysis.curves import Series
from rlsim.render.axes import over_time
from rlsim.render.chart import Chart, PlotRequest
from rlsim.runs.recording import Recording

OPTIONS = ("log_y",)


def unsuited(recording: Recording) -> str | None:
    every = recording.header.evaluate_every
    return None if every and every <= recording.steps else "it has no test episodes, which `evaluate_every=` records"


def draw(request: PlotRequest, chart: Chart) -> None:
    series = [Series("test return", "step", "evaluations", one.problem.reward_unit) for one in request.recordings]
    over_time(request, chart, series, "return of greedy test episodes")
