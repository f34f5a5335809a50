"""`Recording`, the handle that `run` and `open` return."""

import os
from typing import Any, Self, TypeAlias

from rlsim.analysis.summary import Summary, summarize
from rlsim.history.history import History

Source: TypeAlias = "Recording | str | os.PathLike[str]"


class Recording(History):
    """A recording as it was committed when it was opened. It holds no file open, so it needs no closing."""

    def summary(self) -> Summary:
        """What was learned."""
        return summarize(self)

    def __getitem__(self, name: str) -> Any:
        """`column(name)`."""
        return self.column(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        from rlsim.render.report import short_form

        return short_form(self)

    def __repr__(self) -> str:
        names = " + ".join(stamp.name for stamp in self.header.stamps.values()) or "another program's loop"
        return f"<Recording {self.path}: {names}, {self.runs:,} × {self.steps:,} steps>"


def open(path: Source, *, plugins: Any = ()) -> Recording:
    """Open a recording, which may be live or killed.

    `plugins` are the files, classes or instances of any that are not installed. Only simulating needs them.
    """
    return Recording(path.path, plugins or path.plugins) if isinstance(path, History) else Recording(path, plugins)


def info(path: Source) -> Summary:
    """What a recording's agent learned."""
    return open(path).summary()
