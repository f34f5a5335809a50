"""The files that pictures are drawn from and written to."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rlsim.contract.errors import InputError
from rlsim.history.history import History, history_of
from rlsim.recording.claim import claim


def opened(sources: Iterable[Any], plugins: Any) -> list[History]:
    """A source is a recording, a file, a folder of them, or a list of those."""
    found = []
    for source in sources:
        if isinstance(source, list | tuple):
            found += opened(source, plugins)
        elif not isinstance(source, History) and Path(source).is_dir():
            if not (files := sorted(Path(source).glob("*.h5"))):
                raise InputError(f"{source} holds no recordings (*.h5). Name a file, or a folder that does.")
            found += opened(files, plugins)
        else:
            found.append(history_of(source, plugins))
    if not found:
        raise InputError("Name at least one recording.")
    return found


@contextlib.contextmanager
def writing(
    out: str | os.PathLike[str] | None, suffixes: Sequence[str], force: bool | None, inputs: Sequence[History]
) -> Iterator[Path | None]:
    """A draft that takes the name `out` if the block succeeds. A bad name is refused before any work is done."""
    if out is None:
        yield None
        return
    if Path(out).suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {out}: its name must end in {' or '.join(suffixes)}.")
    with claim(Path(out), bool(force), [one.path for one in inputs]) as held:
        try:
            yield held.draft
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}. Choose another place with -o.") from None
        held.publish()
