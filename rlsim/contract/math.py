"""Elementary functions that run in vector lanes and give the same bits on every machine, compiled or not.

They use only IEEE arithmetic, where a platform's own library does neither. Each is within a few units in the last
place of the true value; `sin` and `cos` are so for angles up to a million radians.
"""

import math
import struct

import numpy as np

PI = math.pi
TAU = math.tau

_ROUNDER = 1.5 * 2.0**52  # adding this rounds to an integer, which is left in the low bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the high parts multiply exactly
_HALF_PI_HIGH = 1.5707963267341256
_HALF_PI_MIDDLE = 6.077100506303966e-11
_HALF_PI_LOW = 2.0222662487959506e-21

# Taylor coefficients, highest power first.
_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, 0, -1))
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, 0, -1))
_EXPM1 = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_ATANH = tuple(1 / (2 * k + 1) for k in range(10, 0, -1))
_ATAN = tuple((-1) ** k / (2 * k + 1) for k in range(11, 0, -1))

_FLOAT, _INTEGER = struct.Struct("d"), struct.Struct("q")


def bits(x: float) -> int:
    """The float's 64 bits as a signed integer."""
    return int(_INTEGER.unpack(_FLOAT.pack(x))[0])


def from_bits(word: int) -> float:
    return float(_FLOAT.unpack(_INTEGER.pack(word))[0])


def sqrt(x: float) -> float:
    """NaN for a negative number."""
    return math.sqrt(x) if x >= 0 else math.nan


def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Horner's rule, highest power first."""
    x, total = float(x), float(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + float(coefficient)
    return total


def _quick_polynomial(x: float, high: tuple[float, ...], middle: tuple[float, ...], low: tuple[float, ...]) -> float:
    """In three pieces that the processor works on at once. `middle` and `low` have four coefficients each."""
    fourth = (x * x) * (x * x)
    return (polynomial(x, high) * fourth + polynomial(x, middle)) * fourth + polynomial(x, low)


def larger(x: float, y: float) -> float:
    """Unlike `max`, it promises nothing if one is NaN, or of a zero's sign. So a loop of them runs in vector lanes."""
    return float(max(x, y))


def to_float32(x: float) -> float:
    """The nearest float32, which is what a recording keeps of a continuous value."""
    return float(np.float64(np.float32(x)))


def clip(x: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    return low if x < low else high if x > high else x


def wrap(x: float, low: float, high: float) -> float:
    """The same place on a circle that runs from `low` to `high`."""
    period = high - low
    return clip(x - period * float(np.floor((x - low) / period)), low, high)


def confine(x: float, low: float, high: float, circular: bool) -> float:
    """What the environment receives of a continuous action."""
    return wrap(x, low, high) if circular else clip(x, low, high)


def radians(angle: float) -> float:
    return angle * (PI / 180)


def degrees(angle: float) -> float:
    return angle * (180 / PI)


def hypot(x: float, y: float) -> float:
    return sqrt(x * x + y * y)


def sincos(x: float) -> tuple[float, float]:
    rounded = x * (2 / PI) + _ROUNDER
    quarters = rounded - _ROUNDER
    quadrant = bits(rounded)
    rest = ((x - quarters * _HALF_PI_HIGH) - quarters * _HALF_PI_MIDDLE) - quarters * _HALF_PI_LOW
    square = rest * rest
    sine = rest + rest * square * polynomial(square, _SIN)
    cosine = 1.0 + square * polynomial(square, _COS)
    if quadrant & 1:
        sine, cosine = cosine, sine
    return (-sine if quadrant & 2 else sine), (-cosine if (quadrant + 1) & 2 else cosine)


def sin(x: float) -> float:
    return sincos(x)[0]


def cos(x: float) -> float:
    return sincos(x)[1]


def _exp_parts(x: float) -> tuple[int, float]:
    """k and m with exp(x) = 2^k · (1 + m)."""
    rounded = x * (1 / 0.6931471805599453) + _ROUNDER
    doublings = rounded - _ROUNDER
    rest = (x - doublings * _LN2_HIGH) - doublings * _LN2_LOW
    return bits(rounded) - bits(_ROUNDER), rest + rest * rest * _quick_polynomial(
        rest, _EXPM1[:4], _EXPM1[4:8], _EXPM1[8:]
    )


def _two_to(power: int) -> float:
    return from_bits(((power + 1023) & 0x7FF) << 52)


def exp(x: float) -> float:
    doublings, excess = _exp_parts(clip(x, -746.0, 710.0))
    half = doublings >> 1  # two factors reach both the subnormal numbers and infinity
    return (1.0 + excess) * _two_to(half) * _two_to(doublings - half)


def tanh(x: float) -> float:
    doublings, excess = _exp_parts(2.0 * clip(x, -20.0, 20.0))
    scale = _two_to(doublings)
    expm1 = excess * scale + (scale - 1.0)
    return expm1 / (expm1 + 2.0)


def sigmoid(x: float) -> float:
    return 1.0 / (1.0 + exp(-x))


def log(x: float) -> float:
    tiny = x < 1e-300
    word = bits(x * 2.0**200 if tiny else x) & 0x7FFFFFFFFFFFFFFF
    power = (word - 0x3FE6A09E667F3BCD) >> 52  # leaves a factor between √½ and √2
    factor = from_bits(word - (power << 52))
    doublings = power - (200.0 if tiny else 0.0)
    ratio = (factor - 1.0) / (factor + 1.0)
    square = ratio * ratio
    small = 2.0 * ratio * square * _quick_polynomial(square, _ATANH[:2], _ATANH[2:6], _ATANH[6:]) + doublings * _LN2_LOW
    result = doublings * _LN2_HIGH + (2.0 * ratio + small)
    if 0 < x < math.inf:
        return result
    return -math.inf if x == 0 else x if x > 0 else math.nan


def power(base: float, exponent: float) -> float:
    """For a positive base. The error grows with the size of exponent · log(base)."""
    return exp(exponent * log(base))


def atan2(y: float, x: float) -> float:
    """For finite arguments; 0 at the origin."""
    steep = abs(y) > abs(x)
    rise, run = (abs(x), abs(y)) if steep else (abs(y), abs(x))
    slope = rise / (run if run != 0 else 1.0)
    slope = slope / (1.0 + sqrt(1.0 + slope * slope))  # each of these halves the angle
    slope = slope / (1.0 + sqrt(1.0 + slope * slope))
    square = slope * slope
    angle = 4.0 * (slope + slope * square * polynomial(square, _ATAN))
    angle = PI / 2 - angle if steep else angle
    angle = PI - angle if x < 0 else angle
    return -angle if y < 0 else angle
