"""Closes the gaps between Numba's Python and the real one, in the code of plugins.

What would compile to something else than it means is refused here, so that it runs interpreted.
"""

import operator
import random
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import byteflow, callconv, compiler, errors, interpreter, ir, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.extending import overload

from rlsim.engine.compiler.layout import Listed, inherited

_TRUNCATES = "a list or set of ints cannot take a float: start it with floats, as in [0.0] * n"
_OPERATORS = {f"__{side}{name.strip('_')}__" for name in dir(operator) for side in ("", "r")} - {"__doc__", "__name__"}


class _WholeDivision(callconv.NumpyErrorModel):
    """Dividing integers by zero raises, where Numba would give 0. Floats give inf or NaN, and stay in vector lanes."""

    def fp_zero_division(self, builder: Any, exc_args: Any = None, loc: Any = None) -> bool:
        whole = bool(exc_args) and exc_args[0].startswith("integer")
        if whole:
            self.call_conv.return_user_exc(builder, ZeroDivisionError, exc_args)
        return whole


callconv.error_models["rlsim"] = _WholeDivision


@overload(np.clip)
def _clip_number(a: Any, a_min: Any, a_max: Any) -> Any:
    """Numba only clips arrays."""

    def clip(a: Any, a_min: Any, a_max: Any) -> Any:
        return np.minimum(np.maximum(a, a_min), a_max)

    return clip if all(isinstance(kind, types.Number) for kind in (a, a_min, a_max)) else None


def _trace_super(runner: Any, state: Any, instruction: Any) -> None:
    this, _, _ = state.pop(), state.pop(), state.pop()
    state.push(this)
    runner.op_LOAD_ATTR(state, instruction)


def _interpret_super(reader: Any, instruction: Any, item: Any, res: Any) -> None:
    name = inherited(reader.func_id.code, reader.code_names[instruction.arg >> 2])
    reader.store(ir.Expr.getattr(reader.get(item), name, reader.loc), res)


# From Python 3.12, `super().name` is one instruction, which Numba does not know.
byteflow.TraceRunner.op_LOAD_SUPER_ATTR, interpreter.Interpreter.op_LOAD_SUPER_ATTR = _trace_super, _interpret_super


def _assignments(state: Any) -> Iterator[Any]:
    for block in state.func_ir.blocks.values():
        yield from block.find_insts(ir.Assign)


def _kind_of(value: Any) -> str | None:
    return value.op if isinstance(value, ir.Expr) else None


def _constants(state: Any) -> dict[str, Any]:
    """The value of each variable that holds a global, or an attribute of a module."""
    known = {}
    for assignment in _assignments(state):
        value = assignment.value
        if isinstance(value, ir.Global | ir.FreeVar):
            known[assignment.target.name] = value.value
        elif _kind_of(value) == "getattr" and isinstance(known.get(value.value.name), ModuleType):
            known[assignment.target.name] = getattr(known[value.value.name], value.attr, None)
    return known


class _Pass(FunctionPass):
    def __init__(self) -> None:
        FunctionPass.__init__(self)


@register_pass(mutates_CFG=False, analysis_only=False)
class _Untyped(_Pass):
    """Refuses generators that no seed controls, and turns `super().name` into the method that the layout holds."""

    _name = "rlsim_untyped"

    def run_pass(self, state: Any) -> bool:
        known, proxies = _constants(state), set()
        for assignment in _assignments(state):
            held, value = known.get(assignment.target.name), assignment.value
            generator = getattr(held, "__self__", None)
            if held is random or held is np.random or isinstance(generator, random.Random | np.random.RandomState):
                why = "it draws random numbers that the seed does not control, so the run cannot be repeated: use rng"
                raise errors.TypingError(why, assignment.loc)
            operation = _kind_of(value)
            if operation == "call" and known.get(value.func.name) is super and not value.args:
                proxies.add(assignment.target.name)
                assignment.value = ir.Var(assignment.target.scope, state.func_ir.arg_names[0], assignment.loc)
            elif operation == "getattr" and value.value.name in proxies:
                value.attr = inherited(state.func_id.code, value.attr)
            elif held is super:
                assignment.value = ir.Const(None, assignment.loc)
        return True


def _truncates(container: Any, value: Any) -> bool:
    """Whether a list would keep less of a value than Python's does."""
    if not isinstance(container, types.List | types.Set):
        return False
    return any(ours < theirs for ours, theirs in zip(_widths(container), _widths(value), strict=False))


def _widths(kind: Any) -> list[int]:
    """0 for each bool in a value, 1 for each int, and 2 for anything else."""
    if isinstance(kind, types.List | types.Set):
        return _widths(kind.dtype)
    if isinstance(kind, types.BaseTuple):
        return [width for one in kind for width in _widths(one)]
    return [0 if isinstance(kind, types.Boolean) else 1 if isinstance(kind, types.Integer) else 2]


def _has_operators(kind: Any) -> bool:
    classes = getattr(kind, "instance_class", None) if isinstance(kind, types.BaseNamedTuple) else None
    return any(_OPERATORS & vars(cls).keys() for cls in getattr(classes, "__mro__", ())[:-2])


@register_pass(mutates_CFG=False, analysis_only=True)
class _Typed(_Pass):
    _name = "rlsim_typed"

    def run_pass(self, state: Any) -> bool:
        known = _constants(state)

        def is_list(variable: Any) -> bool:
            """A list that is a constant or a setting is passed as a read-only array."""
            kind, held = state.typemap[variable.name], known.get(variable.name)
            constant = isinstance(kind, types.Array) and kind.ndim == 1 and not kind.mutable
            return constant and (held is None or isinstance(held, Listed))

        for block in state.func_ir.blocks.values():
            for write in block.find_insts((ir.SetItem, ir.StaticSetItem)):
                if _truncates(state.typemap[write.target.name], state.typemap[write.value.name]):
                    raise errors.TypingError(_TRUNCATES, write.loc)
        for assignment in _assignments(state):
            value, why = assignment.value, None
            if _has_operators(kind := state.typemap.get(assignment.target.name)):
                why = f"{kind.instance_class.__name__} defines its own operators"
            elif isinstance(value, ir.Expr):
                operands, parts = value.list_vars(), value._kws
                operation = parts.get("attr") or parts.get("immutable_fn") or parts.get("fn")
                if value.op == "call":
                    operands, operation = value.args, known.get(value.func.name)
                elif value.op == "getiter":
                    operation = iter
                elif value.op in ("binop", "inplace_binop"):
                    operands = [value.lhs, value.rhs]
                kinds = [state.typemap[operand.name] for operand in operands]
                why = _mismatch(operation, kinds, list(map(is_list, operands)))
            if why:
                raise errors.TypingError(why, assignment.loc)
        return False


def _mismatch(operation: Any, kinds: list[Any], lists: list[bool]) -> str | None:
    """Why an operator, function or attribute would not do what it does in Python."""
    if not isinstance(operation, str) and not callable(operation):
        return None
    if any(isinstance(kind, types.Set) for kind in kinds) and operation not in (operator.contains, len, bool, "add"):
        return "a set can be searched, but would yield its members in another order"
    if operation in (operator.add, operator.contains) and isinstance(kinds[0], types.List | types.Set):
        searched_list = operation is operator.contains and isinstance(kinds[0], types.List)
        return _TRUNCATES if not searched_list and _truncates(*kinds) else None
    members = [kind for kind in kinds if isinstance(kind, types.EnumMember)]
    if len(members) == 1 and (
        operation in (operator.is_, operator.is_not)
        or (operation in (operator.eq, operator.ne) and members[0].dtype == types.unicode_type)
    ):
        return "a setting or constant list holds an enum's value, which is not its member: compare ints with =="
    arrays = any(isinstance(kind, types.Array) and not listed for kind, listed in zip(kinds, lists, strict=True))
    on_lists = (operator.add, operator.mul, operator.eq, operator.ne, operator.not_, bool, "copy")
    if any(lists) and not arrays and operation in on_lists:
        return "a constant list can be indexed and looped over, but not joined, repeated, compared, tested or copied"
    if operation in (operator.pow, pow) and all(isinstance(kind, types.Integer) for kind in kinds):
        may_be_negative = kinds[1].signed and getattr(kinds[1], "literal_value", -1) < 0
        return "an int to a power that may be negative needs a float base, as in 2.0 ** n" if may_be_negative else None
    if operation in (str, repr) and not all(
        isinstance(types.unliteral(k), types.Integer | types.UnicodeType) for k in kinds
    ):
        return "only ints can be put into text. Give other values to print() as separate arguments"
    return None


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Untyped, untyped_passes.InlineClosureLikes)
        passes.add_pass_after(_Typed, typed_passes.NopythonTypeInference)
        passes.finalize()
        return [passes]
