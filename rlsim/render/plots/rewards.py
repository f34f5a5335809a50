"""How rewards are spread.

They are those of the environment's own named sources, or else those that each action paid.
"""

from typing import Any, cast

import numpy as np

from rlsim.analysis.actions import sample_rewards
from rlsim.analysis.labels import with_unit
from rlsim.analysis.tally import tally
from rlsim.contract.errors import unknown
from rlsim.contract.spaces import Array, Discrete
from rlsim.render.axes import name_ticks
from rlsim.render.chart import Chart, PlotRequest
from rlsim.render.density import density
from rlsim.render.ground_truth import reward_samples
from rlsim.render.plots.values import unsuited as unsuited
from rlsim.runs.recording import Recording

OPTIONS = ("name", "run")
LOG = None

_MOST = 12  # actions
_FEWEST = 15  # distinct rewards that make a density


def _paid(recording: Recording, run: int) -> tuple[list[str], list[Array], Array]:
    """The most played actions' names, samples of their rewards, and the means of all their rewards."""
    space = cast(Discrete, recording.problem.actions)
    (visits, means, _) = (rows[run] for rows in tally(recording))
    actions = np.sort(np.argsort(-visits, kind="stable")[: min(_MOST, np.count_nonzero(visits))])
    names = [space.label(action) for action in actions.tolist()]
    return names, sample_rewards(recording, run, actions, visits), means[actions]


def draw(request: PlotRequest, chart: Chart) -> None:
    if request.name not in (None, "actions"):
        raise unknown("choice of `name=` for this plot called", str(request.name), ["actions"])
    key: dict[str, Any] = {}
    for axes, recording, label in chart.panels(request):
        run, problem = recording.pick_runs(request.run or 0).start, recording.problem
        colour = request.colour(recording)
        if offered := {} if request.name else reward_samples(recording, run):
            names, samples = list(offered), list(offered.values())
            means = np.array([sample.mean() for sample in samples])
            axes.set(title=label, xlabel=f"source, {len(samples[0]):,} draws from each")
        else:
            names, samples, means = _paid(recording, run)
            which = f", the {len(names)} most played" if len(names) < problem.choices else ""
            axes.set(title=f"{label}, run {run}", xlabel=(getattr(problem.actions, "name", "") or "action") + which)
        for place, (name, sample, mean) in enumerate(zip(names, samples, means, strict=True)):
            rewards, counts = np.unique(sample, return_counts=True)
            if len(rewards) < _FEWEST:
                half = 0.42 * counts / len(sample)
                key["share of one reward"] = axes.hlines(rewards, place - half, place + half, colour, linewidth=2.5)
                chart.record(label=label, name=name, mean=mean, reward=rewards, share=counts / len(sample))
                continue
            rewards, heights = density(sample)
            half = 0.42 * heights / heights.max()
            key["density"] = axes.fill_betweenx(
                rewards, place - half, place + half, color=colour, alpha=0.45, linewidth=0.8
            )
            chart.record(label=label, name=name, mean=mean, reward=rewards, density=heights)
        key["mean"] = axes.plot(means, "o", color=request.accent(recording), markersize=5)[0]
        name_ticks(axes, names)
        axes.set_ylabel(with_unit("reward", problem.reward_unit))
    chart.key(list(key.values()), list(key))
