"""Tuples, lists, ranges, texts and iterators: all that has a length and an item at each index."""

import functools
from typing import Any

from rlsim.compiler import arrays
from rlsim.compiler.emitter import (
    NULL,
    POINTER,
    WORD,
    Checks,
    Code,
    Raises,
    Unsupported,
    Value,
    integer,
    struct,
    unsupported,
)
from rlsim.compiler.numbers import as_index
from rlsim.compiler.types import (
    NONE,
    NOTHING,
    TEXT,
    Array,
    Cell,
    Constant,
    Foreign,
    List,
    Mutable,
    Sequence,
    Struct,
    is_text,
    is_tuple,
    members,
    roomy,
    unify,
)

_LENGTH, _CAPACITY, _ITEMS = range(3)  # the words of a list
_TAKEN = -1  # an iterator's index, once another iterator has taken it over


class Iterator:
    """A sequence, and the index of its next item."""


class View:
    """What `keys()`, `values()` or `items()` gives: a sequence that cannot be indexed."""


class Generator:
    """A generator function, its arguments, and whether it has been run."""


def is_a(value: Value, *classes: Any) -> bool:
    return isinstance(value.type, Struct) and value.type.cls in classes


def is_list(value: Value) -> bool:
    return isinstance(value.type, List) or (isinstance(value.type, Sequence) and value.type.cls is list)


def as_sequence(code: Code, value: Value) -> Value:
    """What a loop over a value goes through."""
    value = code.present(value)
    if is_text(value.type):
        return code.convert(value, TEXT)
    if isinstance(value.type, Mutable) and value.type.item.cls is dict:
        return struct(tuple, (Value(Constant(name)) for name in value.type.item.names))
    if is_a(value, dict, View):
        return value.fields[0]
    if is_a(value, Iterator):
        sequence, cell = value.fields
        code.fail_if(code.compare(code.read(cell.slots[0]), "!=", 0))
        code.write(cell.slots[0], 0, WORD(_TAKEN))
        return sequence
    if is_a(value, Generator):
        raise Unsupported("only sum, max, list and the like can take a generator. Use a [list comprehension]")
    unordered = (
        isinstance(value.type, Sequence) and value.type.cls is frozenset and any(map(is_text, members(value.type)))
    )
    if unordered or is_a(value, frozenset):
        raise Unsupported("a set can be searched, but would yield its members in another order. Use a tuple")
    if isinstance(value.type, Array | Sequence | List) or is_tuple(value.type) or is_a(value, range):
        return value
    raise unsupported("a loop", value) if isinstance(value.type, Foreign | Struct | Mutable) else Raises


def length(code: Code, sequence: Value) -> Any:
    match sequence.type:
        case Array() | Sequence():
            return sequence.slots[1]
        case List():
            return code.read(sequence.slots[0], _LENGTH)
        case Struct(cls) if cls is range:
            return sequence.slots[2]
        case Struct(cls) if cls is zip:
            return functools.reduce(code.least, [length(code, one) for one in sequence.fields])
        case Struct(cls) if cls is enumerate or cls is reversed:
            return length(code, sequence.fields[0])
    return WORD(len(sequence.type.items))


def _place(code: Code, sequence: Value, index: Any) -> Any:
    items = sequence.slots[0] if isinstance(sequence.type, Sequence) else code.read(sequence.slots[0], _ITEMS, POINTER)
    return code.at(items, code.product(index, WORD(len(sequence.type.item.slots))))


def item(code: Code, sequence: Value, index: Any) -> Value:
    """At an index that is known to be in range."""
    match sequence.type:
        case Array():
            return arrays.row(code, sequence, index)
        case Sequence(cls) if cls is str:
            return Value(TEXT, (_place(code, sequence, index), WORD(1)))
        case Sequence() | List():
            if sequence.type.item == NOTHING:
                raise Raises
            return code.load(sequence.type.item, _place(code, sequence, index))
        case Struct(cls) if cls is range:
            return integer(code.add(sequence.slots[0], code.product(index, sequence.slots[1])))
        case Struct(cls) if cls is zip:
            return struct(tuple, (item(code, one, index) for one in sequence.fields))
        case Struct(cls) if cls is enumerate:
            inner, start = sequence.fields
            return struct(tuple, [integer(code.add(start.slots[0], index)), item(code, inner, index)])
        case Struct(cls) if cls is reversed:
            inner, count = sequence.fields
            place = code.b.sub(code.add(count.slots[0], WORD(-1)), index)
            code.fail_if(code.compare(length(code, inner), "!=", count.slots[0]))
            return item(code, inner, place)
    if not (fields := sequence.fields):
        raise Raises
    picked = fields[0]
    for place, field in enumerate(fields[1:], 1):
        picked = code.select(code.compare(index, "==", place), field, picked)
    return picked


def in_range(code: Code, index: Any, count: Any) -> Any:
    """An index from the end, as one from the start."""
    if code.checks == Checks.NONE:
        return index
    index = code.b.select(code.compare(index, "<", 0), code.add(index, count), index)
    code.fail_if(code.b.icmp_unsigned(">=", index, count))
    return index


def iterator(code: Code, sequence: Value) -> Value:
    return struct(Iterator, [sequence, code.cell(WORD(0))])


def iterate(code: Code, value: Value) -> Value:
    if not is_a(value, Iterator):
        return iterator(code, as_sequence(code, value))
    code.fail_if(code.compare(code.read(value.fields[1].slots[0]), "==", _TAKEN))
    return value


def count_steps(code: Code, distance: Any, step: Any) -> Any:
    """The length of a range."""
    b = code.b
    if getattr(step, "constant", None) == 1:
        return code.most(distance, WORD(0))
    code.fail_if(code.compare(step, "==", 0))
    ahead = b.select(code.compare(step, "<", 0), b.neg(distance), distance)
    count = code.add(b.udiv(b.sub(ahead, WORD(1)), code.most(step, b.neg(step))), WORD(1))
    return b.select(code.compare(ahead, ">", 0), count, WORD(0))


def bounds(code: Code, cut: Value, count: Any) -> tuple[Any, Any, Any]:
    """The first index, the step and the length that a slice picks from so many items."""
    b = code.b
    (start, stop, step) = (None if one.type == NONE else one for one in cut.fields)
    stride = WORD(1) if step is None else as_index(code, code.present(step))
    backward = code.compare(stride, "<", 0)
    lowest = b.select(backward, WORD(-1), WORD(0))
    highest = code.add(count, lowest)

    def end(given: Value | None, forward: Any, back: Any) -> Any:
        if given is None:
            return b.select(backward, back, forward)
        index = as_index(code, code.present(given))
        return b.select(
            code.compare(index, "<", 0), code.most(code.add(index, count), lowest), code.least(index, highest)
        )

    first = end(start, lowest, highest)
    return first, stride, count_steps(code, b.sub(end(stop, highest, lowest), first, flags=["nsw"]), stride)


def cut_constant(code: Code, sequence: Value, first: Any, count: Any) -> Value:
    return Value(sequence.type, (_place(code, sequence, first), count))


# Lists and records


def _storable(kind: Any) -> None:
    for one in members(kind):
        if isinstance(one, Foreign):
            raise Unsupported(one.why)
        if isinstance(one, Cell):
            raise Unsupported("an iterator or an rng cannot be kept in a list or a dict")


def _room_for(code: Code, kind: Any) -> Any:
    """The type of what the container that is being made here holds."""
    _storable(room := unify(roomy(kind), code.compiler.items.get(code.site, NOTHING)))
    return room


def fitted(code: Code, container: List | Mutable, value: Value) -> Value:
    """A value as a container holds it. If it has no room for that, it is made again."""
    if (wider := unify(container.item, value.type)) != container.item:
        _storable(wider)
        code.widen(container, roomy(wider))
    return code.convert(value, container.item)


def new_list(code: Code, values: list[Value]) -> Value:
    kind = List(_room_for(code, functools.reduce(unify, [one.type for one in values], NOTHING)), frozenset([code.site]))
    header = code.allocate(WORD(8 * (3 + len(values) * len(kind.item.slots))))
    for index, word in (_LENGTH, WORD(len(values))), (_CAPACITY, WORD(len(values))), (_ITEMS, code.at(header, 3)):
        code.write(header, index, word)
    made = Value(kind, (header,))
    for index, value in enumerate(values):
        put(code, made, WORD(index), value)
    return made


def put(code: Code, values: Value, index: Any, value: Value) -> None:
    code.store(fitted(code, values.type, value), _place(code, values, index))


def append(code: Code, values: Value, value: Value) -> Value:
    header = values.slots[0]
    value = fitted(code, values.type, value)
    count = code.read(header, _LENGTH)
    size = WORD(8 * len(value.slots))
    with code.when(code.compare(count, "==", code.read(header, _CAPACITY))):
        capacity = code.add(code.add(count, count), WORD(8))
        items = code.allocate(code.product(capacity, size))
        code.move(items, code.read(header, _ITEMS, POINTER), code.product(count, size))
        code.write(header, _CAPACITY, capacity)
        code.write(header, _ITEMS, items)
    code.store(value, _place(code, values, count))
    code.write(header, _LENGTH, code.add(count, WORD(1)))
    return NULL


def drop_last(code: Code, values: Value) -> Value:
    code.write(values.slots[0], _LENGTH, code.most(code.add(length(code, values), WORD(-1)), WORD(0)))
    return NULL


def new_mutable(code: Code, cls: Any, fields: dict[str, Value]) -> Value:
    content = struct(cls, fields.values(), tuple(fields))
    kind = Mutable(_room_for(code, content.type), frozenset([code.site]))
    pointer = code.allocate(WORD(8 * len(kind.item.slots)))
    code.store(code.convert(content, kind.item), pointer)
    return Value(kind, (pointer,))


def fields_of(code: Code, record: Value) -> dict[str, Value]:
    content = code.load(record.type.item, record.slots[0])
    return dict(zip(content.type.names, content.fields, strict=True))


def set_field(code: Code, record: Value, name: str, value: Value) -> Value:
    fields = fields_of(code, record)
    if name not in fields:
        raise Unsupported(f"{name!r} is not among its keys or fields, which must be there from the start")
    content = struct(record.type.item.cls, (fields | {name: value}).values(), tuple(fields))
    code.store(fitted(code, record.type, content), record.slots[0])
    return NULL


def as_constant(code: Code, values: Value) -> Value:
    """A list as it is now."""
    return Value(Sequence(list, values.type.item), (_place(code, values, WORD(0)), length(code, values)))


def as_tuple(code: Code, values: Value) -> Value:
    """A tuple whose length is only known at run time, from a list that nothing else refers to."""
    return Value(Sequence(tuple, values.type.item), as_constant(code, values).slots)
