import collections

import grammar
import pytest


@pytest.mark.parametrize("first", [0, 50])
def test_generated_programs_do_what_python_does(first):
    tally = collections.Counter(one for seed in range(first, first + 50) for one in grammar.compare(seed))
    assert tally["the same"] > 2 * tally["left to Python"] and tally["raises in Python"]
