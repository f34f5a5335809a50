"""On a bandit that shows nothing: which action is best, which the learner settled on, and whether its data can tell."""

from typing import Self

import attrs
import numpy as np

from rlsim.analysis.formatting import counted
from rlsim.analysis.intervals import Interval, Moments
from rlsim.analysis.statistics import gap_of_moments
from rlsim.analysis.tally import Tally, tally
from rlsim.contract.spaces import Array, Discrete
from rlsim.render.axes import MOST_ACTIONS
from rlsim.render.ground_truth import true_means
from rlsim.runs.recording import Recording


def has_best_action(recording: Recording) -> bool:
    problem = recording.problem
    return problem.bandit and problem.observations == Discrete(1) and 1 < problem.choices <= MOST_ACTIONS


@attrs.frozen(eq=False)
class Standings:
    """Of one run's actions."""

    space: Discrete
    played: Tally
    truth: Array | None  # the means, if the environment knows them and they do not depend on what is observed

    @classmethod
    def of(cls, recording: Recording, run: int) -> Self:
        assert isinstance(recording.problem.actions, Discrete)
        truth = true_means(recording, run) if recording.problem.observations == Discrete(1) else None
        return cls(recording.problem.actions, Tally(*(rows[run] for rows in tally(recording))), truth)

    @property
    def choice(self) -> int:
        """The most played."""
        return int(self.played.visits.argmax())

    @property
    def ranking(self) -> Array:
        """The best first: in truth, or else by their averages. The choice wins a tie."""
        averages = np.where(self.played.visits > 0, self.played.means, -np.inf)
        means = averages if self.truth is None else self.truth
        rounded = np.round(means / (np.abs(means[np.isfinite(means)]).max() or 1), 12)
        return np.lexsort([-self.played.visits, -rounded])

    def _moments(self, action: int) -> Moments:
        return Moments(*(values[action] for values in self.played))

    def _evidence(self, rival: int) -> str:
        ours, theirs = self._moments(self.choice), self._moments(rival)
        names = self.space.label(self.choice), self.space.label(rival)
        if min(ours.count, theirs.count) < 2:
            plays = counted(int(theirs.count), "time")
            return f"The data cannot tell {names[0]} from {names[1]}, which was played {plays}."
        gap = gap_of_moments(ours, theirs)
        verdict = "can tell" if gap.low * gap.high > 0 else "cannot tell"
        return (
            f"The data {verdict} {names[0]} from {names[1]}: over {ours.count:,} and {theirs.count:,} plays, the "
            f"first's average less the second's is {Interval(gap.mean, gap.low, gap.high)}."
        )

    def sentences(self) -> list[str]:
        best, second = self.ranking[:2].tolist()
        noun = self.space.name or "action"
        chosen = self.space.label(self.choice)
        if self.truth is None:
            first = (
                f"The {noun} with the highest average reward is {self.space.label(best)}. The most played is {chosen}."
            )
        elif best == self.choice:
            first = f"The learner mostly chose the truly best {noun}, {chosen}, whose mean is {self.truth[best]:,.5g}."
        else:
            first = (
                f"The truly best {noun} is {self.space.label(best)}, with a mean reward of {self.truth[best]:,.5g}. "
                f"The learner chose {chosen} most often, whose mean is {self.truth[self.choice]:,.5g}."
            )
        return [first, self._evidence(second if best == self.choice else best)]
