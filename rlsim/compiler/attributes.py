"""`value.name`, to read and to write."""

import inspect
from types import ModuleType
from typing import Any

import numpy as np

from rlsim.compiler import arrays, dependencies, sequences
from rlsim.compiler.emitter import Code, Raises, Unsupported, Value, integer, literal, struct, unsupported
from rlsim.compiler.functions import COMPILERS, class_of
from rlsim.compiler.library import REPLACEMENTS
from rlsim.compiler.numpy_functions import transposed
from rlsim.compiler.types import PYTHON_KINDS, Array, Constant, Foreign, Mutable, Number, Sequence, Struct, is_tuple

RANDOM = "it draws random numbers that the seed does not control, so the run cannot be repeated. Use rng"
_CHANGE_IN_PLACE = ("sort", "partition", "put", "resize", "compress")  # unlike NumPy's functions of these names


class Method:
    """A function, and its first argument."""


def bound(function: Any, this: Value) -> Value:
    return struct(Method, [Value(Constant(function)), this])


def _known_method(value: Value, cls: Any, name: str) -> Value | None:
    key = next((key for key in (*COMPILERS, *REPLACEMENTS) if key == (cls, name)), None)
    return key and bound(key, value)


def _of_array(code: Code, array: Value, name: str) -> Value:
    match name:
        case "shape":
            return struct(tuple, map(integer, arrays.shape_of(array)))
        case "size":
            return integer(arrays.size_of(code, array))
        case "ndim":
            return literal(array.type.rank)
        case "dtype":
            return Value(Constant(np.dtype(array.type.kind)))
        case "T":
            return transposed(code, array, [*range(array.type.rank)][::-1])
    if method := _known_method(array, np.ndarray, name):
        return method
    if not hasattr(np.ndarray, name):
        raise Raises
    if not callable(getattr(np.ndarray, name)) or name in ("resize", "tofile", "dump", "setflags", "view"):
        raise Unsupported(f"an array's {name} does not compile")
    function = getattr(np, name, None) if name not in _CHANGE_IN_PLACE else None
    return bound(function if function in COMPILERS or function in REPLACEMENTS else getattr(np.ndarray, name), array)


def _of_number(code: Code, value: Value, name: str) -> Value:
    kinds = value.type.kinds
    if name == "dtype" and len(kinds) == 1 and kinds[0] not in PYTHON_KINDS:
        return Value(Constant(np.dtype(kinds[0])))
    if not any(hasattr(kind, name) for kind in kinds):
        raise Raises
    if method := _known_method(value, np.generic, name):
        code.fail_if(code.is_kind(value, PYTHON_KINDS))
        return method
    raise Unsupported(f"a number's {name} does not compile")


def _of_constant(code: Code, owner: Any, name: str) -> Value:
    if isinstance(owner, ModuleType) and f"{owner.__name__}.{name}".startswith(("random.", "numpy.random")):
        raise Unsupported(RANDOM)
    if not hasattr(owner, name):
        raise Raises
    if not isinstance(owner, ModuleType | type | np.dtype):
        raise Unsupported(f"{name} does not compile for {type(owner).__name__}")
    if (
        isinstance(owner, ModuleType | type)
        and dependencies.is_followed(owner)
        and not code.compiler.was_read(owner, name)
    ):
        raise Unsupported(f"{owner.__name__}.{name} only compiles where both names are written together")
    return code.compiler.constant(code, getattr(owner, name))


def of_class(code: Code, value: Value, classes: tuple[type, ...], name: str) -> Value:
    """What the first of some classes has under a name, for an instance."""
    if not (found := [vars(cls)[name] for cls in classes if name in vars(cls)]):
        raise Raises
    member = dependencies.undecorated(found[0])
    if isinstance(member, staticmethod):
        return Value(Constant(dependencies.undecorated(member.__func__)))
    if inspect.isfunction(member):
        return bound(member, value)
    if is_tuple(value.type) or isinstance(value.type, Mutable):
        if isinstance(member, property) and inspect.isfunction(member.fget):
            return code.compiler.call(code, member.fget, value)
        if not hasattr(member, "__get__"):
            return code.compiler.constant(code, member)
    raise Unsupported(f"compiled code cannot use {name}")


def get_attribute(code: Code, value: Value, name: str) -> Value:
    value = code.present(value)
    match kind := value.type:
        case Foreign(why):
            raise Unsupported(why)
        case Array():
            return _of_array(code, value, name)
        case Number():
            return _of_number(code, value, name)
        case Constant(owner):
            return _of_constant(code, owner, name)
        case Mutable(Struct(cls, _, names)) if cls is not dict and name in names:
            return sequences.fields_of(code, value)[name]
        case Struct(cls, _, names) if name in (fields := names or getattr(cls, "_fields", ())):
            field = value.fields[fields.index(name)]
            return Value(Foreign(f"{name}: {field.type.why}")) if names and isinstance(field.type, Foreign) else field
    cls = class_of(value)
    family = tuple if issubclass(cls, tuple) else cls
    if hasattr(cls, name) and (method := _known_method(value, family, name)):
        if isinstance(kind, Sequence) and name not in ("index", "count", "copy"):
            raise Unsupported("it changes a constant list. Keep what changes in the state or memory, or change a copy")
        return method
    return of_class(code, value, cls.__mro__, name)


def set_attribute(code: Code, owner: Value, name: str, value: Value) -> Value:
    owner = code.present(owner)
    if isinstance(owner.type, Mutable) and owner.type.item.cls is not dict:
        if owner.type.item.cls.__dataclass_params__.frozen:
            raise Raises
        return sequences.set_field(code, owner, name, value)
    if isinstance(owner.type, Constant):
        raise Unsupported(
            "it changes a class or a module, so the run cannot be repeated. Keep it in the state or memory"
        )
    raise Raises if is_tuple(owner.type) else unsupported("setting an attribute", owner)
