"""One page on some recordings, and its short form for a notebook."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from rlsim.analysis.comparison import Comparison, comparison_of
from rlsim.analysis.formatting import counted, describe_settings, describe_size
from rlsim.analysis.labels import as_named, labels_for, title
from rlsim.contract.errors import InputError, RunError, logger
from rlsim.render.chart import Chart, PlotRequest
from rlsim.render.clip import Clip, spread
from rlsim.render.commands import commands
from rlsim.render.page import Page, data_address, fill
from rlsim.render.plots import make_chart, module_of, objection, weights
from rlsim.render.plots import map as plots_map
from rlsim.render.viewer import pack
from rlsim.runs.recording import Recording, Source, open_all
from rlsim.storage.lock import output

_MOST_FILES = 200
_SHOWN_APART = 4  # recordings that get their own plots, and episodes to watch
_TOGETHER = ("learning", "evaluation", "regret", "optimal", "sweep", "column")
_APART = ("map", "visits", "values", "rewards", "trajectory", "weights")
_MOST_SIMULATED = 1_000_000  # steps that one plot or clip may simulate again
_EPISODES = 5
_STRETCH = 100
_FOLDERS = re.compile(r"(?<![\w.])(?:[A-Za-z]:)?[/\\](?:[^/\\\n]+[/\\])+")  # of an absolute path
_ADVICE = re.compile(r"(?<=\.) [^.]*`.*")  # the sentences that name options
_PLOT_BYTES = 2_000_000
_CLIP_BYTES = 2_200_000


def _about(recording: Recording, label: str) -> dict[str, Any]:
    notes = {"live": ["It was still being written."], "killed": ["Its writer was killed."]}.get(recording.status, [])
    if not recording.complete:
        notes.append(f"It stops short of its {recording.header.budget}.")
    return {
        "label": label,
        "file": recording.path.name,
        "facts": describe_size(recording),
        "lines": recording.summary().lines + notes,
        "settings": list(describe_settings(recording.header)),
    }


def _worthwhile(kind: str, recording: Recording) -> bool:
    if kind == "map" and not plots_map.is_telling(recording):
        return False
    if kind == "weights":
        return recording.runs >= 10 and weights.fields(recording).get("weights", weights.MOST + 1) <= weights.MOST
    simulated = kind in ("map", "rewards", "trajectory") or (kind == "visits" and not recording.problem.bandit)
    return not (simulated and not recording.keeps_steps and recording.lengths.sum() > _MOST_SIMULATED)


def _requests(everyone: PlotRequest) -> Iterator[tuple[str, PlotRequest]]:
    """Recordings of one environment share their curves."""
    groups: dict[Any, list[tuple[Recording, str]]] = {}
    for recording, label in everyone:
        groups.setdefault(as_named(recording)[0].get("environment"), []).append((recording, label))
    for kind, group in itertools.product(_TOGETHER, groups.values()):
        recordings, labels = map(list, zip(*group, strict=True))
        if kind == "sweep" and len(recordings) <= _SHOWN_APART:  # so few are told apart in the curves
            continue
        if kind == "sweep":
            yield kind, PlotRequest(recordings, labels, measure=everyone.measure)
        elif kind != "column":
            yield kind, PlotRequest(recordings, labels)
        elif all("learning/entropy" in one.reports and one.episode_count for one in recordings):
            yield kind, PlotRequest(recordings, labels, name="learning/entropy")
    for kind, (recording, label) in itertools.product(_APART, list(everyone)[:_SHOWN_APART]):
        if _worthwhile(kind, recording):
            yield kind, PlotRequest([recording], [label])


def _svg(chart: Chart) -> str:
    """Inline, so that the page's style sheet can give it dark colours. matplotlib escapes the text."""
    chart.set_figheight(chart.get_figheight() * 0.88)
    chart.write(file := io.StringIO(), "svg", live_text=True)
    return "<svg" + file.getvalue().partition("<svg")[2]


def _plots(everyone: PlotRequest, left_out: list[str]) -> Iterator[dict[str, str]]:
    budget = _PLOT_BYTES
    for kind, request in _requests(everyone):
        if objection(kind, request.recordings):
            continue
        try:
            svg = _svg(make_chart(kind, request, (5.4, None)))
        except (InputError, RunError) as error:
            left_out += [f"The plot {kind}: {error}"] if kind != "sweep" else []  # most sets of files are no sweep
            continue
        if len(svg) > budget:
            left_out.append(f"The plot {kind} is too large for this page. `rlsim plot {kind}` draws it.")
            continue
        budget -= len(svg)
        caption = "The policy's entropy as each episode ended." if request.name else str(module_of(kind).__doc__)
        yield {"kind": kind, "caption": caption.splitlines()[0], "svg": svg}


def _clips(recording: Recording, label: str, count: int, left_out: list[str]) -> Iterator[Clip]:
    """What lies far beyond a snapshot takes long to rebuild, so that is left to `rlsim replay`."""
    for episode, steps in spread(recording, 0, count, _STRETCH):
        reader = recording.reader
        near = not reader.snapshot_steps or steps.start - reader.snapshot_before(steps.start)[1] <= _MOST_SIMULATED
        if near or recording.keeps_steps:
            yield attrs.evolve(Clip.cut(recording, label, 0, episode, steps), explained=near)
        if not near:
            what = "policy's scores in the later episodes" if recording.keeps_steps else "later episodes"
            left_out.append(f"The {what} of {label}, which take long to simulate again. `rlsim replay` shows them.")


def _clip_rows(everyone: PlotRequest, left_out: list[str]) -> list[tuple[str, list[str]]]:
    """Each reel has a clip of each recording, from the same share of the way through its first run."""
    watched = list(everyone)[:_SHOWN_APART]
    count = _EPISODES if len(watched) <= 2 else 3
    columns = []
    for recording, label in watched:
        try:
            clips = list(_clips(recording, label, count, left_out))
            columns += [[pack(clip, _CLIP_BYTES // (count * len(watched))) for clip in clips]] if clips else []
        except (InputError, RunError) as error:
            left_out.append(f"The episodes of {label}: {error}")
    count = max(map(len, columns), default=0)
    shares = [index / max(1, count - 1) for index in range(count)]
    names = [{0.0: "first", 1.0: "last"}.get(share, f"{share:.0%}") for share in shares]
    return [
        (name, [one[round(share * (len(one) - 1))] for one in columns])
        for name, share in zip(names, shares, strict=True)
    ]


def _without_folders(message: str) -> str:
    """A report is for others, who should not learn this machine's folders."""
    return _FOLDERS.sub("", message)


def _comparison(everyone: PlotRequest) -> Comparison | None:
    """Of recordings that one measure fits. If that was asked for, it must."""
    try:
        named = {label: recording for recording, label in everyone}
        return comparison_of(named, everyone.measure, everyone.better) if len(named) > 1 or everyone.measure else None
    except InputError:
        if everyone.measure:
            raise
        return None


def _page(recordings: Sequence[Recording], labels: Sequence[str], measure: str | None, better: str | None) -> Page:
    if len(recordings) > _MOST_FILES:
        raise InputError(
            f"A report covers at most {_MOST_FILES} recordings, not {len(recordings):,}. Try `rlsim compare`."
        )
    everyone = PlotRequest(list(recordings), list(labels), measure=measure, better=better)
    comparison = _comparison(everyone)
    left_out = list[str]()
    left_out += (
        [f"Episodes and plots of single recordings, after the first {_SHOWN_APART}."]
        if len(labels) > _SHOWN_APART
        else []
    )
    page = fill(
        "report.html",
        title=" against ".join(labels) if len(labels) <= 2 else counted(len(labels), "recording"),
        recordings=[_about(recording, label) | {"commands": commands(recording)} for recording, label in everyone],
        comparison=comparison,
        verdicts=[_ADVICE.sub("", note) for note in comparison.notes] if comparison else [],
        plots=list(_plots(everyone, left_out)),
        reels=_clip_rows(everyone, left_out),
        left_out=dict.fromkeys(_without_folders(note) for note in left_out),
    )
    for note in dict.fromkeys(left_out):
        logger.warning("Left out of the report: %s", note)
    return Page(page.encode())


def short_form(recording: Recording) -> str:
    """The result, the learning curve and the settings, with no script and no style sheet."""
    curve = None
    if recording.steps:
        chart = make_chart("learning", PlotRequest([recording], [title(recording)]), (5.4, 3.2))
        curve = data_address(chart._repr_png_(), "image/png")
    return fill("short.html", recording=_about(recording, title(recording)), curve=curve)


def report(
    *recordings: Source | Sequence[Source],
    out: Source | None = None,
    label: str | Sequence[str] = (),
    measure: str | None = None,
    better: str | None = None,
    force: bool | None = False,
    plugins: Any = (),
) -> Page:
    """One page on some recordings: results, plots, episodes to watch, settings, and the commands that repeat them.

    The result shows in a notebook. `out` is an .html file to write it to. `measure` and `better` are as in `compare`.
    """
    opened = open_all(recordings, plugins)
    with output(out, (".html",), force, [one.path for one in opened]) as draft:
        page = _page(opened, labels_for(opened, label), measure, better)
        if draft:
            draft.write_bytes(page.content)
    return page
