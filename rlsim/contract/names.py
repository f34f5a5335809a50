"""The names of a table's columns and categories, in the one form by which they are matched."""

import contextlib
import re
import unicodedata
from decimal import Decimal

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)", re.ASCII)


def _tidy(text: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(text)).replace("\0", " ").split())


def column_name(text: object) -> str:
    """Case and padding do not count. In a feature's name, = parts the column from its category."""
    return _tidy(text).lower().replace("=", ":")


def as_number(label: str) -> Decimal | None:
    with contextlib.suppress(ArithmeticError):
        return Decimal(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None
    return None


def category(value: object) -> str:
    """Padding does not count, and 2, 2.0 and 2,00 are the same."""
    label = "" if value is None else _tidy(value)
    if label.lower() in ("true", "false"):
        return label.lower()
    if (number := as_number(label)) is None:
        return label
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def likeness(label: str) -> str:
    """What categories share that may be one, typed in two ways."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".,;")


def feature_name(column: str, label: str) -> str:
    return f"{column}={label}"
