"""A report's plots: those that recordings share, and each one's own."""

import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from rlsim.analysis.labels import as_named
from rlsim.contract.errors import InputError, RunError
from rlsim.render.chart import PlotRequest
from rlsim.render.plots import make_chart, module_of, objection, weights
from rlsim.render.plots.map import is_telling
from rlsim.runs.recording import Recording

MOST_SIMULATED = 1_000_000  # steps that one plot or clip may simulate again

_CURVES = ("learning", "evaluation", "regret", "optimal", "column")
_OWN = ("values", "map", "visits", "rewards", "trajectory", "weights")
MOST_CURVES = 16
_BYTES = 3_000_000
# In inches. Text is then 11 pixels or more, on a phone and in a page's column.
_NARROW, _WIDE = 3.7, 5.8


def _svg(kind: str, request: PlotRequest, width: float, number: int) -> str:
    """Inline, so that the page's style sheet can give it dark colours. matplotlib escapes the text."""
    chart = make_chart(kind, request, (width, None))
    chart.set_figheight(chart.get_figheight() - (0.6 if kind != "map" else 0))
    chart.write(file := io.StringIO(), "svg", within_page=number)
    return "<svg" + file.getvalue().partition("<svg")[2]


def fitting(groups: Iterable[list[dict[str, Any]]], left_out: list[str]) -> Iterator[list[dict[str, Any]]]:
    """Each group of plots, without those for which the earlier ones leave no room."""
    room = _BYTES
    for plots in groups:
        kept = []
        for plot in plots:
            if (size := sum(map(len, plot["svgs"]))) <= room:
                room -= size
                kept.append(plot)
            else:
                kind = plot["kind"]
                left_out.append(
                    f"Some plots of the kind {kind}, to keep this page small. `rlsim plot {kind}` draws them."
                )
        yield kept


@attrs.define
class Figures:
    """`everyone` has the recordings from the best down. What is not drawn is added to `left_out`."""

    everyone: PlotRequest
    left_out: list[str]
    _numbers: Iterator[int] = attrs.field(factory=lambda: itertools.count(1))  # no two plots of a page share one

    def _draw(self, kind: str, request: PlotRequest, leading: bool = False) -> Iterator[dict[str, Any]]:
        if objection(kind, request.recordings):
            return
        try:
            svgs = [_svg(kind, request, width, next(self._numbers)) for width in (_NARROW, _WIDE)[: 1 + leading]]
        except (InputError, RunError) as error:
            self.left_out += [f"The plot {kind}: {error}"] if kind != "sweep" else []  # most sets of files are no sweep
            return
        caption = "How random the policy was as each episode ended." if request.name else str(module_of(kind).__doc__)
        yield {"kind": kind, "caption": caption.splitlines()[0], "svgs": svgs}

    def _by_environment(self) -> list[list[Recording]]:
        groups: dict[Any, list[Recording]] = {}
        for recording in self.everyone.recordings:
            if recording.steps:
                groups.setdefault(as_named(recording)[0].get("environment"), []).append(recording)
        return list(groups.values())

    def shared(self) -> Iterator[dict[str, Any]]:
        for group in self._by_environment():
            if len(group) > 2:
                yield from self._draw("sweep", self.everyone.of(group), leading=True)
            if len(group) > MOST_CURVES:
                self.left_out.append(f"The curves of all but the best {MOST_CURVES}.")
            for kind in _CURVES:
                request = attrs.evolve(self.everyone.of(group[:MOST_CURVES]), measure=None, better=None)
                if kind != "column":
                    yield from self._draw(kind, request, leading=True)
                elif able := [
                    one for one in request.recordings if "learning/entropy" in one.reports and one.episode_count
                ]:
                    yield from self._draw(kind, attrs.evolve(request.of(able), name="learning/entropy"), leading=True)

    def _is_worthwhile(self, kind: str, recording: Recording) -> bool:
        if objection(kind, [recording]) or (kind == "map" and not is_telling(recording)):
            return False
        if kind == "weights":
            return recording.runs >= 10 and weights.fields(recording).get("weights", weights.MOST + 1) <= weights.MOST
        simulated = kind in ("map", "rewards", "trajectory") or (kind == "visits" and not recording.problem.bandit)
        if simulated and not recording.keeps_steps and recording.lengths.sum() > MOST_SIMULATED:
            self.left_out.append(
                f"The plot {kind}, whose steps were not kept. `rlsim plot {kind}` simulates them again."
            )
            return False
        return True

    def own(self, recording: Recording) -> Iterator[dict[str, Any]]:
        request = attrs.evolve(self.everyone.of([recording]), measure=None, better=None)
        for kind in _OWN:
            if self._is_worthwhile(kind, recording):
                yield from self._draw(kind, request)
