from typing import Literal

import pytest

from rlsim.loading.values import as_typed, convert, parse_value


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("3", float, 3.0),
        ("1e5", int, 100_000),
        ("100k", int, 100_000),
        ("hard", str, "hard"),
        ("12", str, "12"),
        ("none", float | None, None),
        ("auto", float | Literal["auto"], "auto"),
        ("[1,2.5]", list[float], [1.0, 2.5]),
        ("4", list[int], [4]),
        ('["S.#","..G"]', list[str], ["S.#", "..G"]),
        ("[[0,1],[2,3]]", tuple[tuple[int, int], ...], ((0, 1), (2, 3))),
        ("{goal=10}", dict[str, int], {"goal": 10}),
    ],
)
def test_text_becomes_the_declared_type_and_back(text, kind, value):
    assert repr(convert(parse_value(text), kind)) == repr(value)
    assert repr(convert(parse_value(as_typed(value)), kind)) == repr(value)


@pytest.mark.parametrize(
    ("text", "kind"), [("2.5", int), ("true", float), ("1", bool), ("[1,2,3]", tuple[int, int]), ("[1]", str)]
)
def test_other_values_are_refused(text, kind):
    with pytest.raises(ValueError):
        convert(parse_value(text), kind)
