"""Named tuples that behave as in Python: defaults, `_replace`, and an int in one branch with a float in another."""

import functools
import inspect
from typing import Any

from numba.core import errors, types
from numba.core.imputils import lower_cast, lower_getattr
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from rlsim.engine.compiler.layout import Lookup
from rlsim.engine.compiler.lookups import Dictionary
from rlsim.engine.compiler.targets import Method, Resolved, Target, borrowed, plain


class _Unifying:
    instance_class: Any
    types: Any

    def _pairs(self, other: Any) -> Any:
        same = isinstance(other, _Unifying) and other.instance_class is self.instance_class
        return list(zip(self.types, other.types, strict=True)) if same else None

    def unify(self, context: Any, other: Any) -> Any:
        fields = [context.unify_pairs(*pair) for pair in self._pairs(other) or ()]
        return record_type(self.instance_class, tuple(fields)) if fields and None not in fields else None

    def can_convert_to(self, context: Any, other: Any) -> Any:
        kinds = [context.can_convert(*pair) for pair in self._pairs(other) or ()]
        return max(Conversion.safe, *kinds) if kinds and None not in kinds else None


class Record(_Unifying, types.NamedTuple):
    pass


class UniformRecord(_Unifying, types.NamedUniTuple):
    """Its fields are of one type, so it can be looped over."""

    types = types.NamedUniTuple.types


def record_type(cls: type, fields: tuple[Any, ...]) -> Any:
    if cls is Lookup:
        return Dictionary(fields)
    if not hasattr(cls, "_fields"):
        return types.BaseTuple.from_types(fields)
    return UniformRecord(fields[0], len(fields), cls) if len(set(fields)) == 1 else Record(fields, cls)


def items(builder: Any, kind: Any, value: Any) -> list[Any]:
    return [builder.extract_value(value, index) for index in range(len(kind))]


@functools.cache
def constructor(cls: type) -> Target:
    def resolve(*fields: Any) -> Resolved:
        kind = record_type(cls, plain(fields))
        return Resolved(
            kind,
            plain(fields),
            lambda context, builder, values: borrowed(
                context, builder, kind, context.make_tuple(builder, kind, values)
            ),
        )

    return Target(cls, resolve)


@functools.cache
def _replacer(cls: Any) -> Target:
    """`_replace`, in which a field that is not given defaults to None and keeps its value."""

    def resolve(old: Any, *given: Any) -> Resolved:
        kept = [kind == types.none for kind in given]
        made = constructor(cls).resolve(
            *(was if keep else now for was, now, keep in zip(old, given, kept, strict=True))
        )

        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            pairs = zip(items(builder, old, values[0]), values[1:], kept, strict=True)
            return made.emit(context, builder, [was if keep else now for was, now, keep in pairs])

        return Resolved(made.result, plain((old, *given)), emit)

    def _replace() -> None: ...

    parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [parameter("_self"), *(parameter(name, default=None) for name in cls._fields)]
    _replace.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return Target(_replace, resolve)


def _convert(context: Any, builder: Any, source: Any, goal: Any, value: Any) -> Any:
    if len(source) != len(goal):
        raise errors.TypingError(f"cannot turn {source} into {goal}")
    fields = zip(items(builder, source, value), source, goal, strict=True)
    return context.make_tuple(builder, goal, [context.cast(builder, *field) for field in fields])


for _kind, _model in (Record, models.TupleModel), (UniformRecord, models.UniTupleModel):
    register_model(_kind)(_model)
    lower_getattr(_kind, "_replace")(borrowed)
    lower_cast(_kind, Record)(_convert)
    lower_cast(_kind, UniformRecord)(_convert)

    @infer_getattr
    class _Replace(AttributeTemplate):
        key = _kind

        def resolve__replace(self, record: Any) -> Any:
            return Method(_replacer(record.instance_class), record)
