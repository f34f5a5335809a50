"""A function as blocks of simple instructions. Numba reads the bytecode, which differs with each version of Python.

This is the only file that uses Numba, and its names here are not public ones, which is why its version is pinned.
"""

import collections
import dis
import functools
import operator
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from numba.core import byteflow, errors, interpreter, ir
from numba.core.bytecode import ByteCode, FunctionIdentity

from rlsim.compiler.dependencies import SUPER

STEP, STATE = "$step", "$state"  # what a generator is given, to fold its items with


class Instruction(NamedTuple):
    """`name` is a method of `instructions.Instructions`. `detail` is what it needs besides the variables."""

    name: str
    target: str | None
    operands: tuple[str, ...] = ()
    detail: Any = None
    line: int = 0


class Graph(NamedTuple):
    """Each block ends in a jump, branch, return or raise. The first is the entry, and each follows its predecessors."""

    blocks: dict[int, list[Instruction]]
    live: dict[int, list[str]]  # the variables whose values matter as a block begins
    loops: dict[int, set[int]]  # the blocks of each loop, by its header
    causes: list[tuple[int, str]]  # lines that cannot compile, and why


_GLOBAL = "it changes a global variable, so the run cannot be repeated or resumed. Keep it in the state or memory"
# An instruction that Numba lacks, one with the same effect on the stack, and why it does not compile, if it does not.
_STAND_INS = {
    "FORMAT_WITH_SPEC": ("BUILD_SLICE", 2, None),
    "CONVERT_VALUE": ("NOP", 0, None),
    "IMPORT_NAME": ("BUILD_TUPLE", 2, "an import must be at the top of the file to compile"),
    "IMPORT_FROM": ("COPY", 1, None),
    "STORE_GLOBAL": ("POP_TOP", 0, _GLOBAL),
    "DELETE_FAST": ("NOP", 0, None),
}
_WORDS = {
    "UNPACK_EX": "unpacking with a star",
    "MATCH_": "a match on a pattern",
    "LOAD_BUILD_CLASS": "a class definition",
}


def _patched(code: CodeType, causes: list[tuple[int, str]]) -> CodeType:
    """Without handlers, too: compiled code leaves any step that raises to Python."""
    words = bytearray(code.co_code)
    handlers = next((one.offset for one in dis.get_instructions(code) if one.opname == "PUSH_EXC_INFO"), len(words))
    for one in dis.get_instructions(code):
        name, argument, why = _STAND_INS.get(one.opname, (one.opname, words[one.offset + 1], None))
        if name == "FORMAT_VALUE":
            name, argument = ("BUILD_SLICE", 2) if argument & 4 else (name, 0)
        elif name == "STORE_DEREF" and one.argval in code.co_freevars:
            why = f"it assigns to {one.argval}, which belongs to an enclosing function. Return the value"
        elif one.opname == "DELETE_FAST" and one.offset < handlers:
            why = "del does not compile. Leave it out"
        elif name in ("BEFORE_WITH", "LOAD_SPECIAL"):
            why = "a with statement does not compile"
        words[one.offset : one.offset + 2] = dis.opmap[name], argument
        if why:
            causes.append(((one.positions and one.positions.lineno) or code.co_firstlineno, why))
    names = tuple(name.replace(".", "_iterable") for name in code.co_varnames)  # a comprehension's argument is ".0"
    return code.replace(co_code=bytes(words), co_exceptiontable=b"", co_varnames=names)


def _trace_super(runner: Any, state: Any, instruction: Any) -> None:
    this = state.pop()
    _ = state.pop()
    _ = state.pop()
    state.push(this)
    runner.op_LOAD_ATTR(state, instruction)


byteflow.TraceRunner.op_LOAD_SUPER_ATTR = _trace_super  # from Python 3.12, `super().name` is one instruction


class _Reader(interpreter.Interpreter):
    def op_LOAD_SUPER_ATTR(self, instruction: Any, item: str, res: str) -> None:
        self.store(ir.Expr.getattr(self.get(item), SUPER + self.code_names[instruction.arg >> 2], self.loc), res)

    def store(self, value: Any, name: str, redefine: bool = False) -> Any:
        """One variable for each name, and a copy for each use, where Numba would rename and shortcut."""
        target = self.get(name)
        self.current_block.append(ir.Assign(value, target, self.loc))
        self.definitions[name].append(value)
        return target

    def op_LOAD_FAST_AND_CLEAR(self, instruction: Any, res: str) -> None:
        """From Python 3.12, a comprehension puts aside its variable, whether or not that has a value."""
        self.store(ir.Expr("put_aside", self.loc, value=self.get(self.code_locals[instruction.arg])), res)

    def _remove_unused_temporaries(self) -> None:
        """Numba would also remove some that a later block uses."""

    def get_global_value(self, name: str) -> Any:
        return ir.UNDEFINED  # it is looked up when the function is compiled

    def get(self, name: str) -> Any:
        return self.scopes[0].get_or_define(name, self.loc)

    def post_process(self, peepholes: list[Any], function: Any) -> Any:
        return interpreter.peep_hole_list_to_tuple(function)  # the others merge dicts that may yet be changed


def _names(variables: Any) -> tuple[str, ...]:
    return tuple(variable.name for variable in variables)


def _expression(value: Any) -> tuple[str, tuple[str, ...], Any]:
    match value.op:
        case "binop" | "inplace_binop":
            return "operator", _names([value.lhs, value.rhs]), value.fn
        case "unary":
            return "operator", _names([value.value]), value.fn
        case "getitem":
            return "operator", _names([value.value, value.index]), operator.getitem
        case "static_getitem":
            return "field", _names([value.value]), value.index
        case "getattr":
            return "attribute", _names([value.value]), value.attr
        case "call" if value.varkwarg is None:
            star = [value.vararg] if value.vararg else []
            given = _names([value.func, *value.args, *star, *dict(value.kws).values()])
            return "call", given, (bool(star), tuple(dict(value.kws)))
        case "build_tuple" | "build_list" | "build_set":
            return value.op, _names(value.items), None
        case "build_map":
            return "build_dict", _names(one for pair in value.items for one in pair), None
        case "make_function" if not value.defaults:
            return "closure", _names([value.closure] if value.closure else []), value.code
        case "exhaust_iter":
            return "unpack", _names([value.value]), value.count
        case "cast" | "put_aside" | "getiter" | "iternext" | "pair_first" | "pair_second":
            return {"cast": "copy", "getiter": "iterate"}.get(value.op, value.op), _names([value.value]), None
        case "undef" | "null":
            return "constant", (), None
    what = "a call with **keywords" if value.op == "call" else "an inner function with defaults"
    return "refuse", (), f"{what if value.op in ('call', 'make_function') else value.op} does not compile"


def _instruction(statement: Any, code: CodeType) -> Instruction:
    match statement:
        case ir.Assign(target=ir.Var(name=target), value=value):
            match value:
                case ir.Arg():
                    return Instruction("argument", target, (), value.index)
                case ir.Var():
                    return Instruction("copy", target, (value.name,))
                case ir.FreeVar():
                    return Instruction("free", target, (), value.name)
                case ir.Global() if value.value is ir.UNDEFINED:
                    return Instruction("look_up", target, (), value.name)
                case ir.Global() | ir.Const():  # Numba's own uses of bool, slice and the like are globals
                    return Instruction("constant", target, (), value.value)
                case ir.Yield():
                    return Instruction("yield", target, (value.value.name,))
            name, operands, detail = _expression(value)
            return Instruction(name, target, operands, detail)
        case ir.SetItem():
            return Instruction(
                "operator", None, _names([statement.target, statement.index, statement.value]), operator.setitem
            )
        case ir.SetAttr():
            return Instruction("set_attribute", None, _names([statement.target, statement.value]), statement.attr)
        case ir.Jump():
            return Instruction("jump", None, (), (statement.target,))
        case ir.Branch():
            return Instruction("branch", None, (statement.cond.name,), (statement.truebr, statement.falsebr))
        case ir.Return():
            return Instruction("return", None, (statement.value.name,))
        case ir.Raise():
            return Instruction("raise", None, _names([statement.exception] if statement.exception else []))
    return Instruction("refuse", None, (), "del does not compile")


def _rewrite_loop_header(body: list[Instruction], blocks: dict[int, list[Instruction]]) -> list[Instruction]:
    """An item is only fetched in the loop's body, where there is one."""
    if not (first := next((one for one in body if one.name == "pair_first"), None)):
        return body
    copies = [one for one in body if one.name == "copy" and one.operands == (first.target,)]
    blocks[body[-1].detail[0]][:0] = [first._replace(name="fetch"), *copies]
    return [one for one in body if one is not first and one not in copies]


def _rewrite_displays(body: list[Instruction]) -> list[Instruction]:
    """`{**a, **b}` and `{1, 2, 3}` update an empty dict or set. Here each update makes a new one."""
    updated = {one.target: one.operands[0] for one in body if one.name == "attribute" and "_update" in str(one.target)}
    return [
        Instruction("merge", updated[one.operands[0]], (updated[one.operands[0]], one.operands[1]), None, one.line)
        if one.name == "call" and one.operands[0] in updated
        else one
        for one in body
        if one.target not in updated
    ]


def _fold_yields(blocks: dict[int, list[Instruction]]) -> None:
    """`yield item` becomes `state, stop = step(state, item)`, and the generator returns its state."""
    end = Instruction("return", None, (STATE,))
    blocks[done := max(blocks) + 1] = [end]
    waiting = list(blocks)
    for label in waiting:
        body = blocks[label]
        body[-1] = end if body[-1].name == "return" else body[-1]
        if (at := next((at for at, one in enumerate(body) if one.name == "yield"), None)) is not None:
            line = body[at].line
            rest = max(blocks) + 1
            blocks[rest] = [Instruction("constant", body[at].target, (), None, line), *body[at + 1 :]]
            body[at:] = [
                Instruction("call", "$pair", (STEP, STATE, *body[at].operands), (False, ()), line),
                Instruction("field", STATE, ("$pair",), 0, line),
                Instruction("field", "$stop", ("$pair",), 1, line),
                Instruction("branch", None, ("$stop",), (done, rest), line),
            ]
            waiting.append(rest)


def successors(body: list[Instruction]) -> tuple[int, ...]:
    return body[-1].detail if body[-1].name in ("jump", "branch") else ()


def _in_order(blocks: dict[int, list[Instruction]]) -> list[int]:
    """Reverse postorder."""
    order = []
    entry = min(blocks)
    seen = {entry}
    stack = [(entry, list(successors(blocks[entry])))]
    while stack:
        label, waiting = stack[-1]
        if not waiting:
            order.append(stack.pop()[0])
        elif (following := waiting.pop()) not in seen:
            seen.add(following)
            stack.append((following, list(successors(blocks[following]))))
    return order[::-1]


def _back_edges(blocks: dict[int, list[Instruction]]) -> Iterator[tuple[int, int]]:
    places = {label: place for place, label in enumerate(blocks)}
    for label, body in blocks.items():
        yield from ((label, header) for header in successors(body) if places[header] <= places[label])


def _loops(blocks: dict[int, list[Instruction]]) -> dict[int, set[int]]:
    predecessors = collections.defaultdict(list)
    for label, body in blocks.items():
        for following in successors(body):
            predecessors[following].append(label)
    loops: dict[int, set[int]] = {}
    for last, header in _back_edges(blocks):
        inside = loops.setdefault(header, {header})
        waiting = [last]
        while waiting:
            if (label := waiting.pop()) not in inside:
                inside.add(label)
                waiting += predecessors[label]
    return loops


def _liveness(blocks: dict[int, list[Instruction]]) -> dict[int, list[str]]:
    live: dict[int, set[str]] = {label: set() for label in blocks}
    changed = True
    while changed:
        changed = False
        for label, body in reversed(blocks.items()):
            names = set[str]().union(*(live[following] for following in successors(body)))
            for one in reversed(body):
                names.discard(str(one.target))
                names.update(one.operands)
            changed |= names != live[label]
            live[label] = names
    return {label: sorted(names) for label, names in live.items()}


@functools.lru_cache(maxsize=1024)
def graph_of(code: CodeType, file: str) -> Graph:
    """`file` is only part of the key, as equal code from two files compares equal."""
    causes: list[tuple[int, str]] = []
    function = FunctionType(_patched(code, causes), {}, None, None, tuple(CellType(None) for _ in code.co_freevars))
    try:
        identity = FunctionIdentity.from_function(function)
        is_generator, identity.is_generator = identity.is_generator, False  # or Numba would look for its handler
        bytecode = ByteCode(identity)
        identity.is_generator = is_generator
        read = _Reader(identity).interpret(bytecode)
    except errors.UnsupportedBytecodeError as error:
        what = next((words for name, words in _WORDS.items() if name in str(error)), None)
        why = f"{what} does not compile" if what else str(error).strip().partition(". Raised")[0].splitlines()[0]
        return Graph({}, {}, {}, causes or [(code.co_firstlineno, why)])
    blocks = {
        label: [_instruction(one, code)._replace(line=one.loc.line) for one in block.body]
        for label, block in read.blocks.items()
    }
    for body in blocks.values():
        body[:] = _rewrite_displays(_rewrite_loop_header(body, blocks))
    if identity.is_generator:
        _fold_yields(blocks)
    blocks = {label: blocks[label] for label in _in_order(blocks)}
    return Graph(blocks, _liveness(blocks), _loops(blocks), causes)
