import numpy as np
import pandas
import pytest
from sklearn.datasets import load_digits

PIXELS = [f"pixel{index}" for index in range(64)]


@pytest.fixture(scope="session")
def digits():
    """scikit-learn's, with the label in the column digit."""
    pixels, labels = load_digits(return_X_y=True)
    return pandas.DataFrame(pixels, columns=PIXELS).assign(digit=labels)


@pytest.fixture(scope="session")
def logged(digits):
    """Rows of the digits, each with a uniform guess."""

    def log(rows, seed):
        random = np.random.default_rng(seed)
        table = digits.iloc[random.integers(len(digits), size=rows)].reset_index(drop=True)
        guesses = random.integers(10, size=rows)
        return table.assign(guess=guesses, right=guesses == table["digit"], chance=0.1)

    return log
