"""What a kind of plot is asked for, and the figure that it draws on."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from rlsim.contract.errors import InputError
from rlsim.contract.scene import COLOURS
from rlsim.interop.spreadsheets import as_text
from rlsim.render.text import cells, font_families, tolerating_glyphs, wrapped
from rlsim.runs.recording import Recording

INK, GREY, FAINT, PAPER = (COLOURS[name][0] for name in ("ink", "grey", "faint", "paper"))
BLUE, ORANGE = COLOURS["blue"][0], COLOURS["orange"][0]  # "C0" would be looked up later, outside the style
HUES = [COLOURS[name][0] for name in ("blue", "orange", "green", "red", "purple", "sky", "grey", "ink")]
_DASHES = ["-", "--", ":", "-."]
_MOST_PANELS = 12

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(linestyle=_DASHES) * cycler(color=HUES),
    "font.family": font_families(),
    "text.parse_math": False,  # names from a recording are text, whatever dollar signs they hold
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "font.size": 10,
    "figure.titlesize": 10,
    "figure.labelsize": 10,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "image.cmap": "viridis",
    "legend.frameon": False,
    "legend.fontsize": 10,
    "lines.linewidth": 1.5,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], PAPER),
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], GREY),
}


def style_of(number: int) -> dict[str, Any]:
    return {"color": HUES[number % len(HUES)], "linestyle": _DASHES[number // len(HUES) % len(_DASHES)]}


@attrs.frozen
class PlotRequest:
    """The recordings, a label for each, and the options. A kind lists the options that it reads in `OPTIONS`."""

    recordings: list[Recording]
    labels: list[str]
    log: bool = False
    name: str | None = None
    smooth: int | None = None
    run: int | None = None
    episode: int | str | None = None
    at: int | str | None = None
    over: str | None = None
    optimum: bool | None = None
    measure: str | None = None
    better: str | None = None
    log_y: bool | None = None
    styles: list[int] | None = None  # a number for each recording, if it is to look the same as in other plots

    def of(self, recordings: list[Recording]) -> "PlotRequest":
        """For some of them, which keep their labels and styles."""
        places = [self.recordings.index(one) for one in recordings]
        styles = self.styles and [self.styles[place] for place in places]
        return attrs.evolve(self, recordings=recordings, labels=[self.labels[place] for place in places], styles=styles)

    def style(self, recording: Recording) -> dict[str, Any]:
        """Its colour and kind of line."""
        place = self.recordings.index(recording)
        return style_of(self.styles[place] if self.styles else place)

    def colour(self, recording: Recording) -> str:
        """For a panel of its own."""
        return str(self.style(recording)["color"]) if self.styles else BLUE

    def accent(self, recording: Recording) -> str:
        """One that stands out beside that."""
        return INK if self.styles and self.colour(recording) != INK else ORANGE

    def __iter__(self) -> Iterator[tuple[Recording, str]]:
        return zip(self.recordings, self.labels, strict=True)


class Chart(Figure):
    """A matplotlib figure. `data` holds the numbers that are plotted, a dict for each point."""

    def __init__(self, width: float = 6.4) -> None:
        super().__init__(figsize=(width, 4.0), layout="constrained")
        self.data: list[dict[str, Any]] = []

    def record(self, **columns: Any) -> None:
        """Add rows to `data`. A single value stands for a whole column."""
        lists = (np.ravel(values).tolist() for values in np.broadcast_arrays(*columns.values()))
        self.data += [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]

    def panels(self, request: PlotRequest, height: float = 4.0) -> Iterator[tuple[Axes, Recording, str]]:
        """Axes for each recording, one below the other."""
        count = len(request.recordings)
        if count > _MOST_PANELS:
            raise InputError(f"This plot has a panel for each recording, so give at most {_MOST_PANELS}, not {count}.")
        self.set_figheight(height if count == 1 else 0.75 * height * count)
        for axes, (recording, label) in zip(self.subplots(count, squeeze=False).flat, request, strict=True):
            yield axes, recording, label

    @property
    def letters(self) -> int:
        """How many fit on a line."""
        return int(11.5 * self.get_figwidth())

    def wrap_titles(self) -> None:
        titles = [axes._left_title for axes in self.axes]  # type: ignore[attr-defined]
        for title in [*titles, *self.texts, *(text for part in self.subfigs for text in part.texts)]:
            title.set_text(wrapped(title.get_text(), self.letters // max(len(self.subfigs), 1) - 7))

    def key(self, handles: Sequence[Any], labels: Sequence[str]) -> None:
        """A legend below the axes, where it hides nothing."""
        labels = [wrapped(label, self.letters - 7) for label in labels]
        widest = max(cells(line) for label in labels for line in label.split("\n"))
        columns = max(1, min(len(labels), self.letters // (widest + 6)))
        lines = sum(label.count("\n") + 1 for label in labels)
        self.set_figheight(self.get_figheight() + 0.21 * (math.ceil(lines / columns) - 1))
        legend = self.legend(handles, ["key"] * len(labels), loc="outside lower center", ncols=columns)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)  # afterwards, because matplotlib drops a label that starts with an underscore

    def write(self, file: Any, kind: str, within_page: int = 0) -> None:
        """`within_page` numbers an SVG among those of one page, from 1. Its text stays text, and its IDs its own."""
        with matplotlib.rc_context(STYLE), tolerating_glyphs(bool(within_page)):
            matplotlib.rcParams["svg.fonttype"] = "none" if within_page else "path"
            matplotlib.rcParams["svg.hashsalt"] = f"rlsim{within_page}"
            self.savefig(file, format=kind, dpi=150)

    def write_data(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, dict.fromkeys(name for row in self.data for name in row))
            writer.writeheader()
            writer.writerows({name: _cell(value) for name, value in row.items()} for row in self.data)

    def _repr_png_(self) -> bytes:
        self.write(picture := io.BytesIO(), "png")
        return picture.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    return "" if value != value else value
