"""The right to write one path. The lock dies with its process, which is how a live file is told from a killed one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import attrs

from rlsim.contract.errors import InputError, log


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
            self.draft.replace(self.path)
        except OSError as error:
            raise InputError(
                f"Cannot replace {self.path}: {error.strerror}. Close any program that has it open."
            ) from None


@contextlib.contextmanager
def claim(path: Path, replace: bool) -> Iterator[Claim]:
    """Hold the lock for a path, which must be new unless `replace` is given."""
    import filelock  # slow to import, and reading seldom needs it

    shown, path = path, path.resolve()
    if os.path.isdir(path) or (os.path.exists(path) and not os.path.isfile(path)):  # noqa: PTH110, PTH112, PTH113  (never raise)
        raise InputError(f"{shown} is not an ordinary file. Name a file, such as {shown / 'run.h5'}.")
    lock = filelock.FileLock(beside(path, "lock"), fallback_to_soft=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(lock.lock_file).touch()
    except OSError as error:
        raise InputError(f"Cannot write {shown}: {error.strerror}. Choose another place with -o.") from None
    try:
        lock.acquire(timeout=0.2)  # long enough for a reader's glance to end
    except filelock.Timeout:
        raise InputError(
            f"{shown} is being written by a running experiment. Stop that, or choose another name."
        ) from None
    except (OSError, NotImplementedError):
        log.warning("This file system has no locks, so nothing stops a second writer from damaging %s.", shown)
    held = Claim(path)
    try:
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
    """Whether a writer holds the lock."""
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
