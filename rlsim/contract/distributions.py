"""Single draws from the distributions that take more than a formula."""

from typing import TYPE_CHECKING, Any

from rlsim.contract.math import exp, log, sigmoid, sqrt

if TYPE_CHECKING:
    from rlsim.contract.rng import Rng

_FEW = 30  # events that are quicker to count than to split
_SUM_ERROR = 1e-6  # allows for probabilities in float32


def _gamma_from_one(rng: "Rng", shape: float) -> float:
    """Marsaglia and Tsang's method, for a shape of at least 1."""
    mode = shape - 1 / 3
    while True:
        normal: float = rng.normal()
        root = 1 + normal / sqrt(9 * mode)
        cube = root * root * root
        if cube > 0 and -rng.exponential() < 0.5 * normal * normal + mode * (1 - cube + log(cube)):
            return mode * cube


def _log_gamma(rng: "Rng", shape: float) -> float:
    """The logarithm of a draw, which for a small shape would underflow."""
    return log(_gamma_from_one(rng, shape + 1)) - float(rng.exponential()) / shape


def gamma(rng: "Rng", shape: float, scale: float) -> float:
    if not (0 < shape < 1e300 and scale >= 0):
        raise ValueError("gamma needs a positive shape, and a scale that is not negative")
    return scale * (_gamma_from_one(rng, shape) if shape >= 1 else exp(_log_gamma(rng, shape)))


def beta(rng: "Rng", a: float, b: float) -> float:
    if not (0 < a < 1e300 and 0 < b < 1e300):
        raise ValueError("beta needs a and b to be positive")
    if a < 1 or b < 1:
        return sigmoid(_log_gamma(rng, a) - _log_gamma(rng, b))
    wins = _gamma_from_one(rng, a)
    return wins / (wins + _gamma_from_one(rng, b))


def binomial(rng: "Rng", trials: int, probability: float) -> int:
    """Halves the trials by drawing the middle one of their uniform numbers."""
    if not (trials >= 0 and trials % 1 == 0 and 0 <= probability <= 1):
        raise ValueError("binomial needs a whole number of trials, and a probability from 0 to 1")
    wins = 0
    trials = int(trials)
    probability = float(probability)
    while trials > _FEW:
        half = (trials + 1) // 2
        middle = beta(rng, float(half), float(trials + 1 - half))
        if middle < probability:
            wins = wins + half
            trials = trials - half
            probability = (probability - middle) / (1 - middle)
        else:
            trials, probability = half - 1, probability / middle
    for _ in range(trials):
        wins += rng.random() < probability
    return wins


def poisson(rng: "Rng", rate: float) -> int:
    """Counts arrivals, skipping many at once by drawing the time of the last."""
    if not 0 <= rate < 1e18:
        raise ValueError("poisson needs a rate from 0 to 1e18")
    count = 0
    left = float(rate)
    while left > _FEW:
        skipped = int(0.875 * left)
        time = _gamma_from_one(rng, float(skipped))
        if time >= left:
            return count + binomial(rng, skipped - 1, left / time)
        count, left = count + skipped, left - time
    left -= rng.exponential()
    while left > 0:
        count, left = count + 1, left - rng.exponential()
    return count


def vet_probabilities(probabilities: Any, count: int) -> None:
    total = 0.0
    for probability in probabilities:
        if not probability >= 0:
            raise ValueError("a probability in p is negative or NaN")
        total += float(probability)
    if len(probabilities) != count or abs(total - 1) > _SUM_ERROR:
        raise ValueError("p needs one probability for each option, and they must add up to 1")


def weighted(rng: "Rng", weights: Any) -> int:
    """An index, with a chance in proportion to its weight."""
    total = 0.0
    last = -1
    for weight in weights:
        total += float(weight)
    left = rng.random() * total
    for index, weight in enumerate(weights):
        if weight > 0:
            left = left - float(weight)
            last = index
            if left < 0:
                break
    if last < 0:
        raise ValueError("there are too few options to draw so many without replacement")
    return last
