"""Two ways to say that work is independent. In Python each is the plain thing; the compiler has a faster version."""

from collections.abc import Callable
from typing import Any, TypeVar

from rlsim.contract.spaces import Array

A = TypeVar("A")
B = TypeVar("B")


def together(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """The results of two functions, neither of which uses what the other changes. They may run on two cores."""
    return first(), second()


def elementwise(function: Callable[..., tuple[Any, ...]], *arrays: Array) -> None:
    """Replace the first arrays by what a function makes of them all. They have one shape, and do not overlap.

    The function must take arrays and single numbers alike. Compiled, it is one loop with no arrays in between.
    """
    if any(array.shape != arrays[0].shape for array in arrays):
        raise ValueError("the arrays differ in shape")
    for array, result in zip(arrays, function(*arrays), strict=False):
        array[...] = result
