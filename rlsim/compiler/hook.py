"""Python's side of a call from compiled code."""

import copy
import ctypes
import functools
import pickle
from typing import Any, NamedTuple

import numpy as np

from rlsim.compiler.context import ARENA_END, ARENA_TOP
from rlsim.compiler.layout import pack, type_of, unpack, words_at
from rlsim.compiler.types import Array, Struct, Type


class Call(NamedTuple):
    function: Any
    arguments: Struct
    keywords: tuple[str, ...]  # the names of the last arguments
    result: Type

    def invoke(self, given: list[Any]) -> Any:
        count = len(given) - len(self.keywords)
        return self.function(*given[:count], **dict(zip(self.keywords, given[count:], strict=True)))


@functools.lru_cache(maxsize=256)
def _call(description: bytes) -> Call:
    call: Call = pickle.loads(description)
    return call


def _kept(kind: Type, value: Any, given: list[Any], context: Any) -> Any:
    """The result, with its new arrays moved to the arena. Raises if it is not of the type that was expected."""
    if isinstance(kind, Struct):
        return tuple(_kept(item, one, given, context) for item, one in zip(kind.items, value, strict=True))
    if not isinstance(kind, Array):
        if type_of(value) != kind:
            raise TypeError
        return value
    if type(value) is not np.ndarray or value.dtype != kind.kind or value.ndim != kind.rank:
        raise TypeError
    if any(isinstance(one, np.ndarray) and np.may_share_memory(one, value) for one in given):
        if (kind.contiguous and not value.flags.c_contiguous) or (kind.writeable and not value.flags.writeable):
            raise TypeError
        return value
    top = int(context[ARENA_TOP])
    if value.nbytes > context[ARENA_END] - top:
        raise MemoryError
    context[ARENA_TOP] = top + -(-value.nbytes // 16) * 16
    moved = unpack(Array(kind.kind, kind.rank), iter([top, *value.shape]))
    moved[...] = value
    return moved


def answer(description: int, address: int, context: Any) -> None:
    """Make the call that some bytes describe. Its result replaces its arguments in the words at `address`."""
    call = _call(ctypes.string_at(description + 8, words_at(description, 1)[0]))
    given = list(unpack(call.arguments, iter(words_at(address, len(call.arguments.slots))[:])))
    with np.errstate(all="ignore"):
        result = _kept(call.result, call.invoke(given), given, context)
    words_at(address, len(call.result.slots))[:] = list(pack(call.result, result, lambda array, _: array.ctypes.data))


class Thrown(Exception):
    """Carries an exception that compiled code raised. Any other failure of a call only makes a doubt."""


def throw(cls: type[Exception], *arguments: Any) -> None:
    raise Thrown(cls(*copy.deepcopy(arguments)))  # their memory may be the stack's
