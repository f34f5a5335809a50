"""Globals and other constants. Small ones become part of the machine code, and the others are passed at run time."""

from typing import Any

from rlsim.compiler.context import GLOBALS
from rlsim.compiler.dependencies import Digest
from rlsim.compiler.emitter import DOUBLE, POINTER, WORD, Code, Value, literal, struct
from rlsim.compiler.layout import fields_of, pack, type_of
from rlsim.compiler.types import Array, Foreign, Number, Sequence, Struct, Type

_SMALL_BYTES = 4096


def _is_small(kind: Type, value: Any) -> bool:
    match kind:
        case Array():
            return bool(kind.contiguous and value.nbytes <= _SMALL_BYTES)
        case Sequence(_, item):
            return "p" not in item.slots and 8 * len(value) * len(item.slots) <= _SMALL_BYTES
        case Struct():
            return all(map(_is_small, kind.items, fields_of(value)))
    return True


class Constants:
    def __init__(self, digest: Digest) -> None:
        self._places = {id(value): place for place, value in enumerate(digest.collections)}
        self.passed: list[int] = []  # places in `digest.collections`, in the order of the context's table

    def value(self, code: Code, value: Any) -> Value:
        kind = type_of(value)
        if _is_small(kind, value) or id(value) not in self._places:
            return self._written_out(code, kind, value)
        if (place := self._places[id(value)]) not in self.passed:
            self.passed.append(place)
        table = code.read(code.context, GLOBALS, POINTER)
        return code.load(kind, code.read(table, self.passed.index(place), POINTER))

    def _written_out(self, code: Code, kind: Type, value: Any) -> Value:
        if isinstance(kind, Struct):
            return struct(kind.cls, (self.value(code, field) for field in fields_of(value)))
        if isinstance(kind, Number):
            if kind.kinds in ((bool,), (int,)):
                return literal(kind.kinds[0](value))
            return Value(kind, (DOUBLE(float(value)) if kind.slots == "f" else WORD(int(value)),))
        blocks: list[Any] = []
        words = list(pack(kind, value, lambda array, _: blocks.append(array) or 0))  # type: ignore[func-returns-value]
        if len(blocks) > 1 or not getattr(kind, "contiguous", True):
            return Value(Foreign("this nested constant only compiles as a global"))
        return Value(kind, (code.data(blocks[0].tobytes()), *map(WORD, words[1:])) if blocks else ())
