"""A sweep's folder holds a recording for each cell, and the seed that they share."""

import contextlib
import json
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

from rlsim.contract.errors import InputError
from rlsim.loading.values import count
from rlsim.runs.planning import draw_seed
from rlsim.storage.lock import write_lock

_NOTE = "sweep.json"


def seed_for(folder: Path, given: int | None, force: bool) -> int:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. A sweep needs a folder: name one with `out=`.")
    if not (folder / _NOTE).exists() or (given is not None and (force or not any(folder.glob("*.h5")))):
        return draw_seed() if given is None else given
    try:
        kept = count(json.loads((folder / _NOTE).read_bytes())["seed"], "seed", 0, 2**64 - 1)
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"Cannot read the seed in {folder / _NOTE}. Give it with `seed=`, and add `force=True`."
        ) from None
    if given not in (None, kept):
        raise InputError(
            f"{folder} holds a sweep with the seed {kept}. Leave out `seed=`, choose another folder with `out=`, "
            "or replace its cells with `force=True`."
        )
    return kept


@contextlib.contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another place with `out=`.") from None


@contextlib.contextmanager
def occupied(folder: Path) -> Iterator[Callable[[int], None]]:
    """Keeps other sweeps out. Gives a function that notes the sweep's seed."""
    with write_lock(folder / _NOTE, replace=True) as lock:

        def keep_seed(seed: int) -> None:
            with _writing_in(folder):
                lock.draft.write_text(json.dumps({"seed": seed}) + "\n", encoding="utf-8")
            lock.publish()

        with _writing_in(folder):
            for left_over in folder.glob(".running-*"):
                left_over.unlink()
        yield keep_seed


@contextlib.contextmanager
def stop_file_in(folder: Path) -> Iterator[Path]:
    """A file that exists for as long as workers should go on."""
    stop_file = folder.absolute() / f".running-{secrets.token_hex(4)}"
    with _writing_in(folder):
        stop_file.touch()
    try:
        yield stop_file
    finally:
        stop_file.unlink(missing_ok=True)
