"""Things that compiled code can call. Each resolves its own signature, so no plugin's code is registered globally."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import typeof
from numba.core import errors, types
from numba.core.imputils import lower_builtin, lower_constant
from numba.core.typing import fold_arguments
from numba.core.typing.templates import Signature
from numba.extending import models, register_model

Emit = Callable[[Any, Any, list[Any]], Any]  # (context, builder, argument values) -> result value


class Resolved(NamedTuple):
    result: Any
    arguments: tuple[Any, ...]
    emit: Emit


class Target:
    """`resolve` maps argument types to the code for them. The parameters are those of the function `like`."""

    def __init__(self, like: Any, resolve: Callable[..., Resolved]) -> None:
        self.name, self._parameters = like.__qualname__, inspect.signature(like)
        self._resolve = resolve
        self._resolved: dict[tuple[Any, ...], Resolved] = {}
        self._numba_type_ = Function(self)
        lower_builtin(self, types.VarArg(types.Any))(self._lower)

    def resolve(self, *arguments: Any) -> Resolved:
        if arguments not in self._resolved:
            resolved = self._resolve(*arguments)
            self._resolved[arguments] = self._resolved.setdefault(resolved.arguments, resolved)
        return self._resolved[arguments]

    def signature(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
        try:
            self._parameters.bind(*arguments, **dict(keywords))
        except TypeError as error:
            raise errors.TypingError(f"{self.name}: {error}") from None
        folded = fold_arguments(
            self._parameters,
            arguments,
            dict(keywords),
            lambda index, parameter, given: given,
            lambda index, parameter, default: self._default(parameter),
            lambda index, parameter, rest: types.StarArgTuple(rest),
        )
        resolved = self.resolve(*folded)
        return Signature(resolved.result, resolved.arguments, None, self._parameters)

    def _default(self, parameter: inspect.Parameter) -> Any:
        if getattr(parameter.default, "__hash__", None) is None:  # compiled, changes to it would be lost
            raise errors.TypingError(f"the default of {parameter.name} in {self.name} is mutable")
        return typeof(parameter.default)

    def _lower(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return self._resolved[tuple(signature.args)].emit(context, builder, list(values))


class Function(types.Callable, types.Opaque):
    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(target.name)

    @property
    def key(self) -> Any:
        return self.target

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return self.target.signature(tuple(arguments), keywords)

    def get_call_signatures(self) -> Any:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self.target


class Method(Function):
    """A function bound to its first argument, which is also its value at run time."""

    def __init__(self, target: Target, this: Any) -> None:
        self.this = this
        super().__init__(target)

    @property
    def key(self) -> Any:
        return self.target, self.this

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return self.target.signature((self.this, *arguments), keywords).as_method()


register_model(Function)(models.OpaqueModel)
register_model(Method)(lambda manager, method: manager[method.this])
lower_constant(Function)(lambda context, builder, kind, value: context.get_dummy_value())


def plain(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The types without their literal values, so that `f(1)` and `f(2)` share their code."""
    return tuple(map(types.unliteral, arguments))


def borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A value that is returned without being made, and so needs a reference of its own."""
    context.nrt.incref(builder, kind, value)
    return value
