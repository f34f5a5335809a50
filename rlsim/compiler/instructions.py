"""Compiles the instructions that go straight on to the next."""

import builtins
from typing import Any

from rlsim.compiler import attributes, functions, operators, sequences
from rlsim.compiler.bytecode import Instruction
from rlsim.compiler.dependencies import SUPER
from rlsim.compiler.emitter import WORD, Code, Raises, Unsupported, Value, integer, struct, unsupported
from rlsim.compiler.sequences import is_a
from rlsim.compiler.source import Closure, Source
from rlsim.compiler.types import Constant, Foreign, Struct, is_text, is_tuple, members

_SEEN_WITH = "a dict's keys must be all different constants to compile"


class Instructions:
    """Each method takes an instruction's detail and operands, and gives the value of its target."""

    def __init__(self, code: Code, source: Source, arguments: list[Value]) -> None:
        self.code = code
        self.source = source
        self.unrolled: set[int] = set()  # the headers of loops over parts, each of which may have its own constants
        self.captured = dict(zip(source.captured, arguments, strict=False))
        self.arguments = arguments[len(source.captured) :]

    def compile(self, instruction: Instruction, operands: list[Value]) -> Value:
        value: Value = getattr(self, instruction.name)(instruction.detail, *operands)
        return value

    def refuse(self, why: str) -> Value:
        raise Unsupported(why)

    def argument(self, index: int) -> Value:
        return self.arguments[index]

    def copy(self, _: None, value: Value) -> Value:
        return value

    put_aside = copy

    def constant(self, value: Any) -> Value:
        return self.code.compiler.constant(self.code, value)

    def _named(self, name: str, value: Any) -> Value:
        found = self.constant(value)
        return Value(Foreign(f"{name}: {found.type.why}")) if isinstance(found.type, Foreign) else found

    def look_up(self, name: str) -> Value:
        for scope in self.source.scope, vars(builtins):
            if name in scope:
                return self._named(name, scope[name])
        raise Raises

    def free(self, name: str) -> Value:
        if name in self.captured:
            return self.captured[name]
        return self._named(name, self.source.cell(name))

    def closure(self, code: Any, cells: Value | None = None) -> Value:
        return struct(
            Closure, [Value(Constant(code)), Value(Constant(self.source.scope)), *(cells.fields if cells else ())]
        )

    def operator(self, function: Any, *operands: Value) -> Value:
        return operators.apply(self.code, function, *operands)

    def attribute(self, name: str, value: Value) -> Value:
        if name.startswith(SUPER) or is_a(value, super):
            this = self.arguments[0]
            classes = functions.class_of(this).__mro__
            owner = self.source.cell("__class__")
            return attributes.of_class(self.code, this, classes[classes.index(owner) + 1 :], name.removeprefix(SUPER))
        return attributes.get_attribute(self.code, value, name)

    def set_attribute(self, name: str, owner: Value, value: Value) -> Value:
        return attributes.set_attribute(self.code, owner, name, value)

    def call(self, detail: tuple[bool, tuple[str, ...]], function: Value, *given: Value) -> Value:
        starred, names = detail
        values = list(given[: len(given) - len(names)])
        keywords = dict(zip(names, given[len(values) :], strict=True))
        if starred:
            if not is_tuple((rest := values.pop()).type):
                raise Unsupported(
                    getattr(rest.type, "why", "only a tuple can follow a star in a call. Unpack it first")
                )
            values += rest.fields
        if function.type == Constant(super) and not given:
            return struct(super, [])
        return self.code.compiler.call_value(self.code, function, values, keywords)

    def build_tuple(self, _: None, *values: Value) -> Value:
        return struct(tuple, values)

    def build_list(self, _: None, *values: Value) -> Value:
        return sequences.new_list(self.code, list(values))

    def build_set(self, _: None, *values: Value) -> Value:
        return struct(frozenset, values)

    def build_dict(self, _: None, *values: Value) -> Value:
        keys = [key.type for key in values[::2]]
        if all(isinstance(key, Constant) and is_text(key) for key in keys):
            return functions.new_dict(
                self.code, **{key.value: one for key, one in zip(keys, values[1::2], strict=True)}
            )
        known = all(getattr(one, "literal", "") is not None for key in keys for one in members(key))
        if not known or len({repr(key).replace("bool", "int") for key in keys}) < len(keys):
            raise Unsupported(_SEEN_WITH)
        return struct(dict, [struct(tuple, values[::2]), struct(tuple, values[1::2])])

    def merge(self, _: None, first: Value, second: Value) -> Value:
        if is_a(first, frozenset) and is_a(second, frozenset):
            return struct(frozenset, [*first.fields, *second.fields])
        return functions.new_dict(self.code, first, second)

    def unpack(self, count: int, value: Value) -> Value:
        sequence = sequences.as_sequence(self.code, value)
        if is_tuple(sequence.type):
            if len(sequence.type.items) != count:
                raise Raises
            return sequence
        self.code.fail_if(self.code.compare(sequences.length(self.code, sequence), "!=", count))
        return struct(tuple, (sequences.item(self.code, sequence, WORD(index)) for index in range(count)))

    def field(self, index: int, value: Value) -> Value:
        if not isinstance(value.type, Struct):
            raise unsupported("unpacking", value)
        return value.fields[index]

    def iterate(self, _: None, value: Value) -> Value:
        return sequences.iterate(self.code, value)

    def iternext(self, _: None, iterator: Value) -> Value:
        """The sequence, and the index of the item that comes now if there is one."""
        sequence, cell = self.field(0, iterator), self.field(1, iterator)
        items = sequence.fields[0] if is_a(sequence, reversed, enumerate) else sequence
        if is_tuple(items.type) and any(getattr(one, "names", None) for one in items.type.items):
            self.unrolled.add(self.code.site[1])
        index = self.code.read(cell.slots[0])
        self.code.write(cell.slots[0], 0, self.code.b.add(index, WORD(1), flags=["nuw", "nsw"]))
        return struct(tuple, [sequence, integer(index)])

    def pair_second(self, _: None, pair: Value) -> Value:
        sequence, index = self.field(0, pair), self.field(1, pair)
        return self.code.boolean(self.code.compare(index.slots[0], "<", sequences.length(self.code, sequence)))

    def fetch(self, _: None, pair: Value) -> Value:
        return sequences.item(self.code, self.field(0, pair), self.field(1, pair).slots[0])
