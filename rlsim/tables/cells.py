"""What a column's cells hold. Each function takes an Arrow array: text from a CSV file, or of the table's own type."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsim.contract.spaces import Array

_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null
_MISSING = r"(?i)^(|-|\?|na|n/a|#n/a|nan|null|none)$"
_FIGURES = r"(?i)^(true|false|[-+−]?inf(inity)?|[-+−(\p{Sc}\pZ]*[\d.,'’\pZ]*\d[.,]?(e[-+]?\d+)?[-%)\p{Sc}\pZ]*)$"
_PLAIN = r"(?i)^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_THOUSANDS = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"  # or a fraction
_FRACTION = r"(?i)^[-+−]?\d*MARK\d+(e[-+]?\d+)?$"


def is_text(cells: Any) -> bool:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return not any(test(kind) for test in _NUMERIC)


def trimmed(cells: Any) -> Any:
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def where(cells: Any, pattern: str) -> Array:
    """Which match a pattern, but for their padding."""
    return np.asarray(pc.match_substring_regex(trimmed(cells), pattern).to_numpy(zero_copy_only=False))


def is_missing(label: str) -> bool:
    """For a choice, where "none" and "-" are often real ones."""
    return label.lower() in ("", "na", "n/a", "#n/a", "nan", "null")


def looks_numeric(cells: Any) -> bool:
    """Whether most of those that hold anything are figures, if only in a form such as $1,200 that will be refused."""
    return bool(2 * where(cells, _FIGURES).sum() >= np.sum(~where(cells, _MISSING)))


def decimal_marks(cells: Any) -> set[str]:
    """Those that can be nothing else."""
    certain = ~where(cells, _THOUSANDS)
    return {mark for mark in ".," if (where(cells, _FRACTION.replace("MARK", f"[{mark}]")) & certain).any()}


def ambiguous(cells: Any) -> Array:
    return where(cells, _THOUSANDS)


def _floats(cells: Any) -> Array:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def numbers(cells: Any, decimal: str) -> Array:
    """NaN for a cell that holds no number."""
    if not is_text(cells):
        return _floats(cells)
    cells = cells.cast(pa.string())
    if decimal == ",":  # a point then groups thousands, or is a slip
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    with contextlib.suppress(pa.ArrowInvalid):
        return _floats(cells)
    cells = pc.utf8_lower(trimmed(cells))
    for old, new in ("−", "-"), ("^true$", "1"), ("^false$", "0"):
        cells = pc.replace_substring_regex(cells, old, new)
    return _floats(pc.if_else(pc.match_substring_regex(cells, _PLAIN), cells, "nan"))


def categories(cells: Any) -> tuple[Array, list[Any]]:
    """A code for each cell, and the value of each code."""
    coded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    return coded.indices.to_numpy(), coded.dictionary.to_pylist()


def empty_rows(columns: list[Any]) -> Array:
    """For text."""
    empty = np.ones(len(columns[0]), bool)
    for cells in columns:
        empty &= pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0
        if not empty.any():
            break
    return empty
