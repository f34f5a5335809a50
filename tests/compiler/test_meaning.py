"""Ordinary Python either compiles to what it means, or is left to the interpreter with its line and one sentence."""

import collections
import dataclasses
import enum
import functools
import math
import random
import re
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import attrs
import numba
import numpy as np
import pytest

from rlsim import Rng
from rlsim.compiler.context import Doubted
from rlsim.compiler.program import Program

MOVES = {0: (0, 1), 1: (1, 0), 2: (0, -1), 3: (-1, 0)}
PRIZES = {"goal": 10, "hole": -1.5}
CELLS = {(0, 1): 2.0, (2, 1): 3.0}
WALLS = {(1, 1), (2, 1)}
MAP = ["S.#.", "..#G"]
ROWS = [[1, 2], [3, 4, 5]]
LEVELS = [0, 2, 4.5, 1]
ZERO = [0]
WIND = np.array([0.5, 1.5, 0.25, 2.0])

helpers = ModuleType("helpers")
exec(
    "import numpy\nSCALE = 3\nCOUNTS = numpy.zeros(4)\n"
    "def scaled(x, by=2): return SCALE * x * by\n"
    "def sized(plugin): return _inner(plugin)\n"
    "def _inner(plugin): return plugin.size",
    vars(helpers),
)


def pair(x):
    return np.array([x, 2.0 * x + 1])


class Way(enum.IntEnum):
    UP = 0
    DOWN = 1


class Mode(enum.StrEnum):
    HARD = "hard"


class Point(NamedTuple):
    x: float
    y: float = 2

    def norm(self):
        return math.hypot(self.x, self.y)


class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)


@dataclasses.dataclass
class Config:
    gravity: float = 9.8


CONFIG = Config()


@numba.njit
def already_compiled(x):
    return x + 1


@numba.vectorize
def vectorised(x):
    return x + 1


@functools.cache
def remembered(x):
    return 2 * x


def factorial(n):
    return n * factorial(n - 1) if n else 1


def buffered(n, room=np.zeros(1)):  # noqa: B008
    room[0] = n  # here
    return room[0]


@attrs.frozen
class Base:
    def shifted(self, n):
        return n + 100


@attrs.frozen
class Middle(Base):
    def shifted(self, n):
        return 2 * super().shifted(n)


@attrs.frozen
class Student(Middle):
    size: int = 5
    mode: str = "hard"
    way: Way = Way.UP
    limit: float | None = None
    means: list = attrs.Factory(lambda: [0.5, 1, 2, 3])
    names: tuple = ("a", "b")
    holes: tuple = ((0, 1), (3, 1))
    costs: dict = attrs.Factory(lambda: {"step": -1, "fall": -100})

    GOAL = (3, 1)

    @property
    def area(self):
        return self.size * self.size

    @property
    def origin(self):
        return np.zeros(2)

    @staticmethod
    def doubled(n):
        return 2 * n

    def shifted(self, n):
        return super().shifted(n) + 1

    def compiles_helpers_and_libraries(self, n):
        helped = helpers.scaled(n) + helpers.scaled(n, by=0.5) + helpers.SCALE + helpers.sized(self)
        return helped + already_compiled(n) + math.floor(math.sqrt(n)) + round(n / 2) + max(n, 1.5) + n**2 + 2.0**-n

    def compiles_numpy(self, n):
        values = np.array([n, 1.5, -2, 0]) + WIND * 2 + LEVELS[n]
        return np.clip(values, 0, 4).sum() + np.argmax(values) + np.abs(WIND.copy()).max() + np.clip(n - 0.5, 0, 1)

    def compiles_dicts(self, n):
        right, up = MOVES[n]
        total = right - 2 * up + PRIZES["goal" if n else "hole"] + CELLS.get((n, 1), 0) + 7 * (n + 2 in MOVES)
        for key, value in CELLS.items():
            total += key[0] * value
        return total + len(MOVES) + self.costs["fall" if n == 2 else "step"]

    def compiles_collections(self, n):
        inside = ((n, 1) in WALLS) + 2 * ((n, 1) in self.holes) + 4 * (n in LEVELS) + 8 * (n in {1, 2})
        return inside + 16 * (MAP[1][n] == "#") + ROWS[n % 2][-1] + sum([x * x for x in self.means]) + len(self.names)

    def compiles_settings(self, n):
        limit = 9 if self.limit is None else self.limit
        return limit + self.means[n] + (self.mode == "hard") + (self.names[n % 2] == "b") + 2 * (n == Way.DOWN)

    def compiles_class_members(self, n):
        return self.area + self.doubled(n) + Student.GOAL[0] + ((n, 1) == self.GOAL) + self.shifted(n)

    def compiles_draws(self, n):
        rng = Rng(7, n, 0)
        picks = rng.choice([1, 5]) + rng.choice(LEVELS) + rng.choice(self.holes)[0] + rng.choice(WIND)
        return picks + rng.integers(10) + 10 * rng.integers(-3, 4) + rng.normal(deviation=2)

    def compiles_records(self, n):
        point = Point(n) if n % 2 else Point(y=0.5, x=1)._replace(x=n / 4)
        return point.x * point.y

    def compiles_int_then_float(self, n):
        total = 0
        for index in range(n):
            total += index / 2
        return total + (-n) // 3 + (-n) % 3

    def compiles_repeated_list(self, n):
        return len(LEVELS * 2)

    def compiles_joined_lists(self, n):
        return (self.means + self.means)[n]

    def compiles_truth_of_list(self, n):
        return 1 if ZERO else 0

    def compiles_copy_of_list(self, n):
        copy = ZERO.copy()
        copy[0] = 0.5
        return copy[0]

    def compiles_float_in_list_of_ints(self, n):
        totals = [0] * 4
        totals[n] += 0.25
        return totals[n]

    def compiles_floats_added_to_list_of_ints(self, n):
        totals = [n]
        totals += [0.5]
        return totals[1]

    def compiles_float_sought_among_ints(self, n):
        return n + 0.5 in {1, 2}

    def refuses_order_of_set(self, n):
        return list({n + 9, 3, 17, 40})[0]  # here

    def refuses_identity_of_enum(self, n):
        return self.way is Way.UP  # here

    def compiles_enum_of_text(self, n):
        return self.mode == Mode.HARD

    def compiles_generator(self, n):
        return sum(x * n for x in LEVELS)

    def compiles_array_that_the_next_turn_reads(self, n):
        older = newer = pair(n)
        for turn in range(n + 2):
            older, newer = newer, pair(newer[0] + older[1] + turn)
        return older[0] - 3 * newer[1]

    def compiles_arrays_kept_in_a_list(self, n):
        pairs = [pair(turn) for turn in range(n + 2)]
        return sum(one[1] for one in pairs)

    def compiles_array_that_leaves_an_inner_loop(self, n):
        found = []
        for outer in range(n + 2):
            for inner in range(9):
                if (candidate := pair(outer + inner))[0] > 2 * outer:
                    break
            found.append(candidate)
        return found[0][1] + 10 * found[-1][1]

    def compiles_best_of_generated_arrays(self, n):
        return max((pair(turn) for turn in range(n + 3)), key=lambda one: -abs(one[0] - 1))[1]

    def compiles_search_for_list(self, n):
        return [1, n] in ROWS

    def compiles_negative_power(self, n):
        return 2**-n

    def refuses_own_operators(self, n):
        return len(Vector(n, 1) + Vector(1, 1))  # here

    def refuses_float_in_text(self, n):
        return len(f"{n / 2}")  # here

    def refuses_formatted_text(self, n):
        return len(f"{n:.2f}")  # here

    def refuses_change_to_fresh_array(self, n):
        place = self.origin
        place[0] += 1  # here
        return place[0]

    def refuses_change_to_array_of_module(self, n):
        helpers.COUNTS[n] = n  # here
        return helpers.COUNTS[n]

    def refuses_change_to_default(self, n):
        return buffered(n)

    def refuses_random(self, n):
        return n + 0 * random.random()  # here

    def refuses_numpy_random(self, n):
        return n + 0 * np.random.rand()  # here

    def compiles_record_method(self, n):
        return Point(n).norm()

    def refuses_foreign_object(self, n):
        return n * CONFIG.gravity  # here

    def refuses_wrapped_function(self, n):
        return remembered(n)  # here

    def refuses_code_beyond_the_digest(self, n):
        return vectorised(n)  # here

    def refuses_what_spoils_a_variable_of_a_loop(self, n):
        total = 1.0
        for _ in range(n):
            total //= np.float32(2)  # here
        return 1 if total < 0.5 else 0

    def refuses_recursion(self, n):
        return factorial(n)

    def refuses_inner_import(self, n):
        import statistics  # here

        return statistics.mean([n, 1])

    def raises_modulo(self, n):
        return 7 % n

    def raises_index(self, n):
        return self.means[n + 4]

    def raises_key(self, n):
        return MOVES[n + 4][0]


def program_for(method):
    @attrs.frozen
    class Plugin(Student):
        function = method

    @attrs.frozen
    class Caller:
        plugin: Any = Plugin()
        out: Any = attrs.Factory(lambda: np.zeros(4))

        def stage(self, n):
            self.out[n] = self.plugin.function(n)

        def enter(self, n):
            self.stage(n)

    caller = Caller()
    program = Program(caller, "enter", {"stage": True}, "a test")
    return program, program.bind(caller), caller.out


def named(prefix):
    methods = {name: method for name, method in vars(Student).items() if name.startswith(prefix)}
    return pytest.mark.parametrize("method", methods.values(), ids=methods)


def failures_of(method):
    program, call, out = program_for(method)
    for n in range(4):
        call(n)
    assert out.tolist() == [method(Student(), n) for n in range(4)]
    return program.failures


@named("compiles")
def test_compiles_to_what_it_means(method):
    assert failures_of(method) == {}


@named("refuses")
def test_falls_back_with_the_line_and_one_sentence(method):
    (why,) = failures_of(method)["stage"]
    line = int(re.search(r"\(test_meaning.py, line (\d+)\): ", why)[1])
    assert "\n" not in why and len(why) < 220
    text = Path(__file__).read_text().splitlines()[line - 1]
    assert text.endswith("# here") or "factorial(" in text, why


@named("raises")
def test_doubts_what_python_refuses(method):
    program, call, _ = program_for(method)
    with pytest.raises((ArithmeticError, LookupError)):
        method(Student(), 0)
    assert program.native
    with pytest.raises(Doubted):
        call(0)


def test_a_changed_constant_is_compiled_again(monkeypatch):
    def method(self, n):
        return helpers.scaled(n) + ((n, 1) in WALLS) + MOVES[n][0]

    assert not failures_of(method)
    for scope, name, value in (vars(helpers), "SCALE", 4), (globals(), "WALLS", {(0, 1), (3, 1)}), (MOVES, 2, (5, 5)):
        monkeypatch.setitem(scope, name, value)
        assert not failures_of(method)


def test_a_function_that_a_notebook_redefines_is_compiled_again():
    for body in "n + 1", "n + 2", "n - 2":
        exec(compile(f"def method(self, n): return {body}", "<cell>", "exec"), notebook := {"__name__": "__main__"})
        assert not failures_of(notebook["method"])


def test_a_variable_named_like_an_attribute_does_not_recompile():
    exec("def method(self, n): return self.size", notebook := {"__name__": "__main__", "size": 1})
    first = program_for(notebook["method"])[0]
    notebook["size"] = 2
    assert program_for(notebook["method"])[0].function is first.function


@pytest.mark.parametrize("harm", ["cut", "flipped", "unwritable"])
def test_a_harmed_cache_only_costs_a_compilation(harm, monkeypatch):
    def method(self, n):
        return n + 1

    def as_a_new_process():
        monkeypatch.setattr("rlsim.compiler.program._loaded", collections.OrderedDict())
        assert not failures_of(method)

    monkeypatch.setenv("RLSIM_CACHE_DIR", "cache")
    as_a_new_process()
    (file,) = Path("cache").iterdir()
    data = file.read_bytes()
    if harm == "unwritable":
        monkeypatch.setenv("RLSIM_CACHE_DIR", str(file / "cache"))
    else:
        file.write_bytes(data[:-100] + bytes(byte ^ 1 for byte in data[-100:]) * (harm == "flipped"))
    as_a_new_process()
