"""Python's built-in functions that need the compiler's help, and `math`."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rlsim.compiler import arithmetic, callbacks, numbers, operators, sequences
from rlsim.compiler.emitter import NULL, WORD, Code, Raises, Unsupported, Value, integer, literal, struct, unsupported
from rlsim.compiler.library import REPLACEMENTS, builtins
from rlsim.compiler.numbers import as_index
from rlsim.compiler.sequences import Generator, View, as_sequence, is_a, iterator
from rlsim.compiler.types import (
    KINDS,
    NONE,
    Array,
    Constant,
    List,
    Mutable,
    Number,
    Sequence,
    Struct,
    is_text,
    is_tuple,
)

F = TypeVar("F", bound=Callable[..., Any])

# Each function that the compiler writes itself. A method is named by its class and its name.
COMPILERS: dict[Any, Callable[..., Value]] = {}


class Declined(Exception):
    """These arguments are for the library's version of the function, or else for NumPy's own."""


def compiles(*originals: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        COMPILERS.update(dict.fromkeys(originals, function))
        return function

    return register


def _number(code: Code, function: Any, value: Value) -> Value:
    value = code.present(value)
    if not isinstance(value.type, Number):
        raise operators.refusal(function, value)
    return value


def _of_numbers(function: Any, code: Code, *values: Value) -> Value:
    if function is math.log and len(values) == 2:
        return code.compiler.call(code, builtins.logarithm, *values)
    if len(values) != (2 if function in (math.atan2, math.hypot, math.pow, math.fmod, math.copysign) else 1):
        raise Declined
    return arithmetic.apply(code, function, *(_number(code, function, value) for value in values))


def _convert(kind: Any, code: Code, value: Value) -> Value:
    if kind is float and is_text(value.type) and getattr(value.type, "value", "").lstrip("+-") in ("inf", "nan"):
        return code.compiler.constant(code, float(value.type.value))
    if kind is int and getattr(value.type, "literal", None) is not None:
        return literal(int(value.type.literal))
    if isinstance(value.type, Array):
        raise unsupported(kind.__name__, value)
    return numbers.cast(code, _number(code, kind, value), kind)


for _function in arithmetic.RULES:
    if getattr(_function, "__module__", "") == "math":
        compiles(_function)(functools.partial(_of_numbers, _function))
for _kind in KINDS:
    compiles(_kind)(functools.partial(_convert, _kind))
compiles(bool)(operators.truth)
compiles(abs)(lambda code, value: operators.apply(code, abs, value))
compiles(pow)(lambda code, base, exponent: operators.apply(code, operator.pow, base, exponent))
compiles(str, repr, format)(
    lambda code, value, *more: value if is_text(value.type) and not more else operators.FORMATTED
)
compiles(repr)(lambda code, value: operators.FORMATTED)
compiles((list, "append"))(sequences.append)
compiles(builtins.drop_last)(sequences.drop_last)
compiles((np.generic, "item"))(numbers.as_python)
compiles(ord)(lambda code, text: sequences.item(code, unpack_one(code, operators.code_points(code, text)), WORD(0)))


def unpack_one(code: Code, sequence: Value) -> Value:
    code.fail_if(code.compare(sequences.length(code, sequence), "!=", 1))
    return sequence


@compiles(round)
def _round(code: Code, value: Value, digits: Value = NULL) -> Value:
    if digits.type == NONE:
        return arithmetic.apply(code, round, _number(code, round, value))
    return code.compiler.call(code, builtins.round_to, _number(code, round, value), digits)


def _extreme(function: Any, code: Code, *values: Value, **keywords: Value) -> Value:
    if len(values) == 1 and not (is_tuple(values[0].type) and values[0].type.items):
        raise Declined
    candidates = values[0].fields if len(values) == 1 else values
    if keywords:
        return code.compiler.call(code, REPLACEMENTS[function], struct(tuple, candidates), **keywords)
    best = candidates[0]
    beats = operator.gt if function is max else operator.lt
    for value in candidates[1:]:
        best = code.select(operators.bit(code, operators.apply(code, beats, value, best)), value, best)
    return best


compiles(max)(functools.partial(_extreme, max))
compiles(min)(functools.partial(_extreme, min))


@compiles(len)
def _len(code: Code, value: Value) -> Value:
    value = code.present(value)
    if is_a(value, sequences.Iterator, Generator) or (
        isinstance(value.type, Mutable) and value.type.item.cls is not dict
    ):
        raise Raises
    sequence = value if isinstance(value.type, Sequence) else as_sequence(code, value)
    return literal(len(sequence.type.items)) if is_tuple(sequence.type) else integer(sequences.length(code, sequence))


@compiles(range)
def _range(code: Code, first: Value, stop: Value | None = None, step: Value | None = None) -> Value:
    ends = [
        integer(as_index(code, code.present(one))) for one in ([literal(0), first] if stop is None else [first, stop])
    ]
    stride = WORD(1) if step is None else as_index(code, code.present(step))
    distance = ends[1] if stop is None else arithmetic.apply(code, operator.sub, ends[1], ends[0])
    return struct(range, [ends[0], integer(stride), integer(sequences.count_steps(code, distance.slots[0], stride))])


@compiles(slice)
def _slice(code: Code, *ends: Value) -> Value:
    return struct(slice, [NULL, *ends, NULL] if len(ends) == 1 else [*ends, NULL][:3])


@compiles(enumerate)
def _enumerate(code: Code, iterable: Value, start: Value = literal(0)) -> Value:  # noqa: B008
    return iterator(code, struct(enumerate, [as_sequence(code, iterable), integer(as_index(code, start))]))


@compiles(zip)
def _zip(code: Code, first: Value, *more: Value, strict: Value = literal(False)) -> Value:  # noqa: B008
    zipped = [as_sequence(code, one) for one in (first, *more)]
    for other in zipped[1:]:
        differs = code.compare(sequences.length(code, other), "!=", sequences.length(code, zipped[0]))
        code.fail_if(code.b.and_(operators.bit(code, strict), differs))
    return iterator(code, struct(zip, zipped))


@compiles(reversed)
def _reversed(code: Code, value: Value) -> Value:
    if is_a(value, sequences.Iterator, Generator) or getattr(value.type, "cls", None) is frozenset:
        raise Raises
    sequence = as_sequence(code, value)
    return iterator(code, struct(reversed, [sequence, integer(sequences.length(code, sequence))]))


@compiles(builtins.fold)
def _fold(code: Code, items: Value, step: Value, state: Value) -> Value:
    if not is_a(items, Generator):
        raise Declined
    function, arguments, used = items.fields
    code.fail_if(code.compare(code.read(used.slots[0]), "!=", 0))
    code.write(used.slots[0], 0, WORD(1))
    return code.compiler.run(code, function, [*arguments.fields, step, state])


@compiles(next)
def _next(code: Code, items: Value, *default: Value) -> Value:
    if not is_a(items, Generator):
        raise unsupported("next", items)
    return code.compiler.call(code, builtins.first, items, *default)


@compiles(tuple)
def _tuple(code: Code, items: Value) -> Value:
    if is_tuple(items.type):
        return struct(tuple, items.fields)
    return sequences.as_tuple(code, code.compiler.call(code, builtins.as_list, items))


@compiles(print)
def _print(code: Code, *values: Value, **keywords: Value) -> Value:
    if any(is_tuple(one.type) and one.type.cls is not tuple for one in values):
        raise Unsupported("print does not compile for a named tuple. Print its fields")
    return callbacks.call(code, print, list(values), keywords, NONE)


@compiles(type)
def _type(code: Code, value: Value) -> Value:
    if isinstance(value.type, Number) and len(value.type.kinds) > 1:
        return struct(operators.NumberClass, [value])
    return Value(Constant(class_of(value)))


def class_of(value: Value) -> Any:
    match value.type:
        case Number(kinds):
            return kinds[0]
        case Constant(constant):
            return type(constant)
        case Array():
            return np.ndarray
        case List():
            return list
        case Struct(cls) | Sequence(cls) | Mutable(Struct(cls)) if cls is not frozenset:
            return cls
    raise unsupported("type", value)


@compiles(isinstance)
def _isinstance(code: Code, value: Value, classes: Value) -> Value:
    given = classes.fields if is_tuple(classes.type) else [classes]
    if not all(isinstance(one.type, Constant) for one in given):
        raise unsupported("isinstance", classes)
    wanted = tuple(one.type.value for one in given)
    if not isinstance(value.type, Number):
        return literal(issubclass(class_of(value), wanted))
    kinds = [kind for kind in value.type.kinds if issubclass(kind, wanted)]
    return (
        literal(bool(kinds)) if len(kinds) in (0, len(value.type.kinds)) else code.boolean(code.is_kind(value, kinds))
    )


# Dicts and records


def _entries(code: Code, mapping: Value) -> tuple[Value, Value]:
    """A dict's keys and its values."""
    if is_a(mapping, dict):
        keys, values = mapping.fields
        return keys, values
    return as_sequence(code, mapping), struct(tuple, sequences.fields_of(code, mapping).values())


compiles((dict, "keys"))(lambda code, mapping: struct(View, [_entries(code, mapping)[0]]))
compiles((dict, "values"))(lambda code, mapping: struct(View, [_entries(code, mapping)[1]]))
compiles((dict, "items"))(lambda code, mapping: struct(View, [struct(zip, _entries(code, mapping))]))


def named_entries(code: Code, mapping: Value) -> dict[str, Value]:
    if is_a(mapping, dict) or (isinstance(mapping.type, Mutable) and mapping.type.item.cls is dict):
        keys, values = _entries(code, mapping)
        if is_tuple(keys.type) and all(isinstance(key, Constant) and is_text(key) for key in keys.type.items):
            return {key.value: value for key, value in zip(keys.type.items, values.fields, strict=True)}
    raise Unsupported(getattr(mapping.type, "why", "only a dict with fixed text keys can be copied or merged"))


@compiles(dict, (dict, "copy"))
def new_dict(code: Code, /, *mappings: Value, **more: Value) -> Value:
    entries = [named_entries(code, mapping) for mapping in mappings]
    return sequences.new_mutable(code, dict, functools.reduce(operator.or_, [*entries, more]))


@compiles((dict, "update"))
def _update(code: Code, record: Value, /, *mappings: Value, **more: Value) -> Value:
    if not isinstance(record.type, Mutable):
        raise Unsupported("it changes a constant dict. Keep what changes in the state or memory")
    for name, value in functools.reduce(operator.or_, [*(named_entries(code, one) for one in mappings), more]).items():
        sequences.set_field(code, record, name, value)
    return NULL


@compiles((tuple, "_replace"), dataclasses.replace)
def _replace(code: Code, original: Value, /, **changes: Value) -> Value:
    if isinstance(original.type, Mutable) and original.type.item.cls is not dict:
        return construct(code, original.type.item.cls, **sequences.fields_of(code, original) | changes)
    if not is_tuple(original.type):
        raise unsupported("replace", original)
    names = original.type.cls._fields
    return construct(code, original.type.cls, **dict(zip(names, original.fields, strict=True)) | changes)


def construct(code: Code, cls: Any, /, *values: Value, **keywords: Value) -> Value:
    """A named tuple or a dataclass."""
    fields = code.compiler.bind(code, cls, values, keywords)
    if issubclass(cls, tuple):
        return struct(cls, fields.values())
    names = [field.name for field in dataclasses.fields(cls)]
    if sorted(names) != sorted(fields):
        raise Unsupported(f"each field of {cls.__name__} must be an argument of its constructor")
    return sequences.new_mutable(code, cls, {name: fields[name] for name in names})
