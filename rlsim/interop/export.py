"""Hands a recording to other tools."""

import os
from pathlib import Path
from typing import Any

import attrs

from rlsim.contract.errors import InputError, import_extra
from rlsim.interop import tables
from rlsim.interop.selection import numbered_blocks, pick
from rlsim.runs.recording import Recording, Source
from rlsim.storage.lock import output


@attrs.frozen
class Exported:
    """Where an export went, and how many runs and steps in all it holds."""

    path: Path
    runs: int
    steps: int

    def __fspath__(self) -> str:
        return str(self.path)


def _write_table(out: Path, recording: Recording, picked: dict[int, range], force: bool) -> None:
    pieces = (tables.table(recording.problem, *one) for one in numbered_blocks(recording, picked))
    with output(out, (".csv", ".parquet"), force, [recording.path]) as draft:
        assert draft is not None
        if out.suffix.lower() == ".csv":
            tables.write_csv(draft, pieces)
        else:
            described = zip(("rlsim.experiment", "rlsim.problem"), recording.header.as_json, strict=True)
            tables.write_parquet(draft, pieces, dict(described))


def export(
    recording: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    minari: str | None = None,
    run: int | None = None,
    episode: int | str | None = None,
    steps: slice | range | None = None,
    force: bool = False,
    plugins: Any = (),
) -> Exported:
    """Write steps to `out`, a .csv or .parquet file, or to the local Minari dataset with the ID `minari`.

    run: one run; by default, all.
    episode, steps: one episode (a number, "first", "last", "best" or "worst") or a slice of steps, of each run.
    force: replace the output if it exists.
    """
    if (out is None) == (minari is None):
        raise InputError("Give one destination: a .csv or .parquet file with `out=`, or a dataset's ID with `minari=`.")
    recording = Recording(recording, plugins)
    picked = pick(recording, run, episode, steps)
    try:
        if out is None:
            import_extra("minari", "minari")
            from rlsim.interop.minari import write_minari

            out = write_minari(str(minari), recording, picked, force)
        else:
            _write_table(Path(out), recording, picked, force)
    except OSError as error:
        raise InputError(f"Cannot write {out or minari}: {error.strerror or error}. Choose another place.") from None
    return Exported(Path(out), len(picked), sum(map(len, picked.values())))
