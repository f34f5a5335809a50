"""Hands a recording to other tools."""

import os
from pathlib import Path
from typing import Any

import attrs

from rlsim.contract.errors import InputError, import_extra
from rlsim.interop import table_export
from rlsim.interop.selection import numbered_blocks, pick
from rlsim.runs.recording import Recording, Source
from rlsim.storage.lock import output

_SUFFIXES = ".csv", ".parquet", ".onnx"


@attrs.frozen
class Exported:
    """Where an export went, and how many runs and steps in all it holds. A policy holds no steps."""

    path: Path
    runs: int
    steps: int

    def __fspath__(self) -> str:
        return str(self.path)


def _write_table(out: Path, recording: Recording, picked: dict[int, range], force: bool) -> None:
    pieces = (table_export.table(recording.problem, *one, recording.envs) for one in numbered_blocks(recording, picked))
    with output(out, _SUFFIXES, force, [recording.path]) as draft:
        assert draft is not None
        if out.suffix.lower() == ".csv":
            table_export.write_csv(draft, pieces)
        else:
            described = zip(("rlsim.experiment", "rlsim.problem"), recording.header.as_json, strict=True)
            table_export.write_parquet(draft, pieces, dict(described))


def _write_policy(out: Path, recording: Recording, run: int, at: int | str | None, force: bool) -> None:
    import_extra("onnx", "onnx")
    from rlsim.interop.onnx import model_of

    with output(out, _SUFFIXES, force, [recording.path]) as draft:
        assert draft is not None
        draft.write_bytes(model_of(recording.policy(run, at)))


def export(
    recording: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    minari: str | None = None,
    run: int | None = None,
    episode: int | str | None = None,
    steps: slice | range | None = None,
    at: int | str | None = None,
    force: bool = False,
    plugins: Any = (),
) -> Exported:
    """Write steps to `out`, a .csv or .parquet file, or to the local Minari dataset with the ID `minari`.

    If `out` is an .onnx file, write the policy instead.

    run: one run; by default, all, or for a policy the first.
    at: the policy before this step, or its "best", not that at the end.
    episode, steps: one episode (a number, "first", "last", "best" or "worst") or a slice of steps, of each run.
    force: replace the output if it exists.
    """
    if (out is None) == (minari is None):
        raise InputError("Give one destination: a .csv, .parquet or .onnx file with `out=`, or an ID with `minari=`.")
    recording = Recording(recording, plugins)
    is_policy = out is not None and Path(out).suffix.lower() == ".onnx"
    if (episode, steps) != (None, None) if is_policy else at is not None:
        raise InputError("`at=` picks a policy for an .onnx file; `episode=` and `steps=` pick steps for the others.")
    picked = {run or 0: range(0)} if is_policy else pick(recording, run, episode, steps)
    try:
        if out is not None and is_policy:
            _write_policy(Path(out), recording, run or 0, at, force)
        elif out is None:
            import_extra("minari", "minari")
            from rlsim.interop.minari import write_minari

            out = write_minari(str(minari), recording, picked, force)
        else:
            _write_table(Path(out), recording, picked, force)
    except OSError as error:
        raise InputError(f"Cannot write {out or minari}: {error.strerror or error}. Choose another place.") from None
    return Exported(Path(out), len(picked), sum(map(len, picked.values())))
