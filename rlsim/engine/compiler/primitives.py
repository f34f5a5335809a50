"""The few functions of the contract that plain Python cannot express efficiently, as LLVM instructions."""

import functools
from typing import Any

from numba.core import cgutils, errors, types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from rlsim.contract import math
from rlsim.contract.rng import GOLDEN, Rng
from rlsim.engine.compiler.records import items
from rlsim.engine.compiler.rows import NUMBER, ROWS
from rlsim.engine.compiler.targets import Method, Resolved, Target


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
    if not isinstance(given, NUMBER):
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


_RESOLVERS: list[tuple[Any, Any]] = [
    (Rng.tick, _tick),
    (math.bits, functools.partial(_reinterpret, types.float64, types.int64)),
    (math.from_bits, functools.partial(_reinterpret, types.int64, types.float64)),
    (math.polynomial, _polynomial),
    *ROWS,
]
PRIMITIVES = {function: Target(function, resolve) for function, resolve in _RESOLVERS}
