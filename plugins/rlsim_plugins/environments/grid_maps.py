"""The text maps of `grid`, and those that have names."""

from pathlib import Path
from typing import NamedTuple

from rlsim import InputError

FLOOR, WALL, START, GOAL, CLIFF, HOLE = LETTERS = ".#SGCH"
MOST_CELLS = 1_000_000


class Layout(NamedTuple):
    """A map, and what the settings that are `auto` come to on it."""

    text: str
    step_reward: float = -1.0
    goal_reward: float = -1.0
    discount: float = 1.0
    slip: float = 0.0


def _maze(text: str) -> Layout:
    return Layout(text, step_reward=0.0, goal_reward=1.0, discount=0.95)


_OPEN = "........G/........./........./{}/........./...S....."
NAMED = {
    "corners": Layout("GSSS/SSSS/SSSS/SSSG"),  # example 4.1 of Sutton and Barto
    "windy": Layout("........../" * 3 + "S......G../" + "........../" * 3 + "0001112210"),  # example 6.5
    "cliff": Layout("............/" * 3 + "SCCCCCCCCCCG"),  # example 6.6
    "dyna": _maze(".......#G/..#....#./S.#....#./..#....../.....#.../........."),  # example 8.1
    "blocking": _maze(_OPEN.format("########.")),  # example 8.2 turns this into the next,
    "detour": _maze(_OPEN.format(".########")),  # and example 8.3 turns this into the next
    "shortcut": _maze(_OPEN.format(".#######.")),
    "lake": Layout("S.../.H.H/...H/H..G", 0.0, 1.0, 0.99, 2 / 3),  # Gymnasium's FrozenLake-v1
}


class Map(NamedTuple):
    cells: str  # row by row from the top
    width: int
    wind: list[int]  # upward, in each column


def is_file_name(given: str) -> bool:
    return given.lower().endswith((".txt", ".map"))


def read_map(name: str) -> str:
    """The file's map on one line."""
    try:
        with Path(name).open(encoding="utf-8-sig") as file:
            text = file.read(4 * MOST_CELLS + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the map {name}: {getattr(error, 'strerror', 'save it as UTF-8')}.") from None
    parse(text, name)
    return "/".join(filter(None, ("".join(line.split()) for line in text.splitlines())))


def parse(text: str, name: str = "the map") -> Map:
    """Rows end at a line's end or a slash. Spaces and empty lines mean nothing. A last row of digits is the wind."""
    if len(text) > 4 * MOST_CELLS or sum(map(text.count, LETTERS)) > MOST_CELLS:
        raise InputError(f"A map has at most {MOST_CELLS:,} cells, and {name} has more.")
    lines = [(number, line) for number, line in enumerate(text.replace("/", "\n").splitlines(), 1) if line.strip()]
    rows = ["".join(line.split()) for _, line in lines]
    windy = len(rows) > 1 and rows[-1][0].isdigit()
    for (number, line), row in zip(lines, rows, strict=True):
        known = "0123456789" if windy and number == lines[-1][0] else LETTERS
        columns = [column for column, letter in enumerate(line, 1) if not letter.isspace()]
        for column, letter in zip(columns, row, strict=True):
            if letter not in known:
                named = f" The named maps are {', '.join(NAMED)}." if len(rows) == 1 else ""
                raise InputError(
                    f"In {name}, line {number}, column {column}: {letter!r} is none of {' '.join(known)}.{named}"
                )
        if len(row) != len(rows[0]):
            column = columns[len(rows[0])] if len(row) > len(rows[0]) else columns[-1] + 1
            raise InputError(
                f"In {name}, line {number}, column {column}: this row has {len(row)} cells, not {len(rows[0])}."
            )
    cells = "".join(rows[: len(rows) - windy])
    if START not in cells:
        raise InputError(f"There is no start in {name}. Mark one or more cells with {START}.")
    return Map(cells, len(rows[0]), list(map(int, rows[-1])) if windy else [0] * len(rows[0]))
