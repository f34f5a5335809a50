"""The few functions of the contract that plain Python cannot express efficiently."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsim.compiler import arrays, conversions, numbers, sequences, tasks
from rlsim.compiler.context import ARENA_TOP
from rlsim.compiler.emitter import DOUBLE, NULL, WORD, Code, Raises, Unsupported, Value, integer, struct, unsupported
from rlsim.compiler.functions import Declined, compiles
from rlsim.compiler.kernels import PREFIX
from rlsim.compiler.numbers import as_index
from rlsim.compiler.source import Closure
from rlsim.compiler.types import FLOAT, NONE, Array, Foreign, Mutable, Number, Struct, is_tuple, members
from rlsim.contract import math, parallel, rows
from rlsim.contract.rng import GOLDEN, Rng, mix
from rlsim.parts import matrices


class _Word:
    """Lets `mix` write its own instructions."""

    def __init__(self, code: Code, word: Any) -> None:
        self.code = code
        self.word = word

    def __xor__(self, other: "_Word") -> "_Word":
        return _Word(self.code, self.code.b.xor(self.word, other.word))

    def __rshift__(self, count: int) -> "_Word":
        return _Word(self.code, self.code.b.lshr(self.word, WORD(count)))

    def __mul__(self, factor: int) -> "_Word":
        return _Word(self.code, self.code.b.mul(self.word, WORD(factor)))

    def __and__(self, mask: int) -> "_Word":
        return self


@compiles(Rng)
def _rng(code: Code, key: Value, step: Value = integer(WORD(0)), stream: Value = integer(WORD(0))) -> Value:  # noqa: B008
    address = code.b.add(code.b.mul(as_index(code, step), WORD(8)), as_index(code, stream))
    return struct(Rng, [code.cell(mix(_Word(code, code.b.xor(as_index(code, key), address))).word)])


@compiles(Rng.bits)
def _random_bits(code: Code, rng: Value, count: Value) -> Value:
    if getattr(count.type, "literal", None) not in range(1, 64):
        raise Unsupported("rng.bits needs a constant from 1 to 63")
    counter = code.b.add(code.read(rng.slots[0]), WORD(GOLDEN))
    code.write(rng.slots[0], 0, counter)
    return integer((mix(_Word(code, counter)) >> (64 - count.type.literal)).word)


def _real(code: Code, value: Value) -> Any:
    if not isinstance(value.type, Number):
        raise unsupported("this function", value)
    return code.real(value)


compiles(math.bits)(lambda code, x: integer(code.b.bitcast(_real(code, x), WORD)))
compiles(math.from_bits)(lambda code, word: Value(FLOAT, (code.b.bitcast(as_index(code, word), DOUBLE),)))


@compiles(math.larger)
def _larger(code: Code, x: Value, y: Value) -> Value:
    result = code.external("llvm.maxnum.f64", DOUBLE, _real(code, x), _real(code, y))
    result.fastmath.update(["nnan", "nsz"])
    return Value(FLOAT, (result,))


@compiles(math.polynomial)
def _polynomial(code: Code, x: Value, coefficients: Value) -> Value:
    if not is_tuple(coefficients.type) or not coefficients.fields:
        raise unsupported("polynomial", coefficients)
    real = _real(code, x)
    terms = [_real(code, one) for one in coefficients.fields]
    return Value(FLOAT, (functools.reduce(lambda total, term: code.b.fadd(code.b.fmul(total, real), term), terms),))


def _contiguous(array: Value) -> Value:
    if not isinstance(array.type, Array) or not array.type.contiguous:
        raise Unsupported(getattr(array.type, "why", "this function needs a contiguous array"))
    return array


compiles(rows.flat)(lambda code, array: arrays.flat(code, _contiguous(array)))


def _row(code: Code, field: Value, row: Value, shared: Value) -> Any:
    index = as_index(code, row, bools=())
    rows = _contiguous(field).slots[1]
    if shared.type != NONE:
        index = code.b.select(code.compare(index, "<", rows), index, as_index(code, shared, bools=()))
    return sequences.in_range(code, index, rows)


def _is_batched_mutable(batched: Value) -> bool:
    return isinstance(batched.type, Struct) and bool(batched.type.names)


@compiles(rows.load)
def _load(code: Code, batched: Value, row: Value, shared: Value = NULL) -> Value:
    if is_tuple(batched.type):
        return struct(batched.type.cls, (_load(code, field, row, shared) for field in batched.fields))
    if _is_batched_mutable(batched):
        fields = [_load(code, field, row, shared) for field in batched.fields]
        site, code.site = code.site, batched.type  # all that are loaded from one bank are alike
        record = sequences.new_mutable(code, batched.type.cls, dict(zip(batched.type.names, fields, strict=True)))
        code.site = site
        return record
    value = arrays.row(code, batched, _row(code, batched, row, shared))
    return numbers.as_python(code, value) if isinstance(value.type, Number) else value


def _pairs(code: Code, batched: Value, value: Value) -> Iterator[tuple[Value, Value]]:
    """Each array of a batched value, with what goes in its row."""
    value = code.present(value)
    if isinstance(value.type, Foreign):
        raise Unsupported(value.type.why)
    if is_tuple(batched.type):
        if getattr(value.type, "cls", None) is tuple and not is_tuple(value.type):  # of a length known at run time
            code.fail_if(code.compare(value.slots[1], "!=", len(batched.fields)))
            value = struct(tuple, (sequences.item(code, value, WORD(index)) for index in range(len(batched.fields))))
        if not is_tuple(value.type) or len(value.type.items) != len(batched.type.items):
            raise Raises
        given = value.fields
    elif _is_batched_mutable(batched):
        if not isinstance(value.type, Mutable):
            raise unsupported("storing", value)
        if value.type.item.cls is not batched.type.cls or value.type.item.names != batched.type.names:
            raise Raises
        given = list(sequences.fields_of(code, value).values())
    else:
        arrays.require_writeable(_contiguous(batched))
        yield batched, value
        return
    for field, member in zip(batched.fields, given, strict=True):
        yield from _pairs(code, field, member)


def _store_numbers(code: Code, field: Value, row: Any, values: list[Value]) -> None:
    count = WORD(len(values))  # a constant stride lets lanes interleave
    if field.type.rank == 2:
        code.fail_if(code.compare(field.slots[2], "!=", count))
    for index, value in enumerate(values):
        place = arrays.offset(code, field, code.add(code.product(row, count), WORD(index)))
        arrays.put(code, field.type.kind, place, value, exact=True)


def _as_row(code: Code, goal: Value, value: Value, apart: bool) -> Value:
    """A contiguous array of the row's shape. With `apart`, it is a copy unless it is the row itself."""
    if isinstance(value.type, Array):
        array = arrays.contiguous(code, value)
    else:  # a list's dtype makes no difference to what is stored
        array = conversions.from_nested(code, value, np.float64 if goal.type.kind is np.float64 else None)
    if goal.type.rank == 1:
        array = arrays.flat(code, array)
    if array.type.rank != goal.type.rank:
        raise Raises
    for ours, theirs in zip(arrays.shape_of(goal), arrays.shape_of(array), strict=True):
        code.fail_if(code.compare(ours, "!=", theirs))
    data = code.variable(array.slots[0])
    if apart:
        with code.when(code.b.icmp_unsigned("!=", array.slots[0], goal.slots[0])):
            code.b.store(arrays.copy(code, array).slots[0], data)
    return arrays.view(array.type, code.b.load(data), arrays.shape_of(goal))


@compiles(rows.store)
def _store(code: Code, batched: Value, row: Value, value: Value, path: Value = NULL, shared: Value = NULL) -> Value:
    rest = []
    for field, member in list(_pairs(code, batched, value)):
        index = _row(code, field, row, shared)
        given = member.fields if is_tuple(member.type) else [member]
        plain = all(isinstance(one.type, Number) for one in given)
        if field.type.rank == 1 and not isinstance(member.type, Number):
            raise Raises
        if plain and field.type.rank <= 2:
            _store_numbers(code, field, index, given)
        else:
            rest.append((arrays.row(code, field, index), member))
    # One field's value may be a view of another field, so all are read before any is written.
    for goal, source in [(goal, _as_row(code, goal, member, len(rest) > 1)) for goal, member in rest]:
        if source.type.kind is not goal.type.kind:
            arrays.copy_into(code, goal, source, exact=True)
            continue
        with code.when(code.b.icmp_unsigned("!=", source.slots[0], goal.slots[0])):  # usually it was changed in place
            code.move(goal.slots[0], source.slots[0], arrays.bytes_of(code, goal))
    return NULL


@compiles(rows.keep)
def _keep(code: Code, batched: Value, row: Value, value: Value, path: Value) -> Value:
    changeable = any(isinstance(kind, Mutable) for kind in members(value.type))
    return _store(code, batched, row, value) if changeable else NULL


@compiles(parallel.together)
def _together(code: Code, first: Value, second: Value) -> Value:
    tasks_given = first, second
    if not all(sequences.is_a(one, Closure) and one.type.items[0].value.co_argcount == 0 for one in tasks_given):
        raise Declined
    return tasks.together(code, first, second)


@compiles(parallel.elementwise)
def _elementwise(code: Code, function: Value, *given: Value) -> Value:
    for array in map(_contiguous, given):
        if array.type.rank != given[0].type.rank:
            raise Raises
        for length, wanted in zip(arrays.shape_of(array), arrays.shape_of(given[0]), strict=True):
            code.fail_if(code.compare(length, "!=", wanted))
    with code.loop(arrays.size_of(code, given[0])) as index:
        places = [(array.type.kind, arrays.offset(code, array, index)) for array in given]
        results = code.compiler.call_value(code, function, [arrays.get(code, *place) for place in places], {})
        for array, place, result in zip(given, places, results.fields, strict=False):
            arrays.require_writeable(array)
            arrays.put(code, *place, result)
    return NULL


@compiles(matrices.new_matrix)
def _new_matrix(code: Code, rows: Value, columns: Value) -> Value:
    """On a cache line's boundary, where vector loads are fastest."""
    top = code.read(code.context, ARENA_TOP)
    code.allocate(code.b.and_(code.b.neg(top), WORD(63)))
    return arrays.new(code, np.float32, [as_index(code, rows), as_index(code, columns)], zeroed=False)


@compiles(matrices.call_kernel)
def _call_kernel(code: Code, name: Value, *arguments: Value) -> Value:
    if any(isinstance(one.type, Array) and one.type.kind is not np.float32 for one in arguments):
        raise Raises
    words = [
        arrays.contiguous(code, one).slots[0] if isinstance(one.type, Array) else as_index(code, one)
        for one in arguments
    ]
    code.external(PREFIX + name.type.value, WORD, *words)
    return NULL
