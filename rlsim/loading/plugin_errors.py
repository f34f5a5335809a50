"""Turns what a plugin raises into one message that names the plugin and its author's line."""

import contextlib
import itertools
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import attrs

from rlsim.contract.errors import InputError
from rlsim.contract.rows import DtypeMismatch, ShapeMismatch
from rlsim.loading.lint import FROZEN

_OURS = Path(__file__).parents[1]
_STANDARD = Path(traceback.__file__).parent


def _in_contract(frame: traceback.FrameSummary) -> bool:
    return Path(frame.filename).parent == _OURS / "contract"


def describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        frame
        for frame in frames
        if not frame.filename.startswith(("<attrs", "<frozen"))
        and not Path(frame.filename).is_relative_to(_OURS)
        and Path(frame.filename).parent not in (_STANDARD, _STANDARD / "importlib", _STANDARD / "importlib/metadata")
    ]
    own = [frame for frame in theirs if "site-packages" not in frame.filename] or theirs
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg} ({Path(error.filename).name}, line {error.lineno})"
    if isinstance(error, DtypeMismatch | ShapeMismatch):
        how = "is an int in one run and a float in another" if isinstance(error, DtypeMismatch) else "changes its shape"
        return f"what start() or save() gives for {error.args[0]} {how}. Give it the same type and shape every time"
    if isinstance(error, InputError):  # which is already in the user's terms
        return str(error).rstrip(".")
    if isinstance(error, SystemExit):
        return f"it exits with {error.code!r}{where}"
    if isinstance(error, attrs.exceptions.FrozenError):
        return f"it assigns to self{where}, {FROZEN}"
    if isinstance(error, NotImplementedError) and not str(error) and frames[-1] not in theirs:
        missing = [frame.name for frame in itertools.takewhile(_in_contract, reversed(frames))] or [frames[-1].name]
        return f"it does not define {' or '.join(f'{name}()' for name in reversed(missing))}"
    return " ".join(f"{type(error).__name__}: {error}".split()).rstrip(": .") + where


@contextlib.contextmanager
def importing(role: str, name: str) -> Iterator[None]:
    """`blaming` for an import, whose prints must not get among a command's results."""
    with blaming(role, name), contextlib.redirect_stdout(sys.stderr):
        yield


@contextlib.contextmanager
def blaming(role: str, name: str) -> Iterator[None]:
    """For plugin code that is called before a run."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"The {role} {name} cannot be used: {describe(error)}.") from error
