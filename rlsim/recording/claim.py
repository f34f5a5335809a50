"""The right to write one path. The lock dies with its process, which is how a live file is told from a killed one."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs

from rlsim.contract.errors import InputError, log
from rlsim.recording.file_locks import is_marked_live
from rlsim.recording.superblock import read_superblock


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


@attrs.frozen
class Claim:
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


def require_apart(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is, under any name, one of the command's own inputs or a file of code that it runs."""
    if not os.path.exists(out):  # noqa: PTH110  (never raises)
        return
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    for given in [*map(str, inputs), *(file for file in files if isinstance(file, str))]:
        if os.path.exists(given) and out.samefile(given):  # noqa: PTH110
            raise InputError(f"{out} is an input here, so it is never replaced. Choose another name with -o.")


def _busy(path: Path) -> InputError:
    return InputError(f"{path} is being written by a running experiment. Stop that, or choose another name.")


def _has_writer(path: Path) -> bool:
    with contextlib.suppress(InputError):
        return read_superblock(path).unclosed and is_marked_live(path)
    return False


@contextlib.contextmanager
def claim(path: Path, replace: bool, inputs: Iterable[Path] = ()) -> Iterator[Claim]:
    """Hold the lock for a path, which must be new unless `replace` is given, and is never one of the `inputs`."""
    import filelock  # slow to import, and reading seldom needs it

    shown, path = path, path.resolve()
    if os.path.isdir(path) or (os.path.exists(path) and not os.path.isfile(path)):  # noqa: PTH110, PTH112, PTH113  (never raise)
        raise InputError(f"{shown} is not an ordinary file. Name a file, such as {shown / 'run.h5'}.")
    require_apart(shown, inputs)
    lock = filelock.FileLock(beside(path, "lock"), fallback_to_soft=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(lock.lock_file).touch()
    except OSError as error:
        raise InputError(f"Cannot write {shown}: {error.strerror}. Choose another place with -o.") from None
    try:
        lock.acquire(timeout=0.2)  # long enough for a reader's glance to end
    except filelock.Timeout:
        raise _busy(shown) from None
    except (OSError, NotImplementedError):
        log.warning("This file system has no locks, so nothing stops a second writer from damaging %s.", shown)
    held = Claim(path)
    try:
        if _has_writer(path):  # which knows it by another name
            raise _busy(shown)
        if path.exists() and not replace:
            raise InputError(f"{shown} already exists. Choose another name with -o, or replace it with --force.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"{shown} is read-only. Make it writable, or choose another name with -o.")
        held.draft.unlink(missing_ok=True)
        yield held
    finally:
        for leftover in held.draft, Path(lock.lock_file):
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
