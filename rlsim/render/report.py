"""`rlsim.report`, and its short form for a notebook."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlsim.analysis.labels import title as title_of
from rlsim.contract.errors import InputError, logger
from rlsim.render.chart import PlotRequest
from rlsim.render.page import Page, data_address, fill
from rlsim.render.plots import make_chart
from rlsim.render.reports.live import keep_current
from rlsim.render.reports.page import ReportOptions, about, contents
from rlsim.runs.recording import Recording, Source, open_all
from rlsim.storage.lock import output


def short_form(recording: Recording) -> str:
    """The result, the learning curve and the settings, with no script and no style sheet."""
    curve = None
    if recording.steps:
        chart = make_chart("learning", PlotRequest([recording], [title_of(recording)]), (5.4, 3.2))
        curve = data_address(chart._repr_png_(), "image/png")
    return fill("short.html", recording=about(recording, title_of(recording)), curve=curve)


def report(
    *recordings: Source | Sequence[Source],
    out: Source | None = None,
    title: str | None = None,
    label: str | Sequence[str] = (),
    measure: str | None = None,
    better: str | None = None,
    watch: bool = False,
    force: bool | None = False,
    plugins: Any = (),
) -> Page:
    """One page on some recordings: which is best, plots, episodes, settings, and the commands that repeat them.

    The result shows in a notebook. `out` is an .html file to write it to. `measure` and `better` are as in `compare`.
    With `watch`, that file follows the recordings as they are written, until Ctrl-C.
    """
    options = ReportOptions(title, label, measure, better)
    if watch and out is None:
        raise InputError("`watch=True` keeps a file current, so it needs `out=`.")
    if watch and out is not None:
        return keep_current(recordings, Path(out), options, bool(force), plugins)
    opened = open_all(recordings, plugins)
    with output(out, (".html",), force, [one.path for one in opened]) as draft:
        filling = contents(opened, options)
        for note in filling["left_out"]:
            logger.warning("Left out of the report: %s", note)
        page = Page(fill("report.html", **filling, following=None).encode())
        if draft:
            draft.write_bytes(page.content)
    return page
