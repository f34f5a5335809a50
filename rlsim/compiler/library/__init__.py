"""Python's and NumPy's functions, written in the Python that compiles. They are only ever compiled, never called.

Tests of types, dimensions and None are decided while compiling, so they cost nothing. Whatever raises here makes
Python play the step with the real function, so an error needs no message.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Each function that has a version here. A method is named by its class and its name.
REPLACEMENTS: dict[Any, Any] = {}


def replaces(*originals: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        REPLACEMENTS.update(dict.fromkeys(originals, function))
        return function

    return register
