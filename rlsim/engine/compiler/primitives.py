"""The few functions of the contract that plain Python cannot express efficiently, as LLVM instructions."""

import functools
from typing import Any

from numba.core import cgutils, errors, types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from rlsim.contract import math, rows
from rlsim.contract.rng import GOLDEN, Rng
from rlsim.engine.compiler.records import items, record_type
from rlsim.engine.compiler.structs import view
from rlsim.engine.compiler.targets import Method, Resolved, Target, plain

_NUMBER = types.Integer | types.Float | types.Boolean


class Counter(types.Type):
    """A compiled `Rng`: one stack slot, which LLVM keeps in a (vector) register."""

    def __init__(self, routine: Any) -> None:
        self.routine = routine  # compiles a Python function
        super().__init__("Rng")

    @property
    def key(self) -> Any:
        return self.routine


register_model(Counter)(lambda manager, kind: models.PrimitiveModel(manager, kind, cgutils.intp_t.as_pointer()))
lower_getattr_generic(Counter)(lambda context, builder, kind, value, name: value)


@infer_getattr
class _Draws(AttributeTemplate):
    key = Counter

    def generic_resolve(self, counter: Counter, name: str) -> Any:
        return Method(counter.routine(getattr(Rng, name)), counter) if name in vars(Rng) else None


def rng_constructor(routine: Any, mix: Target) -> Target:
    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        key, step, stream = values
        address = builder.xor(key, builder.add(builder.mul(step, step.type(8)), stream))
        return cgutils.alloca_once_value(builder, mix.resolve(types.uint64).emit(context, builder, [address]))

    return Target(Rng, lambda *_: Resolved(Counter(routine), (types.uint64, types.int64, types.int64), emit))


def _tick(counter: Any) -> Resolved:
    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        count = builder.add(builder.load(values[0]), context.get_constant(types.uint64, GOLDEN))
        builder.store(count, values[0])
        return count

    return Resolved(types.uint64, (counter,), emit)


def _reinterpret(source: Any, goal: Any, given: Any) -> Resolved:
    if not isinstance(given, _NUMBER):
        raise errors.TypingError(f"a number is needed, not {given}")
    return Resolved(
        goal, (source,), lambda context, builder, values: builder.bitcast(values[0], context.get_value_type(goal))
    )


def _polynomial(x: Any, coefficients: Any) -> Resolved:
    kind = types.UniTuple(types.float64, len(coefficients))

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        terms = items(builder, kind, values[1])
        return functools.reduce(lambda total, term: builder.fadd(builder.fmul(total, values[0]), term), terms)

    return Resolved(types.float64, (types.float64, kind), emit)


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


class _Storing:
    """Emits `rows.store`, with the same errors."""

    def __init__(self, context: Any, builder: Any, row: Any) -> None:
        self.context, self.builder, self.row = context, builder, row

    def refuse(self, condition: Any, error: type, path: str) -> None:
        with cgutils.if_unlikely(self.builder, condition):
            self.context.call_conv.return_user_exc(self.builder, error, (path,))

    def store(self, bank: Any, rows_: Any, kind: Any, value: Any, path: str) -> None:
        builder = self.builder
        if isinstance(bank, types.BaseTuple):
            if not isinstance(kind, types.BaseTuple) or len(kind) != len(bank):
                self.refuse(cgutils.true_bit, rows.Misshapen, path)
                return
            names = getattr(bank, "fields", range(len(bank)))
            for *field, name in zip(
                bank, items(builder, bank, rows_), kind, items(builder, kind, value), names, strict=True
            ):
                self.store(field[0], field[1], field[2], field[3], f"{path}/{name}")
            return
        _require_contiguous(bank)
        data, shape = _opened(self.context, builder, bank, rows_)
        if isinstance(kind, types.Array) and bank.ndim > 1 and (bank.ndim == 2 or kind.ndim == bank.ndim - 1):
            self.array(bank, data, shape[1:], kind, value, path)
        elif isinstance(kind, types.BaseTuple) and bank.ndim == 2:
            self.numbers(bank, data, shape[1:], list(zip(kind, items(builder, kind, value), strict=True)), path)
        elif isinstance(kind, _NUMBER) and bank.ndim <= 2:
            self.numbers(bank, data, shape[1:], [(kind, value)], path)
        else:
            raise errors.TypingError(f"the {path} cannot be stored as {kind}")

    def numbers(self, bank: Any, data: Any, shape: list[Any], numbers: list[tuple[Any, Any]], path: str) -> None:
        builder, size = self.builder, cgutils.intp_t(len(numbers))  # a constant stride lets lanes interleave
        if shape:
            self.refuse(builder.icmp_signed("!=", shape[0], size), rows.Misshapen, path)
        for index, (kind, value) in enumerate(numbers):
            place = builder.add(builder.mul(self.row, size), cgutils.intp_t(index))
            self.number(bank.dtype, builder.gep(data, [place], inbounds=True), kind, value, path)

    def array(self, bank: Any, data: Any, shape: list[Any], kind: Any, value: Any, path: str) -> None:
        context, builder = self.context, self.builder
        source, lengths = _opened(context, builder, kind, value)
        size = _product(builder, shape)
        for ours, theirs in (
            [(size, _product(builder, lengths))] if bank.ndim == 2 else zip(shape, lengths, strict=True)
        ):
            self.refuse(builder.icmp_signed("!=", ours, theirs), rows.Misshapen, path)
        goal = builder.gep(data, [builder.mul(self.row, size)], inbounds=True)
        if kind.layout == "C":  # usually the row itself, changed in place
            moved = builder.icmp_unsigned("!=", builder.bitcast(source, goal.type), goal)
            with builder.if_then(moved), cgutils.for_range(builder, size) as loop:
                item = context.unpack_value(builder, kind.dtype, builder.gep(source, [loop.index], inbounds=True))
                self.number(bank.dtype, builder.gep(goal, [loop.index], inbounds=True), kind.dtype, item, path)
            return
        # A view, such as the row reversed, may overlap the row.
        copied = context.compile_internal(builder, _copy, kind.copy(layout="C", readonly=False)(kind), [value])
        self.array(bank, data, shape, kind.copy(layout="C", readonly=False), copied, path)
        context.nrt.decref(builder, kind.copy(layout="C", readonly=False), copied)

    def number(self, goal: Any, pointer: Any, kind: Any, value: Any, path: str) -> None:
        context, builder = self.context, self.builder
        if not isinstance(kind, _NUMBER):
            raise errors.TypingError(f"the {path} cannot hold {kind}")
        if isinstance(goal, types.Boolean) and kind != goal:
            whole = context.cast(builder, value, kind, types.float64)
            other = [builder.fcmp_unordered("!=", whole, whole.type(bit)) for bit in (0.0, 1.0)]
            self.refuse(builder.and_(*other), rows.Inexact, path)
        elif isinstance(goal, types.Integer) and isinstance(kind, types.Float):
            wide = context.cast(builder, value, kind, types.float64)
            self.refuse(builder.fcmp_unordered(">=", builder.fmul(wide, wide), wide.type(2.0**126)), rows.Inexact, path)
            back = context.cast(
                builder, context.cast(builder, wide, types.float64, types.int64), types.int64, types.float64
            )
            self.refuse(builder.fcmp_unordered("!=", back, wide), rows.Inexact, path)
        context.pack_value(builder, goal, context.cast(builder, value, kind, goal), pointer)


def _copy(array: Any) -> Any:
    return array.copy()


def _store(bank: Any, row: Any, kind: Any, path: Any) -> Resolved:
    (kind,) = plain((kind,))

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        _Storing(context, builder, values[1]).store(
            bank, values[0], kind, values[2], getattr(path, "literal_value", "value")
        )
        return context.get_dummy_value()

    return Resolved(types.none, (bank, types.intp, kind, path), emit)


PRIMITIVES: dict[Any, Target] = {
    function: Target(function, resolve)
    for function, resolve in (
        (Rng.tick, _tick),
        (math.bits, functools.partial(_reinterpret, types.float64, types.int64)),
        (math.from_bits, functools.partial(_reinterpret, types.int64, types.float64)),
        (math.polynomial, _polynomial),
        (rows.flat, _flat),
        (rows.stretch, _stretch),
        (rows.load, _load),
        (rows.store, _store),
    )
}
