"""Compiles one function for the types of its arguments, following its branches and loops.

Where paths meet, a variable's type is the union of those that it has on each. A loop may widen a type that its header
was compiled for, and the function is then compiled again. A branch that is decided by types is not followed.
"""

import functools
from typing import Any, NamedTuple

from rlsim.compiler import callbacks, hook
from rlsim.compiler.bytecode import STATE, STEP, Graph, Instruction
from rlsim.compiler.context import ARENA_TOP, HALT, INTERNAL, POLL, POLLS
from rlsim.compiler.emitter import POINTER, SLOTS, UNROLLED, WORD, Checks, Code, Raises, Unsupported, Value, blank
from rlsim.compiler.instructions import Instructions
from rlsim.compiler.source import Closure, Source
from rlsim.compiler.types import (
    NONE,
    NOTHING,
    UNBOUND,
    Cell,
    Foreign,
    List,
    Maybe,
    Mutable,
    Struct,
    Type,
    members,
    unify,
)

_RESULT = "$result"
_POLL_EVERY = 256  # turns of a loop, once its block of steps has overrun

Variables = dict[str, Value]


class _Edge(NamedTuple):
    block: Any  # still open, for conversions
    variables: Variables


class _Header(NamedTuple):
    block: Any
    phis: Variables
    arena: Any  # its top as the loop began
    allocations: int


class Flow:
    """`assumed` has the types at the headers of loops from earlier tries. If `stale`, they have been widened."""

    def __init__(
        self, code: Code, source: Source, graph: Graph, arguments: list[Value], assumed: dict[Any, Type]
    ) -> None:
        self.code = code
        self.source = source
        self.graph = graph
        self.assumed = assumed
        self.instructions = Instructions(code, source, arguments)
        self.stale = False
        self.incomplete = False  # an instruction was left out
        self.causes = [(line, why) for line, why in graph.causes]
        self._edges: dict[int, list[_Edge]] = {}
        self._headers: dict[int, _Header] = {}
        self._returns: list[_Edge] = []
        self._first = {STEP: arguments[-2], STATE: arguments[-1]} if source.is_generator else {}

    def compile(self, site: Any) -> Type:
        """Returns the type of the result."""
        if not self.graph.blocks:
            return Foreign()
        self._edges[next(iter(self.graph.blocks))] = [_Edge(self.code.b.block, self._first)]
        for label, body in self.graph.blocks.items():
            if label in self._edges:
                self._compile_block(label, body, self._enter(label), site)
        if not self._returns:
            return NOTHING
        result = self._merge(self._returns, [_RESULT], {})[0][_RESULT]
        self.code.store(result, self.code.function.args[1])
        self.code.leave(self.code.b.load(self.code.doubts))
        kind: Type = result.type
        return kind

    # Where paths meet

    def _merge(self, edges: list[_Edge], names: list[str], changing: dict[str, Type]) -> tuple[Variables, Variables]:
        """Starts a block that the edges lead to. Returns its variables, and those of them that are phis."""
        block = self.code.function.append_basic_block()
        merged = {}
        phis = {}
        self.code.b.position_at_end(block)
        for name in names:
            values = [edge.variables.get(name) or blank(UNBOUND) for edge in edges]
            if name not in changing and all(value is values[0] for value in values):
                merged[name] = values[0]
                continue
            kind = functools.reduce(unify, [value.type for value in values], changing.get(name, NOTHING))
            merged[name] = phis[name] = Value(kind, tuple(self.code.b.phi(SLOTS[slot]) for slot in kind.slots))
        for edge in edges:
            self._connect(edge, block, phis)
        self.code.b.position_at_end(block)
        return merged, phis

    def _connect(self, edge: _Edge, block: Any, phis: Variables) -> None:
        self.code.b.position_at_end(edge.block)
        for name, goal in phis.items():
            value = self.code.convert(edge.variables.get(name) or blank(UNBOUND), goal.type)
            for phi, slot in zip(goal.slots, value.slots, strict=True):
                phi.add_incoming(slot, edge.block)
        self.code.b.branch(block)

    def _enter(self, label: int) -> Variables:
        edges = self._edges.pop(label)
        names = self.graph.live[label]
        code = self.code
        if label not in self.graph.loops:
            if len(edges) > 1:
                return self._merge(edges, names, {})[0]
            code.b.position_at_end(edges[0].block)
            return dict(edges[0].variables)
        before = self._merge(edges, names, {})[0]
        code.settle_doubts()
        code.has_loops = True
        arena = code.read(code.context, ARENA_TOP, POINTER)
        assigned = {one.target for inside in self.graph.loops[label] for one in self.graph.blocks[inside]}
        changing = {name: self.assumed.get((label, name), NOTHING) for name in names if name in assigned}
        variables, phis = self._merge([_Edge(code.b.block, before)], names, changing)
        self._headers[label] = _Header(code.b.block, phis, arena, code.allocations)
        return variables

    def _go_to(self, label: int, variables: Variables) -> None:
        if label not in self._headers:
            self._edges.setdefault(label, []).append(_Edge(self.code.b.block, variables))
            return
        header = self._headers[label]
        for name, phi in header.phis.items():
            wider = unify(phi.type, (variables.get(name) or blank(UNBOUND)).type)
            self.stale |= wider != phi.type
            self.assumed[label, name] = unify(wider, self.assumed.get((label, name), NOTHING))
        if not self.stale:
            self._free_memory(label, variables)
            self._poll(label)
            self._connect(_Edge(self.code.b.block, variables), header.block, header.phis)
            if label in self.instructions.unrolled:
                self.code.b.block.terminator.set_metadata("llvm.loop", UNROLLED)

    def _free_memory(self, label: int, variables: Variables) -> None:
        """What one turn of a loop allocated is dead, unless a variable may carry it to the next."""
        header = self._headers[label]
        kinds = [kind for name in self.graph.live[label] if name in variables for kind in members(variables[name].type)]
        carried = any("p" in phi.type.slots for phi in header.phis.values())
        if self.code.allocations == header.allocations:
            return
        if carried or any(isinstance(one, List | Mutable) for one in kinds):
            self.code.keeps_memory = True
        else:
            self.code.write(self.code.context, ARENA_TOP, header.arena)

    def _poll(self, label: int) -> None:
        """Lets Python stop a loop that may be endless. An innermost `for` is left alone, to run in vector lanes."""
        code, loops = self.code, self.graph.loops
        is_while = not any(one.name == "iternext" for one in self.graph.blocks[label])
        is_outer = code.checks == Checks.ALL and any(other != label and other in loops[label] for other in loops)
        if code.checks and (is_while or is_outer):
            code.settle_doubts()
            halt = code.b.load_atomic(code.read(code.context, HALT, POINTER), "monotonic", 8, typ=WORD)
            with code.when(code.compare(halt, "!=", 0)):
                code.write(code.context, POLLS, polls := code.add(code.read(code.context, POLLS), WORD(1)))
                with code.when(code.compare(code.b.urem(polls, WORD(_POLL_EVERY)), "==", 0)):
                    code.call_back(POLL, WORD(0), WORD(0))

    # Blocks

    def _read(self, name: str, variables: Variables, checked: bool) -> Value:
        """Only a variable of the author's can be read before it has a value. Numba's start with $."""
        value = variables.get(name) or blank(UNBOUND)
        if checked and not name.startswith("$") and isinstance(value.type, Maybe) and value.type.unbound:
            value = variables[name] = self.code.present(value)
        return value

    def _assign(self, name: str, value: Value, variables: Variables) -> None:
        variables[name] = value
        if name in self.source.code.co_cellvars:  # inner functions took a copy of it
            for other, held in variables.items():
                closures = [one for one in members(held.type) if isinstance(one, Struct) and one.cls is Closure]
                if any(name in one.items[0].value.co_freevars for one in closures):  # type: ignore[attr-defined]
                    variables[other] = Value(
                        Foreign(f"{name} changes after an inner function has taken it. Pass it as an argument")
                    )

    def _compile_block(self, label: int, body: list[Instruction], variables: Variables, site: Any) -> None:
        for index, instruction in enumerate(body):
            self.code.site = site, label, index
            value = Value(Foreign())
            try:
                if instruction.name == "closure" or (instruction.name == "build_tuple" and self._captures(body, index)):
                    operands = [
                        variables.get(name)
                        or Value(
                            Foreign(f"{name} is assigned after an inner function has taken it. Pass it as an argument")
                        )
                        for name in instruction.operands
                    ]
                else:
                    operands = [
                        self._read(name, variables, instruction.name != "put_aside") for name in instruction.operands
                    ]
                if index == len(body) - 1:
                    self._leave_block(instruction, operands, variables)
                else:
                    value = self.instructions.compile(instruction, operands)
            except Raises:
                if not self.graph.causes or index == len(body) - 1:  # or else go on, to find further causes
                    self.code.fail()
                    return
            except Unsupported as error:
                self.incomplete = True
                self.causes += [(instruction.line, why) for why in error.args if why]
            except Exception as error:
                self.causes.append((instruction.line, f"{INTERNAL} ({type(error).__name__}: {error})"))
                self.code.compiler.failure = error
            if instruction.target:
                self._assign(instruction.target, value, variables)

    @staticmethod
    def _captures(body: list[Instruction], index: int) -> bool:
        return any(one.name == "closure" and one.operands == (body[index].target,) for one in body[index:])

    def _leave_block(self, instruction: Instruction, operands: list[Value], variables: Variables) -> None:
        code = self.code
        match instruction.name:
            case "jump":
                self._go_to(instruction.detail[0], variables)
            case "return":
                if any(isinstance(one, Cell) for one in members(operands[0].type)):
                    operands = [Value(Foreign("a function cannot return an iterator or an rng. Return a list"))]
                self._returns.append(_Edge(code.b.block, {_RESULT: operands[0]}))
            case "branch":
                self._branch(operands[0], instruction.detail, variables)
            case _:
                if code.checks == Checks.NONE and operands:  # the loop's own complaints need no second try in Python
                    callbacks.call(code, hook.throw, operands[0].fields, {}, NONE)
                raise Raises

    def _branch(self, test: Value, labels: tuple[int, int], variables: Variables) -> None:
        code = self.code
        if getattr(test.type, "literal", None) is not None:
            self._go_to(labels[not test.type.literal], variables)
            return
        blocks = [code.function.append_basic_block() for _ in labels]
        condition = WORD(0) if isinstance(test.type, Foreign) else test.slots[0]  # go on, to find further causes
        code.b.cbranch(code.compare(condition, "!=", 0), *blocks)
        for block, label in zip(blocks, labels, strict=True):
            code.b.position_at_end(block)
            self._go_to(label, variables)
