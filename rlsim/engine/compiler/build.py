"""Turns a layout into one native function. A stage that does not compile becomes a call back into Python."""

from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from rlsim.engine.compiler.cache import CalledBack
from rlsim.engine.compiler.layout import Layout
from rlsim.engine.compiler.routines import Routines, compile_function, reason
from rlsim.engine.compiler.structs import Field, Struct
from rlsim.engine.compiler.targets import Resolved, Target

_WORD = ir.IntType(64)


class _Whole(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # Internal functions are inlined freely, and cannot clash with those of another program in this process.
        for function in self._final_module.functions:
            if not function.is_declaration and self.name not in function.name:
                function.linkage = llvm.Linkage.internal
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization, tuning.slp_vectorization = True, False
        # Loops here are short, so wider or unrolled versions would rarely run, and would be slow to compile.
        tuning.loop_interleaving = tuning.loop_unrolling = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        # Reference counts stop loops from vectorising. Once plugins are inlined, it shows that most count nothing.
        tidy = llvm.create_new_module_pass_manager()
        for name in ("sroa", "simplify_cfg", "always_inliner", "sroa", "instruction_combine", "refprune"):
            getattr(tidy, f"add_{name}_pass")()
        tidy.run(self._final_module, builder)
        builder.getModulePassManager().run(self._final_module, builder)


def _callback(index: int, like: FunctionType) -> Target:
    """Calls the C function whose address is the struct's first word with (index, step)."""

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        function = builder.inttoptr(
            builder.extract_value(values[0], 0), ir.FunctionType(_WORD, [_WORD] * 2).as_pointer()
        )
        failed = builder.call(function, [_WORD(index), values[1]])
        with cgutils.if_unlikely(builder, cgutils.is_true(builder, failed)):
            context.call_conv.return_user_exc(builder, CalledBack, ())
        return context.get_dummy_value()

    return Target(like, lambda struct, step: Resolved(types.none, (struct, types.int64), emit))


class _Builder:
    def __init__(self, layout: Layout, entry: str) -> None:
        self.routines = Routines()
        self._parts: dict[Layout, Field] = {}
        fields = {"_callback": Field(Layout("int"), []), **{name: self.field(one) for name, one in layout.members}}
        methods = {name: self.routines.routine(function, name != entry) for name, function, _ in layout.methods}
        self.struct = Struct(layout, fields, methods)
        self.root = Field(layout, list(fields.values()), self.struct)

    def field(self, layout: Layout) -> Field:
        if layout in self._parts:
            return self._parts[layout]
        fields = {name: self.field(member) for name, member in layout.members}
        methods = {name: self.routines.routine(function) for name, function, _ in layout.methods}
        struct = Struct(layout, fields, methods) if layout.kind == "part" else None
        return self._parts.setdefault(layout, Field(layout, list(fields.values()), struct))

    def entry(self, name: str, arguments: tuple[Any, ...]) -> Target:
        method = self.struct.methods[name].resolve(self.struct, *arguments)

        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            def words() -> Iterator[Any]:
                pointer = builder.inttoptr(values[0], _WORD.as_pointer())
                while True:
                    yield builder.load(pointer)
                    pointer = builder.gep(pointer, [_WORD(1)])

            struct = self.root.unpack(context, builder, words())
            return method.emit(context, builder, [struct, *cgutils.unpack_tuple(builder, values[1])])

        return Target(_entry, lambda *given: Resolved(method.result, given, emit))


def _entry(address: int, arguments: tuple[int, ...]) -> Any:
    return enter(address, arguments)  # type: ignore[name-defined]  # noqa: F821  (given to each copy by `build`)


@global_compiler_lock
def build(layout: Layout, entry: str, stages: Mapping[str, bool], key: str) -> tuple[Any, dict[str, str]]:
    """The compiled entry method, and the reason for each stage that should have compiled and did not."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
    builder, failures = _Builder(layout, entry), {}
    functions = {name: function for name, function, _ in layout.methods}
    for index, (stage, compiles) in enumerate(stages.items()):
        try:
            if compiles:
                builder.struct.methods[stage].resolve(builder.struct, types.int64)
                continue
        except errors.TypingError as error:
            failures[stage] = reason(error)
        builder.struct.methods[stage] = _callback(index, functions[stage])

    arguments = types.UniTuple(types.int64, functions[entry].__code__.co_argcount - 1)
    function = FunctionType(_entry.__code__, {"__name__": __package__, "enter": builder.entry(entry, tuple(arguments))})
    function.__qualname__ = f"program_{key}"
    library = _Whole(cpu_target.target_context.codegen(), function.__qualname__)
    library.enable_object_caching()
    result = compile_function(function, (types.int64, arguments), library, release_gil=True)
    for environment in result._find_referenced_environments():  # `print` needs its function's
        library.codegen.set_env(environment.env_name, environment)
    library.builder = builder  # keeps those environments alive
    return result, failures
