"""Keeps text from being taken for a formula."""

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def as_text(label: str) -> str:
    """Spreadsheets take a leading apostrophe to mean text. Labels that have one get another, so this can be undone."""
    return f"'{label}" if label.lstrip().startswith(_FORMULA_STARTS) or label.startswith(("'", "\t", "\r")) else label
