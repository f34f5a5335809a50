"""Writes the LLVM instructions of one function.

Compiled code only ever takes the usual path. Where Python would raise, or would give what no machine word holds, it
notes a *doubt*, and Python then plays that step instead. A doubt is a bit in a word, so it costs no branch and keeps
runs in vector lanes. Only where going on would be unsafe, as after a bad index, does the function *fail* at once.
"""

import contextlib
import enum
import functools
import hashlib
import itertools
import types
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from llvmlite import ir

from rlsim.compiler.context import ARENA_END, ARENA_TOP, FIRST, HOOK, SECOND, Doubt
from rlsim.compiler.types import (
    BOOL,
    FLOAT_KINDS,
    INT,
    KINDS,
    NONE,
    NOTHING,
    TEXT,
    Array,
    Cell,
    Constant,
    Foreign,
    List,
    Maybe,
    Mutable,
    Number,
    Struct,
    Type,
    describe,
    unify,
)

if TYPE_CHECKING:
    from rlsim.compiler.routines import Compiler, Routine

WORD = ir.IntType(64)
DOUBLE = ir.DoubleType()
POINTER = ir.PointerType()
BIT = ir.IntType(1)
BYTE = ir.IntType(8)
SLOTS = {"i": WORD, "f": DOUBLE, "p": POINTER}

_STACK_BYTES = 1024  # the largest array that is kept on the stack
_WEIGHTS = [1, 2000]  # of failing, and of going on
# All that a function has. llvmlite numbers the first, and `UNROLLED` names the second.
METADATA = f"""
!0 = !{{!"branch_weights", i32 {_WEIGHTS[0]}, i32 {_WEIGHTS[1]}}}
!1 = distinct !{{!1, !2}}
!2 = !{{!"llvm.loop.unroll.full"}}
"""
UNROLLED = types.SimpleNamespace(get_reference=lambda: "!1")


class Value(NamedTuple):
    type: Any
    slots: tuple[Any, ...] = ()

    @property
    def fields(self) -> list["Value"]:
        """Of a `Struct`."""
        slots = iter(self.slots)
        return [Value(item, tuple(itertools.islice(slots, len(item.slots)))) for item in self.type.items]


class Unsupported(Exception):
    """An operation does not compile. The argument says why, in its author's terms, or is empty if that is known."""


class Raises(Exception):
    """An operation raises whenever it is reached. Python is left to say what."""


class Widened(BaseException):
    """A list or record is given a new kind of item, so the function that made it must be compiled again."""


class Checks(enum.IntEnum):
    NONE = 0  # rlsim's modules that declare UNCHECKED: their indices and integers are known to be in range
    INDICES = 1  # the rest of rlsim, whose integers are sizes, counts and bits
    ALL = 2


NULL = Value(NONE)


def struct(cls: Any, fields: Iterable[Value], names: tuple[str, ...] = ()) -> Value:
    fields = list(fields)
    return Value(Struct(cls, tuple(one.type for one in fields), names), sum((one.slots for one in fields), ()))


def integer(word: Any) -> Value:
    return Value(INT, (word,))


def literal(value: int) -> Value:
    return Value(Number((type(value),), value), (WORD(int(value)),))


def with_constants(value: Value, known: Iterable[int | None]) -> Value:
    pairs = zip(value.slots, known, strict=True)
    return Value(value.type, tuple(slot if constant is None else WORD(constant) for slot, constant in pairs))


def blank(kind: Type) -> Value:
    return Value(kind, tuple(SLOTS[slot](None) for slot in kind.slots))


def unsupported(what: str, *values: Value) -> Unsupported:
    for value in values:
        if isinstance(value.type, Foreign):
            return Unsupported(value.type.why)
    return Unsupported(f"{what} does not compile for {' and '.join(describe(value.type) for value in values)}")


class Code:
    """`b` is llvmlite's builder."""

    def __init__(self, compiler: "Compiler", function: Any, checks: Checks) -> None:
        self.compiler = compiler
        self.function = function
        self.checks = checks
        self.context = function.args[0]
        self._entry = ir.IRBuilder(function.append_basic_block())
        self._start = function.append_basic_block()
        self.b = ir.IRBuilder(self._start)
        self.doubts = self.variable(WORD(0))
        self._failure: Any = None
        self._guard: Any = None
        self.allocations = 0
        self.keeps_memory = False  # something that it allocates may outlive the turn of a loop, or the stack frame
        self.may_stack = BIT(1)  # none of the functions that it is inlined into keeps memory
        self._transient = self._entry.alloca(BIT)
        self.has_loops = False
        self.offers_tasks = False
        self.callees: set[Routine] = set()
        self.causes: list[str] = []  # of the functions that it calls
        self.site: Any = None  # the instruction being compiled

    def finish(self) -> bool:
        """Returns whether the function can fail."""
        self._entry.store(BIT(0) if self.keeps_memory else self.may_stack, self._transient)
        self._entry.branch(self._start)
        if self._failure is not None:
            self.b.position_at_end(self._failure)
            self.leave(self.b.or_(self.b.load(self.doubts), WORD(int(Doubt.FAILURE))))
        return self._failure is not None

    def leave(self, doubts: Any) -> None:
        """A function returns its doubts. Its result goes where its second argument points."""
        self.b.ret(doubts)

    # Doubts

    def doubt(self, condition: Any, cause: Doubt) -> None:
        if self._guard is not None:
            condition = self.b.and_(condition, self._guard)
        self.add_doubts(self.b.select(condition, WORD(int(cause)), WORD(0)))

    def add_doubts(self, word: Any) -> None:
        self.b.store(self.b.or_(self.b.load(self.doubts), word), self.doubts)

    @contextlib.contextmanager
    def assuming(self, condition: Any) -> Iterator[None]:
        """Doubts inside count only under a condition, or with None, always."""
        before = self._guard
        if condition is not None:
            self._guard = condition if before is None else self.b.and_(before, condition)
        try:
            yield
        finally:
            self._guard = before

    def _failing(self) -> Any:
        self._failure = self._failure or self.function.append_basic_block()
        return self._failure

    def fail(self) -> None:
        self.b.branch(self._failing())

    def fail_if(self, condition: Any) -> None:
        rest = self.function.append_basic_block()
        self.b.cbranch(condition, self._failing(), rest).set_weights(_WEIGHTS)
        self.b.position_at_end(rest)

    def settle_doubts(self) -> None:
        """Before a loop, which a doubtful value might make endless."""
        if self.checks:
            self.fail_if(self.compare(self.b.load(self.doubts), "!=", 0))

    # Control

    def variable(self, first: Any) -> Any:
        place = self._entry.alloca(first.type)
        self.b.store(first, place)
        return place

    def words(self, count: int) -> Any:
        """Room on the stack."""
        place = self._entry.alloca(WORD, max(count, 1))
        place.type = POINTER
        return place

    def cell(self, first: Any) -> Value:
        self.b.store(first, place := self.words(1))
        return Value(Cell(), (place,))

    @contextlib.contextmanager
    def _branch(self, body: Any, after: Any, following: Any) -> Iterator[None]:
        self.b.position_at_end(body)
        try:
            yield
        except Raises:
            self.fail()
        finally:
            if not self.b.block.is_terminated:
                self.b.branch(following)
            self.b.position_at_end(after)

    def when(self, condition: Any) -> contextlib.AbstractContextManager[None]:
        body = self.function.append_basic_block()
        after = self.function.append_basic_block()
        self.b.cbranch(condition, body, after)
        return self._branch(body, after, after)

    @contextlib.contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        counter = self.variable(WORD(0))
        header, body, after = (self.function.append_basic_block() for _ in range(3))
        self.b.branch(header)
        self.b.position_at_end(header)
        index = self.b.load(counter)
        self.b.store(self.add(index, WORD(1)), counter)
        self.b.cbranch(self.b.icmp_signed("<", index, count), body, after)
        with self._branch(body, after, header):
            yield index

    @contextlib.contextmanager
    def loops(self, shape: list[Any]) -> Iterator[list[Any]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.loop(length)) for length in shape]

    # Arithmetic on sizes and indices, which cannot overflow

    def add(self, first: Any, second: Any) -> Any:
        return self.b.add(first, second, flags=["nsw"])

    def product(self, *factors: Any) -> Any:
        return (
            functools.reduce(lambda total, one: self.b.mul(total, one, flags=["nsw"]), factors) if factors else WORD(1)
        )

    def compare(self, first: Any, operator: str, second: Any) -> Any:
        return self.b.icmp_signed(operator, first, WORD(second) if isinstance(second, int) else second)

    def least(self, first: Any, second: Any) -> Any:
        return self.external("llvm.smin.i64", WORD, first, second)

    def most(self, first: Any, second: Any) -> Any:
        return self.external("llvm.smax.i64", WORD, first, second)

    def external(self, name: str, result: Any, *arguments: Any) -> Any:
        """Calls an intrinsic of LLVM, or a function of the C library."""
        module = self.compiler.declarations
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.b.call(module.globals.get(name) or ir.Function(module, kind, name), arguments)

    def boolean(self, bit: Any) -> Value:
        return Value(BOOL, (self.b.zext(bit, WORD),))

    # Memory

    def at(self, pointer: Any, index: Any, element: Any = WORD) -> Any:
        return self.b.gep(pointer, [WORD(index) if isinstance(index, int) else index], True, source_etype=element)

    def read(self, pointer: Any, index: int = 0, element: Any = WORD) -> Any:
        return self.b.load(self.at(pointer, index), typ=element)

    def write(self, pointer: Any, index: int, word: Any) -> None:
        self.b.store(word, self.at(pointer, index))

    def load(self, kind: Type, pointer: Any) -> Value:
        return Value(kind, tuple(self.read(pointer, index, SLOTS[slot]) for index, slot in enumerate(kind.slots)))

    def store(self, value: Value, pointer: Any) -> None:
        for index, slot in enumerate(value.slots):
            self.write(pointer, index, slot)

    def allocate(self, size: Any) -> Any:
        """Bytes from the thread's arena, which loops give back when nothing can refer to them any more."""
        self.allocations += 1
        top = self.read(self.context, ARENA_TOP, POINTER)
        room = self.b.sub(self.read(self.context, ARENA_END), self.b.ptrtoint(top, WORD))
        self.fail_if(self.b.icmp_unsigned(">", size, room))
        self.write(self.context, ARENA_TOP, self.at(top, self.b.and_(self.add(size, WORD(15)), WORD(-16)), BYTE))
        return top

    def is_transient(self) -> Any:
        """Whether what is allocated here is dead before this place is next reached. LLVM knows once it has inlined."""
        return self.b.load(self._transient)

    def allocate_array(self, size: Any) -> Any:
        """On the stack if it is small, transient and of a known size. LLVM can then keep it in registers."""
        is_small = self.b.and_(self.external("llvm.is.constant.i64", BIT, size), self.compare(size, "<=", _STACK_BYTES))
        on_stack = self.b.and_(is_small, self.is_transient())
        room = self.words(_STACK_BYTES // 8)
        room.align = 64
        self.external("llvm.lifetime.start.p0", ir.VoidType(), room)  # or else inlining would end it with the function
        data = self.variable(room)
        with self.when(self.b.not_(on_stack)):
            self.b.store(self.allocate(size), data)
        return self.b.load(data)

    def move(self, goal: Any, source: Any, size: Any) -> None:
        self.external("llvm.memmove.p0.p0.i64", ir.VoidType(), goal, source, size, BIT(0))

    def data(self, content: bytes) -> Any:
        """A pointer to constant bytes."""
        module = self.compiler.declarations
        name = f"data.{hashlib.sha256(content).hexdigest()[:16]}"
        if name not in module.globals:
            constant = ir.Constant(ir.ArrayType(BYTE, len(content)), bytearray(content))
            variable = ir.GlobalVariable(module, constant.type, name)
            variable.initializer = constant
            variable.global_constant = True
            variable.linkage = "private"
            variable.align = 8
            variable.type = POINTER
        return module.globals[name]

    def call_back(self, request: int, first: Any, second: Any) -> None:
        """Has Python do something, and fails if that raises. Passing the context tells LLVM that it is used."""
        hook = self.read(self.context, HOOK, ir.FunctionType(WORD, [WORD, POINTER]).as_pointer())
        self.write(self.context, FIRST, first)
        self.write(self.context, SECOND, second)
        self.fail_if(self.compare(self.b.call(hook, [WORD(request), self.context]), "!=", 0))

    # Conversions that lose nothing

    def integer_slot(self, value: Value) -> Any:
        """A number's integer slot."""
        slots = value.type.slots
        return value.slots[len(value.type.kinds) > 1] if slots.count("i") > (len(value.type.kinds) > 1) else WORD(0)

    def real(self, value: Value) -> Any:
        """A number as a double."""
        if value.type.slots.endswith("f"):
            return value.slots[-1]
        return self.b.sitofp(self.integer_slot(value), DOUBLE)

    def is_kind(self, value: Value, kinds: Iterable[Any]) -> Any:
        """Whether a number is of one of some kinds."""
        own = [kind for kind in value.type.kinds if kind in kinds]
        if len(own) in (0, len(value.type.kinds)):
            return BIT(bool(own))
        return functools.reduce(self.b.or_, [self.compare(value.slots[0], "==", KINDS.index(kind)) for kind in own])

    def convert(self, value: Value, goal: Type) -> Value:
        """To a type from `unify`."""
        own = value.type
        if own == goal:
            return value
        if own == NOTHING or isinstance(goal, Foreign):
            return blank(goal)
        match goal:
            case Maybe(inner, unbound):
                if isinstance(own, Maybe) and own.unbound == unbound:
                    return Value(goal, (value.slots[0], *self.convert(Value(own.inner, value.slots[1:]), inner).slots))
                return (
                    blank(goal)
                    if own == NONE and not unbound
                    else Value(goal, (WORD(1), *self.convert(value, inner).slots))
                )
            case Number(kinds):
                tag = value.slots[0] if len(own.kinds) > 1 else WORD(KINDS.index(own.kinds[0]))
                slots = ([tag] if len(kinds) > 1 else []) + (
                    [self.integer_slot(value)] if not all(one in FLOAT_KINDS for one in kinds) else []
                )
                return Value(goal, (*slots, self.real(value)) if goal.slots.endswith("f") else tuple(slots))
            case Struct():
                return Value(goal, struct(tuple, map(self.convert, value.fields, goal.items)).slots)
            case Array():
                strides = () if goal.contiguous else self.strides(value)
                return Value(goal, (*value.slots[: 1 + goal.rank], *strides))
            case List() | Mutable():
                if own.item != goal.item:
                    self.widen(own, goal.item)
                return Value(goal, value.slots)
        assert goal == TEXT and isinstance(own, Constant)
        points = np.array(list(map(ord, own.value)), np.int64)
        return Value(TEXT, (self.data(points.tobytes()), WORD(len(points))))

    def widen(self, container: List | Mutable, item: Type) -> None:
        for site in container.sites:
            self.compiler.items[site] = unify(self.compiler.items.get(site, NOTHING), item)
        raise Widened(container.sites)

    def strides(self, array: Value) -> list[Any]:
        shape = array.slots[1 : 1 + array.type.rank]
        if array.type.contiguous:
            return [self.product(*shape[axis + 1 :]) for axis in range(len(shape))]
        return list(array.slots[1 + len(shape) :])

    def select(self, condition: Any, first: Value, second: Value) -> Value:
        kind = unify(first.type, second.type)
        pairs = zip(self.convert(first, kind).slots, self.convert(second, kind).slots, strict=True)
        return Value(kind, tuple(one if one is other else self.b.select(condition, one, other) for one, other in pairs))

    def present(self, value: Value) -> Value:
        """What a `Maybe` holds, where None would make Python raise."""
        if not isinstance(value.type, Maybe):
            return value
        if value.type.inner == NOTHING:
            raise Raises
        self.fail_if(self.compare(value.slots[0], "==", 0))
        return Value(value.type.inner, value.slots[1:])
