"""Turns what a plugin raises into one message that names the plugin and its author's line."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path

import attrs

from rlsim.contract.errors import InputError

_OURS = Path(__file__).parents[1]


def describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        frame for frame in frames if not frame.filename.startswith(("<attrs", "<frozen", f"{_OURS}/", f"{_OURS}\\"))
    ]
    own = [frame for frame in theirs if "site-packages" not in frame.filename] or theirs
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    if isinstance(error, attrs.exceptions.FrozenError):
        return f"it assigns to self{where}, but a plugin is frozen: keep what changes in its state or memory"
    if isinstance(error, NotImplementedError) and not str(error):
        return f"it does not define {frames[-1].name}()"
    return f"{type(error).__name__}: {error}".rstrip(": .") + where


@contextlib.contextmanager
def blaming(role: str, name: str) -> Iterator[None]:
    """For plugin code that is called before a run."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"The {role} {name} cannot be used: {describe(error)}.") from error
