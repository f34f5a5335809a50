"""Standard streams may be closed or full, or their terminal gone. None of that may stop a run."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any


class _Stream:
    """After a write has failed, the rest is dropped."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream or open(os.devnull, "w")  # noqa: PTH123, SIM115  (or else a recording would get its number)
        self._stream.reconfigure(errors="replace")
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextlib.contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def write(self, text: str) -> int:
        with self._dropping():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping():
            self._stream.flush()


def guard() -> None:
    sys.stdout, sys.stderr = _Stream(sys.stdout), _Stream(sys.stderr)


def exit_if_results_were_lost() -> None:
    """A reader that has had enough, such as `head`, needs no message."""
    sys.stdout.flush()
    if failure := getattr(sys.stdout, "failure", None):
        sys.stdout.failure = None  # type: ignore[union-attr]
        if not isinstance(failure, BrokenPipeError):
            print(f"Error: The results could not be written to stdout: {failure.strerror}.", file=sys.stderr)
        raise SystemExit(1)
