"""What was earned as time went on.

That is the return of each episode, or the reward of each step where no episode has ended.
"""

from rlsim.analysis.curves import find_series
from rlsim.history.history import History
from rlsim.render.axes import over_time
from rlsim.render.chart import GREY, Chart, Request

OPTIONS = ("smooth",)


def unsuited(history: History) -> str | None:
    return None


def draw(request: Request, chart: Chart) -> None:
    episodic = all(history.counts.episodes for history in request.histories)
    series = [find_series(history, "return" if episodic else "reward") for history in request.histories]
    axes = over_time(request, chart, series, "return" if episodic else "reward per step")
    solved, *others = {history.problem.solved for history in request.histories}
    if episodic and solved is not None and not others:
        axes.axhline(solved, color=GREY, linewidth=1, linestyle="--")
        place = {"xycoords": axes.get_yaxis_transform(), "xytext": (4, -3), "textcoords": "offset points"}
        axes.annotate(f"solved at {solved:g}", (0, solved), color=GREY, fontsize=9, va="top", **place)  # type: ignore[arg-type]
