"""`value[index]`, to read and to write."""

import operator
from typing import Any

import numpy as np

from rlsim.compiler import arrays, callbacks, conversions, sequences
from rlsim.compiler.emitter import NULL, WORD, Code, Raises, Unsupported, Value, integer, struct, unsupported
from rlsim.compiler.library import builtins, ndarrays
from rlsim.compiler.numbers import as_index
from rlsim.compiler.sequences import bounds, in_range, is_a, is_list
from rlsim.compiler.types import (
    NONE,
    TEXT,
    Array,
    Constant,
    Foreign,
    List,
    Mutable,
    Number,
    Sequence,
    is_text,
    is_tuple,
)


def _is_basic(index: Value) -> bool:
    integral = isinstance(index.type, Number) and not {bool, np.bool_} >= set(index.type.kinds)
    return integral or is_a(index, slice) or index.type == NONE


def _basic(code: Code, array: Value, indices: list[Value]) -> tuple[Any, Value | None]:
    """Where integers, slices and None lead: a pointer, and unless that is to one element, a view."""
    axes = list(zip(arrays.shape_of(array), code.strides(array), strict=True))
    start = WORD(0)
    shape = list[Any]()
    strides = list[Any]()
    contiguous = array.type.contiguous
    for index in indices:
        if index.type == NONE:
            shape.append(WORD(1))
            strides.append(WORD(0))
            contiguous = False
            continue
        if not axes:
            raise Raises
        length, stride = axes.pop(0)
        contiguous &= not shape
        if is_a(index, slice):
            first, step, count = bounds(code, index, length)
            contiguous &= index.fields[2].type == NONE
            shape.append(count)
            strides.append(code.product(stride, step))
        else:
            first = in_range(code, as_index(code, index, bools=()), length)
        start = code.add(start, code.product(first, stride))
    pointer = arrays.offset(code, array, start)
    shape += [length for length, _ in axes]
    strides += [stride for _, stride in axes]
    return pointer, arrays.view(array.type, pointer, shape, None if contiguous else strides) if shape else None


def _indices(code: Code, array: Value, index: Value) -> list[Value]:
    if isinstance(index.type, Sequence) and index.type.cls is tuple:  # its length is only known at run time
        code.fail_if(code.compare(sequences.length(code, index), "!=", array.type.rank))
        return [sequences.item(code, index, WORD(axis)) for axis in range(array.type.rank)]
    indices = [code.present(one) for one in (index.fields if is_tuple(index.type) else [index])]
    if [one.type for one in indices] == [Constant(...)]:
        return []
    return indices


def _last_is_a_vector(code: Code, array: Value, indices: list[Value]) -> tuple[Value, Value] | None:
    """For `table[state, actions]`: the row, and the indices or the mask that pick from it."""
    *leading, last = indices
    if not all(isinstance(one.type, Number) and _is_basic(one) for one in leading) or len(indices) > array.type.rank:
        return None
    if is_list(last) and isinstance(last.type.item, Number) and {int, np.int64} & set(last.type.item.kinds):
        last = conversions.as_array(code, last)
    if not isinstance(last.type, Array) or last.type.rank != 1 or np.dtype(last.type.kind).kind == "f":
        return None
    row = _basic(code, array, leading)[1]
    assert row is not None
    return row, last


def _from_array(code: Code, array: Value, index: Value) -> Value:
    indices = _indices(code, array, index)
    if all(map(_is_basic, indices)):
        pointer, view = _basic(code, array, indices)
        return view or arrays.get(code, array.type.kind, pointer)
    if picked := _last_is_a_vector(code, array, indices):
        return code.compiler.call(code, ndarrays.take, *picked)
    return callbacks.call(code, operator.getitem, [array, index], {})


def _into_array(code: Code, array: Value, index: Value, value: Value) -> Value:
    arrays.require_writeable(array)
    indices = _indices(code, array, index)
    if all(map(_is_basic, indices)):
        pointer, view = _basic(code, array, indices)
        if view:
            given = (
                value if isinstance(value.type, Number | Array) else conversions.as_array(code, value, array.type.kind)
            )
            arrays.assign(code, view, given)
            return NULL
        if isinstance(value.type, Number):
            arrays.put(code, array.type.kind, pointer, value)
            return NULL
    elif picked := _last_is_a_vector(code, array, indices):
        if isinstance(value.type, Number):
            return code.compiler.call(code, ndarrays.put, *picked, value)
        if isinstance(value.type, Array) and value.type.rank == picked[0].type.rank:
            return code.compiler.call(code, ndarrays.put_each, *picked, value)
    return callbacks.call(code, operator.setitem, [array, index, value], {})


def _slice(code: Code, sequence: Value, cut: Value) -> Value:
    if is_tuple(sequence.type):
        ends = [one.type for one in cut.fields]
        if not all(end == NONE or getattr(end, "literal", None) is not None for end in ends):
            raise Unsupported("a tuple can only be sliced by constants. Use a list or an array")
        return struct(tuple, sequence.fields[slice(*(getattr(end, "literal", None) for end in ends))])
    first, step, count = bounds(code, cut, sequences.length(code, sequence))
    if is_list(sequence):
        return code.compiler.call(code, builtins.picked, sequence, struct(range, map(integer, [first, step, count])))
    if isinstance(sequence.type, Sequence) and cut.fields[2].type == NONE:
        return sequences.cut_constant(code, sequence, first, count)
    raise unsupported("this slice", sequence)


def static_position(mapping: Value, key: Value) -> int | None:
    """Of a text among a constant dict's keys, or -1, if that is known while compiling."""
    keys = mapping.fields[0].type
    if isinstance(key.type, Constant) and is_tuple(keys) and all(isinstance(one, Constant) for one in keys.items):
        return int(keys.items.index(key.type)) if key.type in keys.items else -1
    return None


def _key(record: Value, key: Value) -> str:
    if record.type.item.cls is not dict:
        raise Raises
    if not isinstance(key.type, Constant):
        raise Unsupported("a dict that changes can only be given keys that are written out. Use an array")
    return str(key.type.value)


def get_item(code: Code, container: Value, index: Value) -> Value:
    container = code.present(container)
    if isinstance(container.type, Array):
        return _from_array(code, container, index)
    if isinstance(container.type, Constant) and isinstance(container.type.value, type):  # as in an annotation
        return Value(Foreign("compiled code cannot use a subscripted class"))
    index = code.present(index)
    if isinstance(container.type, Mutable):
        if (name := _key(container, index)) not in container.type.item.names:
            raise Raises
        return sequences.fields_of(code, container)[name]
    if is_a(container, dict):
        if (place := static_position(container, index)) is None:
            return code.compiler.call(code, builtins.look_up, container, index)
        if place < 0:
            raise Raises
        return container.fields[1].fields[place]
    if is_text(container.type):
        container = code.convert(container, TEXT)
    ordered = isinstance(container.type, List | Sequence) and getattr(container.type, "cls", list) is not frozenset
    if not (ordered or is_tuple(container.type) or is_a(container, range)):
        raise (
            Raises
            if isinstance(container.type, Number | Sequence) or container.type == NONE
            else unsupported("indexing", container)
        )
    if is_a(index, slice):
        return _slice(code, container, index)
    place = as_index(code, index)
    if is_tuple(container.type) and (known := index.type.literal) is not None:
        if not -len(container.type.items) <= known < len(container.type.items):
            raise Raises
        return container.fields[int(known)]
    return sequences.item(code, container, in_range(code, place, sequences.length(code, container)))


def set_item(code: Code, container: Value, index: Value, value: Value) -> Value:
    container = code.present(container)
    if isinstance(container.type, Array):
        return _into_array(code, container, index, code.present(value))
    if isinstance(container.type, Mutable):
        return sequences.set_field(code, container, _key(container, index), value)
    if isinstance(container.type, List) and not is_a(index, slice):
        place = in_range(code, as_index(code, code.present(index)), sequences.length(code, container))
        sequences.put(code, container, place, value)
        return NULL
    if is_tuple(container.type) or is_text(container.type) or isinstance(container.type, Number):
        raise Raises
    if isinstance(container.type, Sequence):
        raise Unsupported("it changes a constant list. Keep what changes in the state or memory, or change a copy")
    if is_a(container, dict):
        raise Unsupported("it changes a dict that is constant, or whose keys are not fixed texts. Use an array")
    raise unsupported("this assignment", container)
