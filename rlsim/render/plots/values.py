"""What each action paid on average.

The true mean stands beside it where the environment knows that.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rlsim.analysis.intervals import Moments, wilson_bounds
from rlsim.analysis.labels import with_unit
from rlsim.contract.spaces import Array
from rlsim.render.axes import MOST_ACTIONS, name_ticks, place_actions
from rlsim.render.best_action import Standings
from rlsim.render.chart import INK, Chart, PlotRequest
from rlsim.runs.recording import Recording

OPTIONS = ("run",)
LOG = None

_MOST_NAMED = 12


def unsuited(recording: Recording) -> str | None:
    if not recording.problem.bandit:
        return "it is not a bandit, so an action's reward is not its value"
    return (
        None if 0 < recording.problem.choices <= MOST_ACTIONS else f"it needs up to {MOST_ACTIONS:,} discrete actions"
    )


def _shown(standings: Standings, axes: Axes) -> tuple[Array, Array]:
    """Some actions and their places. Where there are too many to name, those are the best few and the choice."""
    space = standings.space
    if space.count <= _MOST_NAMED or (len(space.coordinates) == 1 and not space.labels):
        return np.arange(space.count), place_actions(axes, space)
    best = standings.ranking[:_MOST_NAMED]
    actions = best if standings.choice in best else np.append(best[:-1], standings.choice)
    name_ticks(axes, [space.label(action) for action in actions.tolist()])
    axes.set_xlabel(f"{space.name or 'action'}: the best of {space.count:,}")
    return actions, np.arange(len(actions))


def _panel(request: PlotRequest, chart: Chart, axes: Axes, recording: Recording, label: str) -> dict[str, Any]:
    """Returns its part of the legend."""
    run = recording.pick_runs(request.run or 0).start
    standings = Standings.of(recording, run)
    space, truth = standings.space, standings.truth
    visits, means, squares = standings.played
    means = np.where(visits > 0, means, np.nan)
    binary = recording.problem.binary_rewards
    low, high = wilson_bounds(visits, means) if binary else Moments(visits, means, squares).bounds()
    chart.record(
        label=label,
        action=np.arange(space.count) + space.start,
        name=[space.label(action) for action in range(space.count)],
        visits=visits,
        mean=means,
        low=low,
        high=high,
        true_mean=np.nan if truth is None else truth,
    )
    shown, places = _shown(standings, axes)
    size = 5 if len(shown) <= 30 else 2.5
    errors = np.abs([means - low, high - means])[:, shown]
    dots: Any = {"markersize": size, "elinewidth": size / 3.5, "color": request.colour(recording)}
    key = {"average, with its 95% interval": axes.errorbar(places, means[shown], errors, fmt="o", **dots)[0]}

    def mark(action: int, height: float, marker: str, name: str, **style: Any) -> None:
        line = axes.plot(places[shown == action], height, marker, markersize=11, zorder=4, color=INK, **style)
        key[f"{name}: {space.label(action)}" if len(request.recordings) == 1 else name] = line[0]

    if truth is not None:
        dashes: Any = {"markersize": 2.5 * size, "markeredgewidth": 1.5, "color": request.accent(recording)}
        key["true mean at the end"] = axes.plot(places, truth[shown], "_", zorder=3, **dashes)[0]
        mark(standings.ranking[0], truth[standings.ranking[0]], "*", "truly best")
    mark(standings.choice, means[standings.choice], "o", "most played", fillstyle="none")
    # An interval from two or three visits can be so wide that it would flatten everything else.
    known = np.concatenate([means[shown], [] if truth is None else truth[shown]])
    if (reach := np.nanmax(known) - np.nanmin(known)) > 0:
        axes.set_ylim(*np.clip(axes.get_ylim(), np.nanmin(known) - reach / 2, np.nanmax(known) + reach / 2))
    axes.set(title=f"{label}, run {run}", ylabel=with_unit("reward", recording.problem.reward_unit))
    return key


def draw(request: PlotRequest, chart: Chart) -> None:
    key: dict[str, Any] = {}
    for panel in chart.panels(request):
        key |= _panel(request, chart, *panel)
    chart.key(list(key.values()), list(key))
