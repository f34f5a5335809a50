"""An attrs object in compiled code: a struct of its used attributes, with its methods.

Arrays are held as a pointer and a shape, and become Numba arrays only where they are used. Those own no memory, so
they need no reference counts, which bounds checks would otherwise keep in the loop at ten times its cost.
"""

from collections.abc import Iterator
from typing import Any

from numba.core import types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model
from numba.np.arrayobj import populate_array

from rlsim.engine.compiler.layout import Layout
from rlsim.engine.compiler.records import record_type
from rlsim.engine.compiler.targets import Function, Method, Target

_NUMBERS = {"bool": types.boolean, "int": types.int64, "float": types.float64}


class Struct(types.Type):
    def __init__(self, layout: Layout, fields: dict[str, "Field"], methods: dict[str, Target]) -> None:
        self.fields, self.methods = fields, methods
        self.bound = {name for name, _, takes_self in layout.methods if takes_self}
        self._identity = object()
        super().__init__(layout.detail.__name__)

    @property
    def key(self) -> Any:
        return self._identity


class Field:
    """A value's type as it is `stored` in a struct, and as it is `shown` to the code that reads it."""

    def __init__(self, layout: Layout, members: list["Field"], struct: Struct | None = None) -> None:
        self.layout, self.members = layout, members
        self.stored: Any = types.Tuple([member.stored for member in members])
        self.shown: Any
        if struct is not None:
            self.stored = self.shown = struct
        elif layout.kind in _NUMBERS:
            self.stored = self.shown = _NUMBERS[layout.kind]
        elif layout.kind == "array":
            name, rank, writeable = layout.detail
            dtype = types.boolean if name == "bool" else getattr(types, name)
            self.stored = types.Tuple([types.CPointer(dtype), *[types.intp] * rank])
            self.shown = types.Array(dtype, rank, "C", readonly=not writeable)
        elif layout.kind == "tuple":
            self.shown = record_type(layout.detail, tuple(member.shown for member in members))
        else:
            self.shown = types.unicode_type if layout.kind == "text" else types.Optional(getattr(types, layout.detail))

    def unpack(self, context: Any, builder: Any, words: Iterator[Any]) -> Any:
        """The stored value, from the words that `layout.pack` wrote."""
        held = context.get_value_type(self.stored)
        if self.layout.kind == "bool":
            return builder.trunc(next(words), held)
        if self.layout.kind in _NUMBERS:
            return builder.bitcast(next(words), held)
        if self.layout.kind == "array":
            pointer = builder.inttoptr(next(words), context.get_value_type(self.stored[0]))
            values = [pointer, *(next(words) for _ in range(self.shown.ndim))]
        else:
            values = [member.unpack(context, builder, words) for member in self.members]
        return context.make_tuple(builder, self.stored, values)

    def show(self, context: Any, builder: Any, value: Any) -> Any:
        if self.stored is self.shown:
            return value
        if self.layout.kind == "text":
            return context.get_constant_generic(builder, self.shown, self.layout.detail)
        if self.layout.kind == "none":
            return context.make_optional_none(builder, self.shown.type)
        values = [builder.extract_value(value, index) for index in range(len(self.stored))]
        if self.layout.kind == "array":
            return view(context, builder, self.shown, values[0], values[1:])
        shown = [member.show(context, builder, item) for member, item in zip(self.members, values, strict=True)]
        return context.make_tuple(builder, self.shown, shown)


def view(context: Any, builder: Any, kind: Any, pointer: Any, shape: list[Any]) -> Any:
    """A contiguous array over memory that something else owns."""
    size = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [size]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    populate_array(array, data=pointer, shape=shape, strides=strides[: len(shape)], itemsize=size, meminfo=None)
    return array._getvalue()


@register_model(Struct)
class _Model(models.StructModel):
    def __init__(self, manager: Any, struct: Struct) -> None:
        super().__init__(manager, struct, [(name, field.stored) for name, field in struct.fields.items()])


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Struct

    def generic_resolve(self, struct: Struct, name: str) -> Any:
        if name in struct.methods:
            return Method(struct.methods[name], struct) if name in struct.bound else Function(struct.methods[name])
        return struct.fields[name].shown if name in struct.fields else None


@lower_getattr_generic(Struct)
def _attribute(context: Any, builder: Any, struct: Struct, value: Any, name: str) -> Any:
    if name in struct.methods:
        return value if name in struct.bound else context.get_dummy_value()
    return struct.fields[name].show(context, builder, builder.extract_value(value, list(struct.fields).index(name)))
