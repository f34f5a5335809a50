"""Puts a report together."""

import re
from collections.abc import Sequence
from typing import Any

import attrs

from rlsim.analysis.comparison import Comparison, comparison_of
from rlsim.analysis.formatting import describe_settings, describe_size
from rlsim.analysis.labels import labels_for
from rlsim.contract.errors import InputError, RunError
from rlsim.render.best_action import Standings, has_best_action
from rlsim.render.chart import HUES, PlotRequest, style_of
from rlsim.render.reports import answer
from rlsim.render.reports.commands import commands
from rlsim.render.reports.episodes import reels
from rlsim.render.reports.figures import Figures, fitting
from rlsim.render.reports.illustrations import illustrations
from rlsim.runs.recording import Recording

_MOST_FILES = 200
_MOST_ILLUSTRATED = 24  # recordings that get their own plots and episodes
_FOLDERS = re.compile(r"(?<![\w.])(?:[A-Za-z]:)?[/\\](?:[^/\\\n]+[/\\])+")  # of an absolute path


def about(recording: Recording, label: str) -> dict[str, Any]:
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


def _findings(recording: Recording) -> list[str]:
    if not (has_best_action(recording) and recording.steps):
        return []
    try:
        first, second = Standings.of(recording, 0).sentences()
    except (InputError, RunError):  # it would have to be simulated, and cannot be
        return []
    return [f"In the first run, {first[0].lower()}{first[1:]}" if recording.runs > 1 else first, second]


@attrs.frozen
class ReportOptions:
    title: str | None
    label: str | Sequence[str]
    measure: str | None
    better: str | None


def _comparison(named: dict[str, Recording], options: ReportOptions) -> Comparison | None:
    """Of recordings that one measure fits. If that was asked for, it must."""
    try:
        return comparison_of(named, options.measure, options.better) if len(named) > 1 or options.measure else None
    except InputError:
        if options.measure:
            raise
        return None


def contents(recordings: Sequence[Recording], options: ReportOptions) -> dict[str, Any]:
    """What the template report.html is filled with."""
    if len(recordings) > _MOST_FILES:
        raise InputError(
            f"A report covers at most {_MOST_FILES} recordings, not {len(recordings):,}. Try `rlsim compare`."
        )
    given = labels_for(recordings, options.label)
    labels = [f"{label} ({place + 1})" if given.count(label) > 1 else label for place, label in enumerate(given)]
    named = dict(zip(labels, recordings, strict=True))
    comparison = _comparison(named, options)
    order = list(dict.fromkeys([*(entry.name for entry in (comparison.entries if comparison else ())), *labels]))
    ranked = [named[label] for label in order]
    everyone = PlotRequest(
        ranked, order, measure=options.measure, better=options.better, styles=list(range(len(order)))
    )
    left_out = [f"Plots and episodes of all but the best {_MOST_ILLUSTRATED}."] * (len(order) > _MOST_ILLUSTRATED)
    with illustrations(everyone.of(ranked[:_MOST_ILLUSTRATED])) as under_way:
        shared = list(Figures(everyone, left_out).shared())
        drawn = list(under_way)
    shared, *own = fitting([shared, *(one.plots for one in drawn)], left_out)
    left_out += [note for one in drawn for note in one.left_out]
    details = [
        about(recording, label)
        | {
            "findings": _findings(recording),
            "colour": style_of(place)["color"],
            "dashed": place >= len(HUES),
            "plots": own[place] if place < len(own) else [],
            "commands": commands(recording),
            "provenance": recording.header.provenance,
        }
        for place, (recording, label) in enumerate(everyone)
    ]
    return {
        "title": options.title or answer.default_title(ranked, order),
        "verdict": comparison and answer.verdict(comparison),
        "ranking": list(answer.ranking(comparison)) if comparison else [],
        "explanation": list(answer.explanation(comparison)) if comparison else [],
        "plots": shared,
        "recordings": details,
        "reels": reels([one.clips for one in drawn]),
        "left_out": list(dict.fromkeys(_FOLDERS.sub("", note) for note in left_out)),  # a report is for others
    }
