"""The code of a function, and where its names lead."""

import inspect
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple, Self

from rlsim.compiler.dependencies import is_built_in
from rlsim.compiler.emitter import Raises, Value
from rlsim.compiler.types import Constant


class Closure:
    """A lambda, a comprehension or an inner function: its code, its globals, and the variables that it captures."""


class Source(NamedTuple):
    function: Any
    captured: tuple[str, ...] = ()  # free variables that are passed as leading arguments

    @classmethod
    def of(cls, function: Value) -> Self:
        if isinstance(function.type, Constant):
            return cls(function.type.value)
        code, scope = (one.value for one in function.type.items[:2])
        return cls(FunctionType(code, scope, None, None, tuple(CellType() for _ in code.co_freevars)), code.co_freevars)

    @property
    def code(self) -> CodeType:
        code: CodeType = self.function.__code__
        return code

    @property
    def scope(self) -> dict[str, Any]:
        scope: dict[str, Any] = self.function.__globals__
        return scope

    @property
    def module(self) -> str:
        return str(self.scope.get("__name__"))

    @property
    def is_ours(self) -> bool:
        return self.module.partition(".")[0] == "rlsim"

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.module)

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & inspect.CO_GENERATOR)

    def cell(self, name: str) -> Any:
        try:
            return (self.function.__closure__ or ())[self.code.co_freevars.index(name)].cell_contents
        except ValueError:
            raise Raises from None

    def place(self, line: int) -> str:
        name = self.code.co_qualname.rpartition("<locals>.")[2]
        return f"{name} ({Path(self.code.co_filename).name}, line {line})"
