"""The usual slips in a plugin's class, found by reading it, before anything is compiled or run."""

import dis
import functools
import inspect
import itertools
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType

import attrs

from rlsim.contract.plugin import Plugin

FROZEN = "but a plugin is frozen: keep what changes in its state or memory"


def _own_methods(cls: type) -> Iterator[tuple[str, FunctionType]]:
    for base in cls.__mro__:
        if not base.__module__.startswith("rlsim."):
            yield from ((name, one) for name, one in vars(base).items() if inspect.isfunction(one))


def _place(function: FunctionType, line: int | None = None) -> str:
    return f"({Path(function.__code__.co_filename).name}, line {line or function.__code__.co_firstlineno})"


def _assignment_to_self(function: FunctionType) -> dis.Instruction | None:
    code = function.__code__
    copied = None
    if dis.opmap["STORE_ATTR"] not in code.co_code[::2]:
        return None
    for before, instruction in itertools.pairwise(dis.get_instructions(code)):
        owner = before.argval[-1] if before.opname.count("FAST") == 2 else before.argval  # 3.13 loads two at once
        if instruction.opname == "COPY":  # `self.name += 1` loads self first, and swaps it back to the top last
            copied = owner
        if instruction.opname == "STORE_ATTR":
            owner = copied if before.opname == "SWAP" else owner
            if code.co_argcount and owner == code.co_varnames[0]:
                return instruction
    return None


def _promised(cls: type, name: str) -> FunctionType | None:
    """The contract's own version of a method."""
    homes = [base for base in cls.__mro__ if base.__module__.startswith("rlsim.contract") and name in vars(base)]
    return vars(homes[0])[name] if homes and inspect.isfunction(vars(homes[0])[name]) else None


@functools.cache
def lint(cls: type[Plugin]) -> str | None:
    for base in cls.__mro__[:-1]:
        fields = [value for value in vars(base).values() if type(value) is type(attrs.field())]
        if fields or (issubclass(base, Plugin) and "__init__" in vars(base) and "__attrs_attrs__" not in vars(base)):
            return f"{base.__name__} needs @attrs.frozen above it, with settings in place of __init__"
    for name, method in _own_methods(cls):
        if method.__code__.co_filename.startswith("<attrs"):
            continue
        if found := _assignment_to_self(method):
            line = found.positions.lineno if found.positions else None
            return f"{name}() assigns to self.{found.argval} {_place(method, line)}, {FROZEN}"
        if (promised := _promised(cls, name)) and method is inspect.getattr_static(cls, name):
            parameters = inspect.signature(promised).parameters
            try:
                inspect.signature(method, follow_wrapped=False).bind(*parameters)
            except TypeError:
                return f"{name}() {_place(method)} must take ({', '.join(parameters)})"
    return None
