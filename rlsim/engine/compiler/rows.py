"""`rlsim.contract.rows` as LLVM instructions, with the same results and errors."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from numba.core import cgutils, errors, types

from rlsim.contract import rows
from rlsim.engine.compiler.records import items, record_type
from rlsim.engine.compiler.structs import view
from rlsim.engine.compiler.targets import Resolved

NUMBER = types.Integer | types.Float | types.Boolean


def _opened(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, list[Any]]:
    """An array's data pointer and shape."""
    array = context.make_array(kind)(context, builder, value)
    return array.data, cgutils.unpack_tuple(builder, array.shape, kind.ndim)


def _product(builder: Any, lengths: list[Any]) -> Any:
    return functools.reduce(builder.mul, lengths, cgutils.intp_t(1))


def _require_contiguous(kind: Any) -> None:
    if not isinstance(kind, types.Array) or kind.layout != "C":
        raise errors.TypingError(f"a contiguous array is needed, not {kind}")


def _flat(kind: Any) -> Resolved:
    _require_contiguous(kind)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        data, shape = _opened(context, builder, kind, values[0])
        return view(context, builder, kind.copy(ndim=1), data, [_product(builder, shape)])

    return Resolved(kind.copy(ndim=1), (kind,), emit)


def _stretch(kind: Any, start: Any, count: Any) -> Resolved:
    _require_contiguous(kind)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        data, _ = _opened(context, builder, kind, values[0])
        return view(context, builder, kind, builder.gep(data, [values[1]], inbounds=True), [values[2]])

    return Resolved(kind, (kind, types.intp, types.intp), emit)


def _load(bank: Any, row: Any) -> Resolved:
    if isinstance(bank, types.BaseTuple):
        fields = [_load(field, row) for field in bank]
        result = record_type(getattr(bank, "instance_class", tuple), tuple(field.result for field in fields))
    else:
        _require_contiguous(bank)
        result = bank.dtype if bank.ndim == 1 else bank.copy(ndim=bank.ndim - 1)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        if isinstance(bank, types.BaseTuple):
            pairs = zip(fields, items(builder, bank, values[0]), strict=True)
            return context.make_tuple(builder, result, [f.emit(context, builder, [v, values[1]]) for f, v in pairs])
        data, shape = _opened(context, builder, bank, values[0])
        start = builder.gep(data, [builder.mul(values[1], _product(builder, shape[1:]))], inbounds=True)
        if bank.ndim == 1:
            return context.unpack_value(builder, result, start)
        return view(context, builder, result, start, shape[1:])

    return Resolved(result, (bank, types.intp), emit)


class _Leaf(NamedTuple):
    """One array of a bank, and the value that goes in its row."""

    dtype: Any
    data: Any
    shape: list[Any]  # of a row
    kind: Any
    value: Any
    path: str


class _Storing:
    def __init__(self, context: Any, builder: Any, row: Any) -> None:
        self.context, self.builder, self.row = context, builder, row

    def refuse(self, condition: Any, error: type, path: str) -> None:
        with cgutils.if_unlikely(self.builder, condition):
            self.context.call_conv.return_user_exc(self.builder, error, (path,))

    def leaves(self, bank: Any, arrays: Any, kind: Any, value: Any, path: str) -> Iterator[_Leaf]:
        if not isinstance(bank, types.BaseTuple):
            _require_contiguous(bank)
            data, shape = _opened(self.context, self.builder, bank, arrays)
            yield _Leaf(bank.dtype, data, shape[1:], kind, value, path)
        elif not isinstance(kind, types.BaseTuple) or len(kind) != len(bank):
            self.refuse(cgutils.true_bit, rows.Misshapen, path)
        else:
            fields, members = items(self.builder, bank, arrays), items(self.builder, kind, value)
            for index, name in enumerate(getattr(bank, "fields", range(len(bank)))):
                yield from self.leaves(bank[index], fields[index], kind[index], members[index], f"{path}/{name}")

    def store(self, leaves: list[_Leaf]) -> None:
        arrays = []
        for leaf in leaves:
            kind, rank = leaf.kind, len(leaf.shape)
            if isinstance(kind, types.Array) and rank in (1, max(kind.ndim, 1)):
                arrays.append(leaf)
            elif isinstance(kind, types.BaseTuple) and rank == 1:
                self.numbers(leaf, list(zip(kind, items(self.builder, kind, leaf.value), strict=True)))
            elif isinstance(kind, NUMBER) and rank <= 1:
                self.numbers(leaf, [(kind, leaf.value)])
            else:
                raise errors.TypingError(f"the {leaf.path} cannot be stored as {kind}")
        # One field's value may be a view of another field, so all are read before any is written.
        staged = [self.stage(leaf, shared=len(arrays) > 1) for leaf in arrays]
        for leaf, (source, goal, size, copy) in zip(arrays, staged, strict=True):
            with self.builder.if_then(self.differ(source, goal)):  # usually it is the row itself, changed in place
                with cgutils.for_range(self.builder, size) as loop:
                    item = self.context.unpack_value(self.builder, leaf.kind.dtype, self.at(source, loop.index))
                    self.number(leaf, self.at(goal, loop.index), leaf.kind.dtype, item)
                if copy:
                    self.context.nrt.free(self.builder, self.builder.bitcast(source, cgutils.voidptr_t))

    def at(self, data: Any, index: Any) -> Any:
        return self.builder.gep(data, [index], inbounds=True)

    def differ(self, first: Any, second: Any) -> Any:
        return self.builder.icmp_unsigned("!=", self.builder.bitcast(first, second.type), second)

    def stage(self, leaf: _Leaf, shared: bool) -> tuple[Any, Any, Any, bool]:
        """Where an array's elements lie in order, the row that they go to, their count, and whether they are a copy."""
        context, builder, kind = self.context, self.builder, leaf.kind
        source, lengths = _opened(context, builder, kind, leaf.value)
        size = _product(builder, leaf.shape)
        for ours, theirs in zip(leaf.shape, lengths if leaf.shape[1:] else [_product(builder, lengths)], strict=True):
            self.refuse(builder.icmp_signed("!=", ours, theirs), rows.Misshapen, leaf.path)
        goal = self.at(leaf.data, builder.mul(self.row, size))
        if kind.layout == "C" and not shared:
            return source, goal, size, False
        array, place = (
            context.make_array(kind)(context, builder, leaf.value),
            cgutils.alloca_once_value(builder, source),
        )
        with builder.if_then(self.differ(source, goal) if kind.layout == "C" else cgutils.true_bit):
            copy = builder.bitcast(context.nrt.allocate(builder, builder.mul(size, array.itemsize)), source.type)
            with cgutils.loop_nest(builder, lengths, cgutils.intp_t) as indices:
                offset = cgutils.intp_t(0)
                for index, length in zip(indices, lengths, strict=True):
                    offset = builder.add(builder.mul(offset, length), index)
                item = builder.load(cgutils.get_item_pointer(context, builder, kind, array, indices))
                builder.store(item, self.at(copy, offset))
            builder.store(copy, place)
        return builder.load(place), goal, size, True

    def numbers(self, leaf: _Leaf, numbers: list[tuple[Any, Any]]) -> None:
        builder, size = self.builder, cgutils.intp_t(len(numbers))  # a constant stride lets lanes interleave
        if leaf.shape:
            self.refuse(builder.icmp_signed("!=", leaf.shape[0], size), rows.Misshapen, leaf.path)
        for index, (kind, value) in enumerate(numbers):
            self.number(
                leaf, self.at(leaf.data, builder.add(builder.mul(self.row, size), size.type(index))), kind, value
            )

    def number(self, leaf: _Leaf, pointer: Any, kind: Any, value: Any) -> None:
        context, builder = self.context, self.builder
        if not isinstance(kind, NUMBER):
            raise errors.TypingError(f"the {leaf.path} cannot hold {kind}")
        if (leaf.dtype == types.boolean != kind) or (
            isinstance(leaf.dtype, types.Integer) and isinstance(kind, types.Float)
        ):
            wide = context.cast(builder, value, kind, types.float64)
            self.refuse(
                builder.fcmp_unordered(">=", builder.fmul(wide, wide), wide.type(2.0**126)), rows.Inexact, leaf.path
            )
            back = context.cast(builder, context.cast(builder, value, kind, leaf.dtype), leaf.dtype, types.float64)
            self.refuse(builder.fcmp_unordered("!=", back, wide), rows.Inexact, leaf.path)
        context.pack_value(builder, leaf.dtype, context.cast(builder, value, kind, leaf.dtype), pointer)


def _store(bank: Any, row: Any, given: Any, path: Any) -> Resolved:
    kind = types.unliteral(given)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        storing = _Storing(context, builder, values[1])
        storing.store(list(storing.leaves(bank, values[0], kind, values[2], getattr(path, "literal_value", "value"))))
        return context.get_dummy_value()

    return Resolved(types.none, (bank, types.intp, kind, path), emit)


ROWS: list[tuple[Any, Any]] = [(rows.flat, _flat), (rows.stretch, _stretch), (rows.load, _load), (rows.store, _store)]
