"""What each action paid on average.

The true mean stands beside it where the environment knows that.
"""

from typing import cast

import numpy as np

from rlsim.analysis.intervals import Moments, wilson_bounds
from rlsim.analysis.labels import with_unit
from rlsim.analysis.tally import tally
from rlsim.contract.spaces import Discrete
from rlsim.render.axes import MOST_ACTIONS, place_actions
from rlsim.render.chart import BLUE, ORANGE, Chart, PlotRequest
from rlsim.render.ground_truth import true_means
from rlsim.runs.recording import Recording

OPTIONS = ("run",)
LOG = None


def unsuited(recording: Recording) -> str | None:
    if not recording.problem.bandit:
        return "it is not a bandit, so an action's reward is not its value"
    return (
        None if 0 < recording.problem.choices <= MOST_ACTIONS else f"it needs up to {MOST_ACTIONS:,} discrete actions"
    )


def draw(request: PlotRequest, chart: Chart) -> None:
    key = {}
    for axes, recording, label in chart.panels(request):
        space = cast(Discrete, recording.problem.actions)
        run = recording.pick_runs(request.run or 0).start
        visits, means, squares = (rows[run] for rows in tally(recording))
        means = np.where(visits > 0, means, np.nan)
        truth = true_means(recording, run)
        low, high = (
            wilson_bounds(visits, means)
            if recording.problem.binary_rewards
            else Moments(visits, means, squares).bounds()
        )
        places = place_actions(axes, space)
        size = 5 if space.count <= 30 else 2.5
        bars = axes.errorbar(
            places,
            means,
            np.abs([means - low, high - means]),
            fmt="o",
            markersize=size,
            elinewidth=size / 3.5,
            color=BLUE,
        )
        key["average, with its 95% interval"] = bars[0]
        if truth is not None:
            mark = {"markersize": 14 if space.count <= 30 else 5, "markeredgewidth": 1.5}
            key["true mean at the end"] = axes.plot(places, truth, "_", color=ORANGE, zorder=3, **mark)[0]  # type: ignore[arg-type]
        # An interval from two or three visits can be so wide that it would flatten everything else.
        known = np.concatenate([means[visits > 0], [] if truth is None else truth])
        if (reach := np.ptp(known)) > 0:
            axes.set_ylim(*np.clip(axes.get_ylim(), known.min() - reach / 2, known.max() + reach / 2))
        axes.set(title=f"{label}, run {run}", ylabel=with_unit("reward", recording.problem.reward_unit))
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
    chart.key(list(key.values()), list(key))
