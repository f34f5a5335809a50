"""Commands for users to paste."""

import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN = re.compile(r"[\w+=:./-][\w+=:./@-]*")  # means itself in every shell
_PLAIN_IN_QUOTES = re.compile(r'(?:[^"$`%!\\\n]|\\(?=[\w .]))*')  # so does this, between double quotes


def quoted(word: str, windows: bool) -> str:
    """Double quotes work in sh, cmd.exe and PowerShell alike, so they are used wherever they are enough."""
    if _PLAIN.fullmatch(word):
        return word
    if _PLAIN_IN_QUOTES.fullmatch(word):
        return f'"{word}"'
    if not windows:
        return shlex.quote(word)
    doubled = re.sub(r'(\\+)(?=["%]|$)', r"\1\1", word).replace('"', '""')
    return '"' + doubled.replace("%", '"^%"') + '"'  # cmd.exe expands %NAME% even between quotes


def command_line(words: Iterable[object], windows: bool = sys.platform == "win32") -> str:
    return " ".join(quoted(str(word), windows) for word in words)
