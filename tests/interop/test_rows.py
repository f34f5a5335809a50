from typing import NamedTuple

import numpy as np
import pytest

from rlsim.contract.rows import DtypeMismatch, ShapeMismatch, load, store


class Trail(NamedTuple):
    position: np.ndarray
    past: tuple


def test_a_member_may_view_a_field_that_is_stored_before_it():
    bank = Trail(np.array([[1.0, 2.0]]), (np.array([[3.0, 4.0]]), np.zeros((1, 2))))
    now = load(bank, 0)
    store(bank, 0, Trail(now.position + 10, (now.position, now.past[0][::-1])))
    np.testing.assert_equal(tuple(load(bank, 0)), ([11, 12], ([1, 2], [4, 3])))


@pytest.mark.parametrize(
    ("bank", "value", "error"),
    [
        (np.zeros(1), None, ShapeMismatch),
        (np.zeros(1), "1", ShapeMismatch),
        (np.zeros((1, 2)), (1.0, None), ShapeMismatch),
        (np.zeros((1, 2)), ("1", "2"), ShapeMismatch),
        (np.zeros((1, 2)), (1, 2, 3), ShapeMismatch),
        ((), (1.0,), ShapeMismatch),
        ((), None, ShapeMismatch),
        (np.zeros(1, int), 0.5, DtypeMismatch),
        (np.zeros(1, bool), 2, DtypeMismatch),
        (np.zeros((1, 2), int), (1, 0.5), DtypeMismatch),
    ],
)
def test_what_does_not_fit_is_refused(bank, value, error):
    with pytest.raises(error, match="state"):
        store(bank, 0, value, "state")
