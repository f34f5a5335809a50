"""Functions that hand a recording to other tools."""

import os
from pathlib import Path
from typing import Any

import attrs

from rlsim.api.recording import Recording, Source, open
from rlsim.contract.errors import InputError, import_extra
from rlsim.interop import tables
from rlsim.interop.selection import numbered_blocks, pick
from rlsim.recording.claim import claim


@attrs.frozen
class Exported:
    """Where an export went, and how many runs and steps in all it holds."""

    path: Path
    runs: int
    steps: int

    def __fspath__(self) -> str:
        return str(self.path)


def _write_table(out: Path, recording: Recording, picked: dict[int, range], force: bool) -> None:
    kind = out.suffix.lower()
    if kind not in (".csv", ".parquet"):
        raise InputError(f"Cannot tell a format from the name {out}. End it in .csv or .parquet.")
    pieces = (tables.table(recording.problem, *one) for one in numbered_blocks(recording, picked))
    with claim(out, force, [recording.path]) as held:
        if kind == ".csv":
            tables.write_csv(held.draft, pieces)
        else:
            described = zip(("rlsim.experiment", "rlsim.problem"), recording.header.to_json(), strict=True)
            tables.write_parquet(held.draft, pieces, dict(described))
        held.publish()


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
        raise InputError("Give one destination: -o OUT.csv, -o OUT.parquet or --minari DATASET_ID.")
    history = open(recording, plugins=plugins)
    picked = pick(history, run, episode, steps)
    try:
        if out is None:
            import_extra("minari", "minari")
            from rlsim.interop.minari import write_minari

            out = write_minari(str(minari), history, picked, force)
        else:
            _write_table(Path(out), history, picked, force)
    except OSError as error:
        raise InputError(f"Cannot write {out or minari}: {error.strerror or error}. Choose another place.") from None
    return Exported(Path(out), len(picked), sum(map(len, picked.values())))
