"""The numbers that a user picks from a Gymnasium environment's `info`."""

import difflib
import math
from collections.abc import Iterable, Sequence
from typing import Any

from rlsim.contract.errors import InputError

_PATIENCE = 1000  # steps, or else one episode, after which a key that nearly matches is taken for a slip
_NEARLY = 0.8


class InfoReader:
    """A key may be missing from some steps, which then have NaN. One that is missing from all is misspelt."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys = keys
        self.unseen = set(keys)
        self.given: set[str] = set()  # every key so far, while some are unseen
        self._steps = 0

    def read(self, info: dict[str, Any], ended: bool) -> tuple[float, ...]:
        if self.unseen:
            self._look_for_slips(info, ended)
        return tuple([_number(key, info.get(key)) for key in self.keys])

    def _look_for_slips(self, info: dict[str, Any], ended: bool) -> None:
        self.unseen -= info.keys()
        self.given.update(map(str, info))
        self._steps += 1
        if self._steps == _PATIENCE or (ended and self._steps < _PATIENCE):
            self._steps = _PATIENCE
            for key in sorted(self.unseen):
                if near := difflib.get_close_matches(key, self.given.difference(self.keys), 1, _NEARLY):
                    raise InputError(f"info has no key {key!r}, but has {near[0]!r}. Correct the name")


def _number(key: str, value: Any) -> float:
    try:
        return math.nan if value is None else float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError):
        raise InputError(f"info[{key!r}] is {value!r:.60}, and only single numbers can be recorded") from None


def never_given(readers: Iterable[InfoReader]) -> str | None:
    """What to say if there is a key that none of them has seen."""
    used = [reader for reader in readers if reader._steps]
    if not used or not (missing := set.intersection(*(reader.unseen for reader in used))):
        return None
    given = sorted(set.union(*(reader.given for reader in used)))
    return (
        f"No step's info had the key {min(missing)!r}, so its column is NaN. The rest of the recording is whole. "
        f"The keys were: {', '.join(given) or 'none'}."
    )
