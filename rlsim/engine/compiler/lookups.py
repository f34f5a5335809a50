"""A constant dict in compiled code: its keys and values side by side, searched in order."""

import operator
from typing import Any

from numba.core import types
from numba.core.imputils import lower_constant
from numba.core.typing.typeof import typeof_impl
from numba.extending import make_attribute_wrapper, models, overload, overload_method, register_model

from rlsim.engine.compiler.layout import Lookup


class Dictionary(types.Type):
    def __init__(self, fields: tuple[Any, ...]) -> None:
        self.fields = fields
        super().__init__(f"dict{fields}")


@register_model(Dictionary)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Dictionary) -> None:
        super().__init__(manager, kind, list(zip(Lookup._fields, kind.fields, strict=True)))


for _field in Lookup._fields:
    make_attribute_wrapper(Dictionary, _field, _field)

typeof_impl.register(Lookup, lambda lookup, context: Dictionary(tuple(typeof_impl(one, context) for one in lookup)))


@lower_constant(Dictionary)
def _constant(context: Any, builder: Any, kind: Dictionary, lookup: Lookup) -> Any:
    fields = [context.get_constant_generic(builder, *pair) for pair in zip(kind.fields, lookup, strict=True)]
    return context.make_tuple(builder, kind, fields)


@overload(operator.getitem)
def _item(lookup: Any, key: Any) -> Any:
    def search(lookup: Any, key: Any) -> Any:
        for index in range(len(lookup.names)):
            if lookup.names[index] == key:
                return lookup.entries[index]
        raise KeyError("the dict has no such key")

    return search if isinstance(lookup, Dictionary) else None


@overload(operator.contains)
def _contains(lookup: Any, key: Any) -> Any:
    def search(lookup: Any, key: Any) -> bool:
        return key in lookup.names

    return search if isinstance(lookup, Dictionary) else None


@overload_method(Dictionary, "get")
def _get(lookup: Any, key: Any, default: Any = None) -> Any:
    def search(lookup: Any, key: Any, default: Any = None) -> Any:
        return lookup[key] if key in lookup.names else default

    return search


overload(len)(lambda lookup: (lambda lookup: len(lookup.names)) if isinstance(lookup, Dictionary) else None)
overload_method(Dictionary, "keys")(lambda lookup: lambda lookup: lookup.names)
overload_method(Dictionary, "values")(lambda lookup: lambda lookup: lookup.entries)
overload_method(Dictionary, "items")(lambda lookup: lambda lookup: list(zip(lookup.names, lookup.entries)))  # noqa: B905
