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


def _filled(cells: Any, value: Any) -> Any:
    return cells.fill_null(value) if cells.null_count else cells


def _array(cells: Any) -> Array:
    """Arrow's own `to_numpy` imports pandas, which takes longer than most tables do."""
    return np.from_dlpack(cells.cast(pa.uint8())).view(bool) if cells.type == pa.bool_() else np.from_dlpack(cells)


def trimmed(cells: Any) -> Any:
    return pc.utf8_trim_whitespace(_filled(cells.cast(pa.string()), ""))


def where(cells: Any, pattern: str) -> Array:
    """Which match a pattern, but for their padding."""
    return _array(pc.match_substring_regex(trimmed(cells), pattern))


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
    return _array(_filled(cells.cast(pa.float64(), safe=False), np.nan))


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
    coded = _filled(cells.cast(pa.string()), "").dictionary_encode()
    return _array(coded.indices), coded.dictionary.to_pylist()


def empty_rows(columns: list[Any]) -> Array:
    """For text."""
    empty = np.ones(len(columns[0]), bool)
    for cells in columns:
        empty &= (_array(pc.binary_length(cells)) == 0) | _array(pc.ascii_is_space(cells))
        if not empty.any():
            break
    return empty
