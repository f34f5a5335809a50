"""The right to write one path. The lock dies with its process, which is how a live file is told from a killed one."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import attrs

from rlsim.contract.errors import InputError, logger
from rlsim.storage.file_locks import is_marked_live
from rlsim.storage.superblock import read_superblock


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


@attrs.frozen
class WriteLock:
    """A new file is built as `draft`, and only takes its name once it is whole."""

    path: Path

    @property
    def draft(self) -> Path:
        return beside(self.path, "part")

    def publish(self) -> None:
        try:
            if self.path.exists():  # or else a power cut could take both the old file and the new one
                with self.draft.open("r+b") as file:
                    os.fsync(file.fileno())
            self.draft.replace(self.path)
        except OSError as error:
            raise InputError(
                f"Cannot replace {self.path}: {error.strerror}. Close any program that has it open."
            ) from None


@contextlib.contextmanager
def replacing(path: Path, draft: Path) -> Iterator[BinaryIO]:
    """For a cache, which needs no lock: a file that takes a path's place once it is whole."""
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def require_apart(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is, under any name, one of the command's own inputs or a file of code that it runs."""
    if not os.path.exists(out):  # noqa: PTH110  (never raises)
        return
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    for given in [*map(str, inputs), *(file for file in files if isinstance(file, str))]:
        if os.path.exists(given) and out.samefile(given):  # noqa: PTH110
            raise InputError(f"{out} is an input here, so it is never replaced. Choose another name with `out=`.")


def unwritable(path: object, error: Exception) -> InputError:
    cause = str(getattr(error, "strerror", None) or error).rstrip(".")
    return InputError(f"Cannot write {path}: {cause}. Choose another place with `out=`.")


def _busy(path: Path) -> InputError:
    return InputError(f"{path} is being written by a running experiment. Stop that, or choose another name.")


def _has_writer(path: Path) -> bool:
    with contextlib.suppress(InputError):
        return read_superblock(path).unclosed and is_marked_live(path)
    return False


@contextlib.contextmanager
def write_lock(path: Path, replace: bool, inputs: Iterable[Path] = ()) -> Iterator[WriteLock]:
    """Hold the lock for a path, which must be new unless `replace` is given, and is never one of the `inputs`."""
    import filelock  # slow to import, and reading seldom needs it

    shown = path
    path = path.resolve()
    if os.path.isdir(path) or (os.path.exists(path) and not os.path.isfile(path)):  # noqa: PTH110, PTH112, PTH113  (never raise)
        raise InputError(f"{shown} is not an ordinary file. Name a file, such as {shown / 'run.h5'}.")
    require_apart(shown, inputs)
    lock = filelock.FileLock(beside(path, "lock"), fallback_to_soft=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(lock.lock_file).touch()
    except OSError as error:
        raise unwritable(shown, error) from None
    try:
        lock.acquire(timeout=0.2)  # long enough for a reader's glance to end
    except filelock.Timeout:
        raise _busy(shown) from None
    except (OSError, NotImplementedError):
        logger.warning("This file system has no locks, so nothing stops a second writer from damaging %s.", shown)
    granted = WriteLock(path)
    try:
        if _has_writer(path):  # which knows it by another name
            raise _busy(shown)
        if path.exists() and not replace:
            raise InputError(
                f"{shown} already exists. Choose another name with `out=`, or replace it with `force=True`."
            )
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"{shown} is read-only. Make it writable, or choose another name with `out=`.")
        granted.draft.unlink(missing_ok=True)
        yield granted
    finally:
        for leftover in granted.draft, Path(lock.lock_file):
            with contextlib.suppress(OSError):
                leftover.unlink()
        lock.release()


def is_live(path: Path) -> bool:
    """Whether a writer has the file, or holds the lock for its name."""
    if _has_writer(path):
        return True
    import filelock

    marker = beside(path.resolve(), "lock")
    try:
        with (
            filelock.FileLock(marker, blocking=False, fallback_to_soft=False)
            if marker.exists()
            else contextlib.nullcontext()
        ):
            return False
    except (OSError, NotImplementedError) as error:
        return isinstance(error, filelock.Timeout)


@contextlib.contextmanager
def output(
    out: str | os.PathLike[str] | None, suffixes: Sequence[str], force: bool | None, inputs: Iterable[Path]
) -> Iterator[Path | None]:
    """A draft that takes the name `out` if the block succeeds. A bad name is refused before any work is done."""
    if out is None:
        yield None
        return
    if Path(out).suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {out}: its name must end in {' or '.join(suffixes)}.")
    with write_lock(Path(out), bool(force), inputs) as lock:
        try:
            yield lock.draft
        except OSError as error:
            raise unwritable(out, error) from None
        lock.publish()
