"""Where a table's cells come from. Those of a CSV file stay text here."""

import contextlib
import csv
import fnmatch
import io
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rlsim.contract.errors import InputError
from rlsim.contract.names import column_name
from rlsim.contract.spaces import Array

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # rows
_BLOCK_BYTES = 2 << 20
_BLOCK_CELLS = 1 << 19


class Source(NamedTuple):
    """`batches` takes the places of some columns, and gives their rows, numbered as a spreadsheet does."""

    name: str
    header: list[str]
    batches: Callable[[list[int]], Iterator[tuple[Array, Any]]]
    separator: str | None = None  # of a CSV file


def matches(name: str, pattern: str) -> bool:
    """Only * is special, since names may hold brackets and question marks."""
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeDecodeError, pa.ArrowException, csv.Error) as error:
        if isinstance(error, UnicodeDecodeError) or "UTF8" in str(error):
            raise InputError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8, or as Parquet.") from None
        raise InputError(f"Cannot read {name} as a table: {str(error)[:200]}") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None


def _find_header(lines: list[str], wanted: Sequence[str]) -> tuple[str, int, int, list[str]]:
    """The separator, row, count of lines and names of the first row that names most of the wanted columns."""
    found = []
    for separator in _SEPARATORS:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with contextlib.suppress(csv.Error):  # as under a separator that is not the file's
            for row, cells in enumerate(itertools.islice(rows, _HEADER_WITHIN), 1):
                names = list(map(column_name, cells))
                hits = sum(any(matches(name, column_name(pattern)) for name in names) for pattern in wanted)
                found.append(((hits, sum(map(bool, names)), -row), (separator, row, rows.line_num, names)))
    return max(found)[1]


def _csv_batches(path: Path, separator: str, row: int, skipped: int, width: int, places: list[int]) -> Iterator[Any]:
    names = list(map(str, range(width)))
    uneven = []
    last = row

    def note(line: Any) -> str:
        uneven.append(line)
        return "skip"

    with reading(str(path)), pa.OSFile(str(path)) as file:
        if file.size() <= skipped:
            return
        file.seek(skipped)
        reader = pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(_BLOCK_BYTES, 256 * width), use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=note
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,  # that shows when a cell is used
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in places],
            ),
        )
        for batch in itertools.chain(reader, [None]):
            for line in uneven:
                if line.text.strip(f'{separator} \t"'):
                    raise InputError(
                        f"Row {row + line.number:,} of {path} has {line.actual_columns} cells, and the header has "
                        f"{width}. It reads {line.text[:80]!r}. Mend or delete that row."
                    )
            if batch:
                rows = np.arange(last + 1, last + 1 + len(batch))
                while uneven and row + uneven[0].number <= rows[-1]:  # a blank one, which has been skipped
                    rows[rows >= row + uneven.pop(0).number] += 1
                last = int(rows[-1])
                yield rows, batch


def _csv(path: Path, wanted: Sequence[str]) -> Source:
    with reading(str(path)), path.open("rb") as file:
        start = io.TextIOWrapper(file, "utf-8", newline="")
        lines = list(itertools.islice(iter(lambda: start.readline(_BLOCK_BYTES), ""), 2 * _HEADER_WITHIN))
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty.")
    separator, row, count, names = _find_header([lines[0].removeprefix("\ufeff"), *lines[1:]], wanted)
    skipped = len("".join(lines[:count]).encode())
    return Source(
        str(path),
        names,
        lambda places: _csv_batches(path, separator, row, skipped, len(names), places),
        separator,
    )


def _typed(name: str, schema: Any, batches: Callable[[list[int], int], Iterator[Any]]) -> Source:
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    header = ["" if one in index and one.startswith("__") else column_name(one) for one in schema.names]

    def read(places: list[int]) -> Iterator[Any]:
        with reading(name):
            last = 0
            for batch in batches(places, max(1, _BLOCK_CELLS // len(places))):
                yield np.arange(last + 1, (last := last + len(batch)) + 1), batch

    return Source(name, header, read)


def _parquet(path: Path) -> Source:
    import pyarrow.parquet

    with reading(str(path)):
        schema = pyarrow.parquet.read_schema(str(path))

    def batches(places: list[int], rows: int) -> Iterator[Any]:
        with pyarrow.parquet.ParquetFile(str(path), pre_buffer=False) as file:
            yield from file.iter_batches(rows, columns=[schema.names[place] for place in places])

    return _typed(str(path), schema, batches)


def _frame(frame: Any) -> Source:
    try:
        table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"A table is a file, a DataFrame or a dict of columns, each of one type. ({error})") from None
    return _typed("the table", table.schema, lambda places, rows: iter(table.select(places).to_batches(rows)))


def source_of(given: Any, wanted: Sequence[str]) -> Source:
    """`wanted` are names or patterns that its header should have."""
    if not isinstance(given, str | os.PathLike):
        return _frame(given)
    path = Path(given)
    return _parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _csv(path, wanted)
