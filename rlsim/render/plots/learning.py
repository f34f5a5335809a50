"""What was earned as time went on.

That is the return of each episode, or the reward of each step where no episode has ended.
"""

from rlsim.analysis.curves import find_series
from rlsim.render.axes import over_time
from rlsim.render.chart import GREY, Chart, PlotRequest
from rlsim.runs.recording import Recording

OPTIONS = ("smooth",)


def unsuited(recording: Recording) -> str | None:
    return None


def draw(request: PlotRequest, chart: Chart) -> None:
    episodic = all(recording.episode_count for recording in request.recordings)
    series = [find_series(recording, "return" if episodic else "reward") for recording in request.recordings]
    axes = over_time(request, chart, series, "return" if episodic else "reward per step")
    solved, *others = {recording.problem.solved for recording in request.recordings}
    if episodic and solved is not None and not others:
        axes.axhline(solved, color=GREY, linewidth=1, linestyle="--")
        place = {"xycoords": axes.get_yaxis_transform(), "xytext": (4, -3), "textcoords": "offset points"}
        axes.annotate(f"solved at {solved:g}", (0, solved), color=GREY, fontsize=9, va="top", **place)  # type: ignore[arg-type]
