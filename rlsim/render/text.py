"""Users' labels in plots, in any script and of any length."""

import contextlib
import re
import unicodedata
import warnings
from collections.abc import Iterator

from matplotlib import font_manager

from rlsim.contract.errors import logger

# For what matplotlib's own font lacks: those of Linux, macOS and Windows.
_FALLBACKS = (
    *("Noto Sans CJK JP", "Source Han Sans", "WenQuanYi Zen Hei", "IPAGothic", "Noto Sans"),
    *("Hiragino Sans", "PingFang SC", "Arial Unicode MS"),
    *("Yu Gothic", "Microsoft YaHei", "Malgun Gothic", "Segoe UI"),
)


def font_families() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _FALLBACKS if name in installed), "sans-serif"]


@contextlib.contextmanager
def tolerating_glyphs(in_browser: bool) -> Iterator[None]:
    """matplotlib warns of each letter that its fonts lack. A browser has its own, and elsewhere once is enough."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    others = [one for one in caught if not re.search("missing from|does not support", str(one.message))]
    if len(others) < len(caught) and not in_browser:
        logger.warning("Some letters are in no installed font, and show as boxes. Install Noto Sans for their script.")
    for one in others:
        warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)


def cells(text: str) -> int:
    """Its width in ordinary letters."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def wrapped(text: str, width: int) -> str:
    """Broken after a space where there is one, and else anywhere."""
    lines = [""]
    for letter in text:
        if letter == "\n":
            lines.append("")
            continue
        if cells(lines[-1] + letter) > width:
            head, space, tail = lines[-1].rpartition(" ")
            lines[-1:] = [head, tail] if space else [tail, ""]
        lines[-1] += letter
    return "\n".join(lines)
