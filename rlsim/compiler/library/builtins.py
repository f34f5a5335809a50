"""Built-in functions, and the methods of lists and dicts."""

import math
import sys
from collections.abc import Callable
from typing import Any

from rlsim.compiler.library import replaces

_COMPENSATED = sys.version_info >= (3, 12)  # from which `sum` keeps the rounding errors of floats


def fold(items: Any, step: Callable[[Any, Any], tuple[Any, bool]], state: Any) -> Any:
    """`step(state, item)` gives the next state, and whether to stop. The compiler can also fold a generator."""
    for item in items:
        state, stop = step(state, item)
        if stop:
            break
    return state


def drop_last(values: list[Any]) -> None:
    """The compiler has its own version."""


def _add(state: Any, item: Any) -> Any:
    total, error = state
    added = total + item
    if _COMPENSATED and type(added) is float:
        if type(item) is float:  # Neumaier's method
            error += (total - added) + item if abs(total) >= abs(item) else (item - added) + total
    elif error:
        added = total + error + item
        error = 0.0
    return (added, error), False


@replaces(sum)
def _sum(items: Any, start: Any = 0) -> Any:
    if not _COMPENSATED:
        return fold(items, lambda total, item: (total + item, False), start)
    total, error = fold(items, _add, (start, 0.0))
    return total + error if type(total) is float and error and math.isfinite(error) else total


@replaces(math.prod)
def _prod(items: Any, *, start: Any = 1) -> Any:
    return fold(items, lambda total, item: (total * item, False), start)


@replaces(any)
def _any(items: Any) -> Any:
    return fold(items, lambda _, item: (bool(item), bool(item)), False)


@replaces(all)
def _all(items: Any) -> Any:
    return fold(items, lambda _, item: (bool(item), not item), True)


def contains(items: Any, member: Any) -> Any:
    return any(item == member for item in items)


def extreme(items: Any, key: Any, highest: bool) -> Any:
    """The first of the best items in a tuple, or None."""

    def step(best: Any, item: Any) -> Any:
        score = item if key is None else key(item)
        if best is None or (score > best[1] if highest else score < best[1]):
            return (item, score), False
        return best, False

    return fold(items, step, None)


@replaces(max)
def _max(items: Any, *, key: Any = None, default: Any = ...) -> Any:
    best = extreme(items, key, True)
    return best[0] if default is ... or best is not None else default


@replaces(min)
def _min(items: Any, *, key: Any = None, default: Any = ...) -> Any:
    best = extreme(items, key, False)
    return best[0] if default is ... or best is not None else default


def first(items: Any, default: Any = ...) -> Any:
    """`next`, of a generator."""
    found = fold(items, lambda _, item: ((item,), True), None)
    return found[0] if default is ... or found is not None else default


@replaces(list, (list, "copy"))
def as_list(items: Any = ()) -> Any:
    made: list[Any] = []
    fold(items, lambda _, item: (made.append(item), False), None)  # type: ignore[func-returns-value]
    return made


@replaces(sorted)
def _sorted(items: Any, *, key: Any = None, reverse: bool = False) -> Any:
    """A merge sort, which like Python's keeps ties in order."""
    pairs = [(item if key is None else key(item), item) for item in as_list(items)]
    if any(score != score for score, _ in pairs):  # where a NaN lands depends on the method
        raise ValueError
    spare = as_list(pairs)
    width = 1
    while width < len(pairs):
        for start in range(0, len(pairs), 2 * width):
            left = start
            right = middle = min(start + width, len(pairs))
            end = min(start + 2 * width, len(pairs))
            for place in range(start, end):
                if left < middle and (right == end or not _before(pairs[right][0], pairs[left][0], reverse)):
                    spare[place] = pairs[left]
                    left += 1
                else:
                    spare[place] = pairs[right]
                    right += 1
        pairs, spare, width = spare, pairs, 2 * width
    return [item for _, item in pairs]


def _before(first: Any, second: Any, reverse: bool) -> Any:
    return second < first if reverse else first < second


@replaces(divmod)
def _divmod(first: Any, second: Any) -> Any:
    return first // second, first % second


def round_to(value: Any, digits: int) -> Any:
    """Python rounds the exact decimal value. That only differs from this near a tie."""
    if not isinstance(value, float):
        if digits < 0 or not isinstance(value, int):
            raise ValueError
        return value + 0
    scale = 10.0**digits
    scaled = value * scale
    nearest = round(scaled)
    if not 0 <= digits <= 15 or abs(scaled) > 1e12 or (type(value) is float and abs(scaled - nearest) > 0.4999):
        exact = value * 4096 % 1 == 0 and digits <= 4 and abs(scaled) < 1e9  # a true tie, which goes to even in both
        if not exact or digits < 0:
            raise ValueError
    return math.copysign(nearest / scale, value) + -0.0 * abs(value)


def logarithm(value: Any, base: Any) -> Any:
    return math.log(value) / math.log(base)


@replaces(math.radians)
def _radians(angle: Any) -> Any:
    return float(angle) * (math.pi / 180)


@replaces(math.degrees)
def _degrees(angle: Any) -> Any:
    return float(angle) * (180 / math.pi)


# Lists


def picked(values: Any, indices: range) -> Any:
    return [values[index] for index in indices]


def same_items(first: Any, second: Any) -> Any:
    return len(first) == len(second) and all(ours == theirs for ours, theirs in zip(first, second))  # noqa: B905


def has_run(values: Any, run: Any) -> Any:
    return any(values[start : start + len(run)] == run for start in range(len(values) - len(run) + 1))


@replaces((list, "extend"))
def extend(values: list[Any], more: Any) -> None:
    for item in as_list(more):
        values.append(item)


def joined(first: Any, second: Any) -> Any:
    values = as_list(first)
    extend(values, second)
    return values


def repeated(values: Any, times: int) -> Any:
    return [value for _ in range(times) for value in values]


@replaces((list, "index"), (tuple, "index"))
def position(values: Any, member: Any) -> Any:
    for index, value in enumerate(values):
        if value == member:
            return index
    raise ValueError


@replaces((list, "count"), (tuple, "count"))
def _count(values: Any, member: Any) -> Any:
    return sum(1 for value in values if value == member)


@replaces((list, "pop"))
def _pop(values: list[Any], index: int = -1) -> Any:
    value = values[index]
    for place in range(index % len(values), len(values) - 1):
        values[place] = values[place + 1]
    drop_last(values)
    return value


@replaces((list, "remove"))
def _remove(values: list[Any], member: Any) -> None:
    values.pop(position(values, member))


@replaces((list, "sort"))
def _sort(values: list[Any], *, key: Any = None, reverse: bool = False) -> None:
    for index, value in enumerate(sorted(values, key=key, reverse=reverse)):
        values[index] = value


@replaces((list, "reverse"))
def _reverse(values: list[Any]) -> None:
    for index, value in enumerate(values[::-1]):
        values[index] = value


# Dicts


def look_up(mapping: Any, key: Any) -> Any:
    if key in mapping:  # which raises for a key that has no hash
        for own, value in mapping.items():
            if own == key:
                return value
    raise KeyError


@replaces((dict, "get"))
def _get(mapping: Any, key: Any, default: Any = None) -> Any:
    return mapping[key] if key in mapping else default  # noqa: SIM401
