"""Reads some columns of a table as numbers and categories, a block of rows at a time, in constant memory."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.names import as_number, category, column_name, likeness
from rlsim.contract.spaces import Array
from rlsim.tables import cells
from rlsim.tables.sources import matches, reading, source_of

MOST_CATEGORIES = 10_000
_SAMPLE = 2000  # rows that show what a column holds
_AHEAD = 3  # blocks

Names = str | Sequence[str] | None  # a list, or A,B,C. A name may have a * in it.


@attrs.define
class Column:
    """What a column has held so far: the range of its numbers, or its categories, by their codes."""

    low: float = math.inf
    high: float = -math.inf
    codes: dict[str, int] = attrs.field(factory=dict)

    @property
    def labels(self) -> list[str]:
        """In the order of their values, or else of the alphabet."""
        return sorted(self.codes, key=lambda label: (as_number(label) is None, as_number(label) or 0, label))


class Block(NamedTuple):
    rows: Array  # their numbers
    columns: dict[str, Array]  # numbers, or codes
    keys: list[Any]  # the value of each code of the `key` column, in this block


def split_names(given: Names) -> list[str]:
    words = given.split(",") if isinstance(given, str) else given or ()
    return [name for word in words if (name := column_name(word))]


class TableReader:
    """`wanted` are columns that it must have. They show which row of a CSV file is its header."""

    def __init__(self, given: Any, wanted: Iterable[Names], decimal: str | None = None) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f"decimal must be a point or a comma, not {decimal!r}.")
        self._source = source_of(given, [name for names in wanted for name in split_names(names)])
        self._decimal = decimal
        self._sample: dict[str, Any] = {}
        self.name = self._source.name
        self.names = [name for name in self._source.header if name]  # pandas writes its index without one
        self.columns: dict[str, Column] = collections.defaultdict(Column)

    def pick(self, given: Names, exclude: Iterable[str] = ()) -> list[str]:
        """The columns that some names match. A * passes over those in `exclude`."""
        if isinstance(given, str) and column_name(given) in self.names:
            given = [given]
        picked = []
        for pattern in split_names(given):
            found = [name for name in self.names if matches(name, pattern) and (name == pattern or name not in exclude)]
            if not found and "*" not in pattern or not any(matches(name, pattern) for name in self.names):
                raise InputError(f"{self.name}: {str(unknown('column', pattern, self.names))[:600]}")
            picked += found
        for name in picked:
            if self.names.count(name) > 1:
                raise InputError(f"{self.name} has more than one column called {name!r}. Rename one.")
        return list(dict.fromkeys(picked))

    def pick_one(self, given: str) -> str:
        if len(found := self.pick(given)) != 1:
            raise InputError(f"{given!r} must name one column of {self.name}, and names {len(found)}.")
        return found[0]

    def error(self, row: int, column: str, what: str) -> InputError:
        return InputError(f"In row {row:,} of {self.name}, the column {column!r} {what}")

    def require(self, block: Block, column: str, sound: Array, rule: str) -> None:
        if not sound.all():
            at = int(np.argmin(sound))
            raise self.error(block.rows[at], column, f"holds {block.columns[column][at]:g}. {rule}")

    def is_numeric(self, column: str) -> bool:
        """A typed table says so itself."""
        if not self._sample:
            places = [self._source.header.index(name) for name in dict.fromkeys(self.names)]
            first = next(self._source.batches(places), None)
            if first is None:
                raise self._no_rows()
            self._sample = dict(zip(dict.fromkeys(self.names), first[1].slice(0, _SAMPLE).columns, strict=True))
        sample = self._sample[column]
        with reading(self.name):
            return cells.looks_numeric(sample) if self._source.separator else not cells.is_text(sample)

    def _no_rows(self) -> InputError:
        return InputError(f"{self.name} has no rows below its header.")

    def _batches(self, names: Sequence[str]) -> Iterator[tuple[Array, dict[str, Any]]]:
        """Without empty rows. It takes every cell to tell those from rows whose values are missing."""
        source = self._source
        places = [source.header.index(name) for name in names]
        if source.separator:
            places += [place for place in range(len(source.header)) if place not in places]
        for rows, batch in source.batches(places):
            if source.separator and (empty := cells.empty_rows(batch.columns)).any():
                rows, batch = rows[~empty], batch.filter(~empty)
            if len(rows):
                yield rows, dict(zip(names, batch.columns, strict=False))

    def _decimal_mark(self, rows: Array, columns: Mapping[str, Any]) -> str:
        """It is found once, in the first rows that have a fraction."""
        if self._decimal is None:
            texts = {name: one for name, one in columns.items() if cells.is_text(one)}
            size = _SAMPLE if self._source.separator == "," else len(rows)
            marks = set().union(*(cells.decimal_marks(one[:size]) for one in texts.values()))
            if marks or self._source.separator == ",":
                self._decimal = "," if marks == {","} else "."
                return self._decimal
            for name, one in texts.items():
                for at in np.flatnonzero(cells.ambiguous(one))[:1]:
                    raise self.error(
                        rows[at],
                        name,
                        f"holds {one[at].as_py()!r}, whose mark may begin a fraction or group thousands. "
                        "Say which mark is the decimal one with the option decimal.",
                    )
        return self._decimal or "."

    def _numbers(self, rows: Array, name: str, column: Any, decimal: str) -> tuple[Array, float, float]:
        values = cells.numbers(column, decimal)
        low, high = float(values.min()), float(values.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            at = int(np.argmin(np.isfinite(values)))
            if not (cell := cells.trimmed(column[at : at + 1])[0].as_py()):
                raise self.error(rows[at], name, "is empty. Fill it in, or delete the row.")
            raise self.error(
                rows[at],
                name,
                f"holds {cell[:60]!r}, which is not a finite number such as 1234{decimal}5. Correct it, or if "
                "this is a column of the context that has no numbers, list it under categories.",
            )
        return values, low, high

    def _codes(self, rows: Array, name: str, codes: Array, values: list[Any], filled: bool) -> Array:
        known = self.columns[name].codes
        table = np.zeros(len(values), np.int16)
        for code, label in enumerate(map(category, values)):
            if label not in known and filled and cells.is_missing(label):
                raise self.error(
                    rows[np.argmax(codes == code)], name, f"is {repr(label) if label else 'empty'}. Fill it in."
                )
            if label not in known and len(known) == MOST_CATEGORIES:
                raise InputError(f"The column {name!r} of {self.name} has more than {MOST_CATEGORIES:,} values.")
            table[code] = known.setdefault(label, len(known))
        return table[codes]

    def _require_distinct(self, name: str) -> None:
        spellings: dict[str, str] = {}
        for label in self.columns[name].codes:
            if (other := spellings.setdefault(likeness(label), label)) != label:
                raise InputError(
                    f"The column {name!r} of {self.name} has both {other!r} and {label!r}. Spell them alike if they "
                    "are one category, and rename one if they are two."
                )

    def read(
        self, numbers: Sequence[str], categories: Sequence[str] = (), choice: str | None = None, key: str | None = None
    ) -> Iterator[Block]:
        """`choice` is a column of categories that may not be empty. `key` has any number of values, as an ID does."""
        coded = [*categories, *filter(None, [choice, key])]
        for name, count in collections.Counter([*numbers, *coded]).items():
            if count > 1:
                raise InputError(f"The column {name!r} is given for two purposes. Keep one.")

        def convert(rows: Array, columns: dict[str, Any], decimal: str) -> Any:
            parsed = {name: self._numbers(rows, name, columns[name], decimal) for name in numbers}
            return rows, parsed, {name: cells.categories(columns[name]) for name in coded}

        def finish(converted: Future[Any]) -> Block:
            rows, parsed, found = converted.result()
            block = Block(rows, {}, found[key][1] if key else [])
            for name, (block.columns[name], low, high) in parsed.items():
                column = self.columns[name]
                column.low, column.high = min(column.low, low), max(column.high, high)
            for name, (codes, values) in found.items():
                block.columns[name] = codes if name == key else self._codes(rows, name, codes, values, name == choice)
            return block

        waiting: collections.deque[Future[Any]] = collections.deque()
        with reading(self.name), ThreadPoolExecutor(2, "rlsim-table") as pool:
            for rows, columns in self._batches([*numbers, *coded]):
                decimal = self._decimal_mark(rows, {name: columns[name] for name in numbers})
                waiting.append(pool.submit(convert, rows, columns, decimal))
                if len(waiting) > _AHEAD:
                    yield finish(waiting.popleft())
            if not waiting:
                raise self._no_rows()
            yield from map(finish, waiting)
        for name in itertools.chain(categories, filter(None, [choice])):
            self._require_distinct(name)

    def read_all(self, numbers: Sequence[str], categories: Sequence[str] = (), choice: str | None = None) -> Block:
        blocks = list(self.read(numbers, categories, choice))
        columns = {name: np.concatenate([block.columns[name] for block in blocks]) for name in blocks[0].columns}
        return Block(np.concatenate([block.rows for block in blocks]), columns, [])
