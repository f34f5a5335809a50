"""What was earned as time went on.

That is the return of each episode, or the reward of each step where none has an episode.
"""

from typing import Any

from matplotlib.axes import Axes

from rlsim.analysis.curves import find_series
from rlsim.render.axes import over_time
from rlsim.render.chart import GREY, Chart, PlotRequest
from rlsim.runs.recording import Recording

OPTIONS = ("smooth", "over", "log_y", "optimum")


def unsuited(recording: Recording) -> str | None:
    return None


def _level(axes: Axes, value: float, words: str, style: str) -> None:
    axes.axhline(value, color=GREY, linewidth=1, linestyle=style)
    place: Any = {"xycoords": axes.get_yaxis_transform(), "xytext": (4, -3), "textcoords": "offset points"}
    axes.annotate(words, (0, value), color=GREY, va="top", **place)


def _environment_of(recording: Recording) -> dict[str, Any]:
    return {key: value for key, value in recording.header.identity().items() if key.startswith("environment")}


def draw(request: PlotRequest, chart: Chart) -> None:
    episodic = any(recording.episode_count for recording in request.recordings)
    without = [label for recording, label in request if episodic and not recording.episode_count]
    request = request.of([one for one in request.recordings if one.episode_count or not episodic])
    series = [find_series(recording, "return" if episodic else "reward") for recording in request.recordings]
    axes = over_time(request, chart, series, "return" if episodic else "reward per step")
    if without:
        axes.set_title(f"{axes.get_title('left')}\nnot drawn, as no episode has ended: {'; '.join(without)}")
    solved, *others = {recording.problem.solved for recording in request.recordings}
    if episodic and solved is not None and not others:
        _level(axes, solved, f"solved at {solved:g}", "--")
    if request.optimum:
        from rlsim.exact.solve import optimum_of

        problems = {repr(_environment_of(one)): one for one in request.recordings}
        for optimum in sorted(set(map(optimum_of, problems.values()))):
            _level(axes, optimum, f"optimum {optimum:.4g}", ":")
            chart.record(label="optimum", mean=optimum)
