"""An `Rng` that takes every way: a function is called once for each combination of its draws' outcomes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

from rlsim.contract import distributions
from rlsim.contract.errors import InputError
from rlsim.contract.rng import Rng

T = TypeVar("T")

MOST_OUTCOMES = 200_000  # of one step
MOST_DRAWS = 1000  # in one step


def _continuous(*_: Any) -> NoReturn:
    raise InputError(
        "It draws a continuous number, so its outcomes cannot be listed. Draw with rng.integers, "
        "rng.choice(n, p=…) or rng.random() < p, or estimate the value with `rlsim run`."
    )


class _Uniform:
    """The result of `random()`, of which only so much is decided as comparisons have asked."""

    __array_ufunc__ = None

    def __init__(self, rng: "BranchingRng") -> None:
        self._rng = rng
        self._low = 0.0
        self._high = 1.0

    def __lt__(self, bound: float) -> bool:
        if isinstance(bound, _Uniform):
            _continuous()
        share = min(max((bound - self._low) / (self._high - self._low), 0.0), 1.0)
        below = self._rng.branch(2, (share, 1 - share)) == 0
        if below:
            self._high = min(self._high, bound)
        else:
            self._low = max(self._low, bound)
        return below

    def __gt__(self, bound: float) -> bool:
        return not self < bound

    __le__ = __lt__
    __ge__ = __gt__
    __float__ = __int__ = __round__ = __neg__ = __abs__ = __hash__ = __bool__ = _continuous
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _continuous
    __truediv__ = __rtruediv__ = __floordiv__ = __pow__ = __rpow__ = __mod__ = _continuous


class BranchingRng(Rng):
    def __init__(self) -> None:
        self._path: list[int] = []  # the outcome of each draw
        self._draws: list[tuple[int, Sequence[float] | None]] = []  # how many each has, and their chances
        self._depth = 0
        self._chance = 1.0

    def branch(self, count: int, chances: Sequence[float] | None = None) -> int:
        depth = self._depth
        if depth == len(self._path):
            if depth == MOST_DRAWS or count > MOST_OUTCOMES:
                raise InputError(
                    f"One step may have {MOST_DRAWS:,} draws and {MOST_OUTCOMES:,} outcomes, and this has more. "
                    "Do not draw again and again until a value suits: choose among those that do."
                )
            first = 0
            while chances is not None and not chances[first]:
                first += 1
            self._path.append(first)
            self._draws.append((count, chances))
        self._depth += 1
        outcome = self._path[depth]
        self._chance *= 1 / count if chances is None else chances[outcome]
        return outcome

    def _take_next_path(self) -> bool:
        while self._path:
            count, chances = self._draws[-1]
            for outcome in range(self._path[-1] + 1, count):
                if chances is None or chances[outcome]:
                    self._path[-1] = outcome
                    return True
            self._path.pop()
            self._draws.pop()
        return False

    def outcomes(self, function: Callable[..., T], *arguments: Any) -> Iterator[tuple[float, T]]:
        """Each result of `function(*arguments, rng)` that can come about, with its chance."""
        for _ in range(MOST_OUTCOMES):
            self._depth = 0
            self._chance = 1.0
            result = function(*arguments, self)
            yield self._chance, result
            if not self._take_next_path():
                return
        raise InputError(f"One step has over {MOST_OUTCOMES:,} outcomes. Draw what matters at once, with rng.choice.")

    def bits(self, count: int) -> int:
        return self.branch(2**count)

    def random(self, size: Any = None) -> Any:
        return _Uniform(self) if size is None else _continuous()

    def integers(self, low: Any, high: Any = None, size: Any = None, *, endpoint: bool = False) -> Any:
        start, stop = (0, low) if high is None else (low, high)
        if size is not None or hasattr(start, "__len__") or hasattr(stop, "__len__"):
            return super().integers(low, high, size, endpoint=endpoint)
        return start + self.branch(max(int(stop + endpoint - start), 1))

    def choice(self, options: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        values = options if hasattr(options, "__len__") else range(options)
        if p is not None and self._depth == len(self._path):
            distributions.vet_probabilities(p, len(values))
        if size is None:
            return values[self.branch(len(values), p)]
        return super().choice(options, size, replace, p)

    def weighted(self, weights: Any) -> int:
        return self.branch(len(weights), [float(weight / sum(weights)) for weight in weights])
