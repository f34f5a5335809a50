"""A recording as a table with one row a step, in CSV or Parquet."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as arrow
from pyarrow import compute, parquet

from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Box, Discrete, Space, element_names, leaves
from rlsim.interop.spreadsheets import as_text
from rlsim.runs.transitions import Transitions
from rlsim.storage.backlog import Backlog
from rlsim.storage.columns import split

Table = dict[str, Array]

_MOST_COLUMNS = 1024  # for one array; a larger one, such as an image, is a single column of lists
_CSV_CELLS = 1 << 20  # that are held as text at one time
_ROW_GROUP_BYTES = 16 << 20


def _elements(name: str, suffixes: Iterable[object], values: Array) -> Iterator[tuple[str, Array]]:
    if values.shape[1] > _MOST_COLUMNS:
        yield name, values
    else:
        yield from ((f"{name}_{suffix}", column) for suffix, column in zip(suffixes, values.T, strict=True))


def _meaning(name: str, space: Discrete, indices: Array) -> Iterator[tuple[str, Array]]:
    known = np.where((indices >= 0) & (indices < space.count), indices, -1)  # an episode may end outside its space
    if space.labels:
        yield f"{name}_label", np.array([*space.labels, ""], object)[known]
    for axis in space.coordinates:
        yield f"{name}_{axis.name}", np.array([*axis.values, np.nan])[known]


def _space_columns(prefix: str, space: Space, flat: Array) -> Iterator[tuple[str, Array]]:
    parts = split(space, flat)
    for path, leaf, _ in leaves(space):
        name = prefix + path.replace("/", "_")
        values = parts[path]
        if isinstance(leaf, Box):
            own = len(leaf.dimensions) == leaf.size
            suffixes = element_names(leaf) if own else (f"{leaf.dimensions[0].name}{at}" for at in range(leaf.size))
            yield from _elements(name, suffixes, values.reshape(len(values), -1))
        else:
            yield name, values
            yield from _meaning(name, leaf, values - leaf.start)


def table(problem: Problem, block: Transitions, episodes: Array, envs: int) -> Table:
    """Columns in the recording's own types."""
    steps = block.step_numbers
    columns: list[tuple[str, Array]] = [
        ("run", np.full(len(block), block.run, np.int32)),
        ("step", steps),
        *([("env", (steps % envs).astype(np.int32))] if envs > 1 else []),
        ("episode", episodes),
        *_space_columns("observation", problem.observations, block.observation),
        *_space_columns("action", problem.actions, block.action),
        *((name, getattr(block, name)) for name in ("probability", "reward", "terminated", "truncated")),
        *_space_columns("next_observation", problem.observations, block.next_observation),
        *((f"info_{name}", values) for name, values in block.info.items()),
    ]
    if problem.restricted:
        for name in ("allowed", "next_allowed"):
            columns += _elements(name, range(problem.mask_size), getattr(block, name) != 0)
    named: Table = {}
    for name, values in columns:
        while name in named:  # a plugin's names may repeat
            name += "_"
        named[name] = values
    return named


def _quoted(text: str) -> str:
    """Text always is, so that no choice of separator can split a formula off a label."""
    return '"' + text.replace('"', '""') + '"'


def _cells(values: Array) -> Any:
    if values.dtype == object:
        labels = arrow.array(values).dictionary_encode()
        return arrow.array([_quoted(as_text(label)) for label in labels.dictionary.to_pylist()]).take(labels.indices)
    if values.dtype.kind != "f":
        return arrow.array(values.astype(np.uint8) if values.dtype == bool else values).cast(arrow.string())
    # A float32 is written as the float64 that it equals, so it reads back exactly as either.
    texts = arrow.array(values.astype(np.float64)).cast(arrow.string())
    like_integers = compute.ascii_is_decimal(compute.ascii_ltrim(texts, "-"))
    return compute.binary_join_element_wise(texts, compute.if_else(like_integers, ".0", ""), "")


def _lines(columns: Iterable[Array]) -> Any:
    rows = compute.binary_join_element_wise(*map(_cells, columns), ",")
    return compute.binary_join(arrow.ListArray.from_arrays([0, len(rows)], rows), "\n")[0].as_buffer()


def write_csv(path: Path, tables: Iterator[Table]) -> None:
    first = next(tables)
    for name, values in first.items():
        if values.ndim > 1:
            raise InputError(f"{name} has {values.shape[1]:,} numbers a step, too many for CSV. Export to .parquet.")
    height = max(1, _CSV_CELLS // len(first))
    with path.open("wb") as file:
        file.writelines([",".join(map(_quoted, first)).encode(), b"\n"])
        for one in itertools.chain([first], tables):
            for top in range(0, len(one["step"]), height):
                file.writelines([_lines(values[top : top + height] for values in one.values()), b"\n"])


def write_parquet(path: Path, tables: Iterator[Table], metadata: dict[str, str]) -> None:
    def column(values: Array) -> object:
        flat = arrow.array(values.ravel())
        return arrow.FixedSizeListArray.from_arrays(flat, values.shape[1]) if values.ndim > 1 else flat

    batches = (
        arrow.record_batch({name: column(values) for name, values in one.items()}, metadata=metadata) for one in tables
    )
    held = [next(batches)]  # short runs share a row group
    size = held[0].nbytes
    schema = held[0].schema
    # Continuous observations seldom repeat. Parquet names a column of lists by its elements.
    names = [field.name for field in schema if field.type != arrow.float32()]
    repeating = [*names, *(f"{name}.list.element" for name in names)]
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(file, schema, use_dictionary=repeating) as writer,
        Backlog() as backlog,
    ):
        for batch in batches:
            if size > _ROW_GROUP_BYTES:
                backlog.finish()
                backlog.add(writer.write_table, arrow.Table.from_batches(held))
                held = []
                size = 0
            held.append(batch)
            size += batch.nbytes
        backlog.finish()
        writer.write_table(arrow.Table.from_batches(held))
