"""Each recording's own plots and episodes, which take most of a report's time. Many are drawn in worker processes."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rlsim.analysis.labels import plugin_classes
from rlsim.render.chart import PlotRequest
from rlsim.render.reports.episodes import clips_of
from rlsim.render.reports.figures import Figures
from rlsim.runs.processes import mapper
from rlsim.runs.recording import Recording

_RECORDINGS_A_WORKER = 3  # that make it worth starting one
_PLOT_NUMBERS = 1000  # that are set aside for each recording, after those of the shared plots


class Illustration(NamedTuple):
    plots: list[dict[str, Any]]
    clips: list[str]
    left_out: list[str]


def _illustration(places: int, place: int, source: Recording | Path, label: str) -> Illustration:
    recording = source if isinstance(source, Recording) else Recording(source)
    left_out: list[str] = []
    request = PlotRequest([recording], [label], styles=[place])
    plots = list(Figures(request, left_out, itertools.count(_PLOT_NUMBERS * (place + 1))).own(recording))
    return Illustration(plots, clips_of(recording, label, place, places, left_out), left_out)


def _is_the_same_elsewhere(recording: Recording) -> bool:
    """A plugin that runs in Python may need what only this process has, such as an environment that it registered."""
    if recording.status != "closed" or not plugin_classes(recording) or recording.experiment.changes():
        return False
    return all(ref.distribution and ref.base is None and ref.cls.compiled for ref in recording.experiment.refs.values())


@contextlib.contextmanager
def illustrations(ranked: PlotRequest) -> Iterator[Iterator[Illustration]]:
    """They may be drawn while the block does something else."""
    recordings = ranked.recordings
    workers = len(recordings) // _RECORDINGS_A_WORKER if all(map(_is_the_same_elsewhere, recordings)) else 0
    with mapper(workers) as mapped:
        sources = recordings if mapped is map else [one.path for one in recordings]
        yield mapped(functools.partial(_illustration, len(recordings)), range(len(recordings)), sources, ranked.labels)
