"""An empty recording. Every dataset is made here, because none can be added while others are reading the file."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.storage import journal
from rlsim.storage.format import FORMAT, VERSION, Dataset, chunk_shape, datasets
from rlsim.storage.header import Header

# xarray needs a scale on every axis. An empty dataset with this name is one, costs no bytes and never needs resizing.
_BARE_AXIS = "This is a netCDF dimension but not a netCDF variable."
_VERSIONS = ("v110", "v110")
_SPARE_BYTES = 256  # at least this many spare bytes in `experiment`, so that a new budget can be written in place
_MOST_LABELS = 256  # more are only in the attribute `problem`
_latest: dict[str, bytes] = {}  # making the datasets is a third of a tiny run, so the next one reuses them


def _text(json: str, size: int) -> Any:
    """Text of fixed length lies under the checksum of HDF5's metadata, unlike the usual kind."""
    return np.bytes_(json.ljust(size).encode())


def write_header(file: Any, header: Header) -> None:
    """Rewrite `experiment` in place, to change the budget or the versions."""
    before = file.attrs["experiment"]
    if (after := _text(header.as_json[0], len(before))) != before:
        if len(after) > len(before):
            raise InputError("The recording's description was edited by another program, so its budget cannot change.")
        file.attrs.modify("experiment", after)


def _empty_file(header: Header, chunked: list[tuple[Dataset, tuple[int, ...]]], header_bytes: int) -> bytes:
    image = io.BytesIO()  # HDF5 1.14's own file images have a stale checksum
    with h5py.File(image, "w", libver=_VERSIONS) as file:
        experiment, problem = header.as_json
        file.attrs.update(format=FORMAT, format_version=VERSION, problem=_text(problem, 0))
        file.attrs["experiment"] = _text(experiment, header_bytes)
        scales: dict[str, Any] = {}

        def describe(dataset: Any, description: str, axes: tuple[str, ...]) -> None:
            dataset.attrs["description"] = description
            for index, axis in enumerate(axes):
                if axis not in scales:
                    scales[axis] = file.create_dataset(axis, (0,), "i1", maxshape=(None,), chunks=(1,))
                    scales[axis].make_scale(_BARE_AXIS)
                h5py.h5ds.attach_scale(dataset.id, scales[axis].id, index)
                h5py.h5ds.set_label(dataset.id, index, axis.encode())

        committed = file.create_dataset("committed", data=np.zeros(3, np.int64))
        describe(committed, "whole steps, episodes and snapshots", ("count",))
        slots = file.create_dataset("journal", data=np.zeros((2, journal.slot_type(header).itemsize), np.uint8))
        describe(slots, "runs/ as of the last two commits, for a file that is not closed", ("slot", "byte"))
        for dataset, chunk in chunked:
            row = dataset.row(header.runs)
            made = file.create_dataset(
                dataset.path,
                (0, *row),
                dataset.dtype,
                maxshape=(None, *row),
                chunks=chunk,
                compression="gzip",
                compression_opts=1,
            )
            describe(made, dataset.description, dataset.axes)
            for name, note in dataset.notes.items():
                if isinstance(note, str) or len(note) <= _MOST_LABELS:
                    made.attrs[name] = note
    return image.getvalue()


def create(
    path: Path,
    header: Header,
    extra: Iterable[Dataset] = (),
    chunk_runs: int = 1,
    chunks: Mapping[str, tuple[int, ...]] | None = None,
) -> None:
    """Write a recording with no rows, with `chunk_runs` runs in a chunk of steps, or with another file's `chunks`.

    It is built in memory, as HDF5 does not survive a write that fails.
    """
    declared = [*datasets(header), *extra]
    chunked = [(one, (chunks or {}).get(one.path) or chunk_shape(one, header, chunk_runs)) for one in declared]
    header_bytes = (len(header.as_json[0]) // _SPARE_BYTES + 2) * _SPARE_BYTES
    shape = repr((header.as_json[1], header.runs, chunked, header_bytes))
    if (image := _latest.get(shape)) is None:
        image = _empty_file(header, chunked, header_bytes)
        _latest.clear()
        _latest[shape] = image
    with h5py.File(copy := io.BytesIO(image), "r+", libver=_VERSIONS) as file:
        write_header(file, header)
    path.write_bytes(copy.getbuffer())
