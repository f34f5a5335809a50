"""`together`: two tasks at once, if a spare thread is there to take the second.

The second is offered in the context. Whichever thread claims it first runs it, so none waits for one that is asleep.
"""

from typing import TYPE_CHECKING, Any

import attrs
from llvmlite import ir

from rlsim.compiler.context import (
    ARENA_TOP,
    CLAIMED,
    DONE,
    OFFERED,
    TASK,
    TASK_DOUBTS,
    TASK_STATE,
    TASK_WORDS,
    Doubt,
)
from rlsim.compiler.emitter import BIT, POINTER, WORD, Checks, Code, Value, struct, with_constants
from rlsim.compiler.kernels import PREFIX
from rlsim.compiler.source import Source
from rlsim.compiler.types import Array, List, Mutable, Struct, Type, general, members

if TYPE_CHECKING:
    from rlsim.compiler.routines import Routine

Known = dict[Type, tuple[int | None, ...]]

_TASK = ir.FunctionType(WORD, [POINTER, POINTER])  # takes a context and its words, and returns its doubts
_PATIENCE = 4_000_000  # looks at the context, a millisecond or two, before a spare thread returns to Python


def known_parts(whole: Value) -> Known:
    """For each type of attrs object in a value, the slots that are compiled in and the same in all of that type."""
    known: Known = {}
    waiting = [whole]
    while waiting:
        part = waiting.pop()
        if isinstance(part.type, Struct):
            waiting += part.fields
            if attrs.has(part.type.cls):
                pairs = zip(part.slots, known.get(general(part.type), part.slots), strict=True)
                known[general(part.type)] = tuple(ours if ours == theirs else None for ours, theirs in pairs)
    return known


def _with_known(value: Value, known: Known) -> Value:
    """LLVM cannot follow constants through the words of a task, so they are put back."""
    if not isinstance(value.type, Struct):
        return value
    if (slots := known.get(general(value.type))) is None:
        return Value(value.type, struct(tuple, (_with_known(field, known) for field in value.fields)).slots)
    return with_constants(value, slots)


def _as_task(code: Code, routine: "Routine", captured: Value) -> Any:
    """A function that finds the routine's arguments in some words, and leaves its result after them."""
    function = ir.Function(ir.Module(), _TASK, f"task.{routine.function.name}")
    function.linkage = "internal"
    task = Code(code.compiler, function, Checks.NONE)
    context, words = function.args
    arguments = _with_known(task.load(captured.type, words), code.compiler.known).slots
    task.leave(task.b.call(routine.function, [context, task.at(words, len(arguments)), BIT(0), *arguments]))
    task.finish()
    routine.task = function
    return function


def _can_share(first: Value, routines: list["Routine"]) -> bool:
    """Only rlsim's own tasks are known not to touch what the other changes. The second has another arena."""
    returns_memory = any(isinstance(kind, Array | List | Mutable) for kind in members(routines[1].result))
    nested = any(routine.offers_tasks for routine in routines)
    return Source.of(first).is_built_in and routines[1].is_built_in and not (returns_memory or nested)


def together(code: Code, first: Value, second: Value) -> Value:
    captured = [struct(tuple, task.fields[2:]) for task in (first, second)]
    routines = [code.compiler.callee(code, task, []) for task in (first, second)]
    if not _can_share(first, routines):
        return struct(tuple, [code.compiler.run(code, task, []) for task in (first, second)])
    code.offers_tasks = True
    arguments = []
    results = []
    for routine, given in zip(routines, captured, strict=True):
        words = code.words(len(given.slots) + len(routine.result.slots))
        code.store(given, words)
        arguments += [code.b.bitcast(routine.task or _as_task(code, routine, given), POINTER), words]
        results.append((routine.result, code.at(words, len(given.slots))))
    doubts = code.external(f"{PREFIX}together", WORD, code.context, *arguments)
    code.add_doubts(doubts)
    code.fail_if(code.compare(code.b.and_(doubts, WORD(int(Doubt.FAILURE))), "!=", 0))
    return struct(tuple, [code.load(kind, words) for kind, words in results])


# The two kernels.


def _state(code: Code, context: Any) -> Any:
    return code.b.load_atomic(code.at(context, TASK_STATE), "acquire", 8, typ=WORD)


def _set_state(code: Code, context: Any, state: int) -> None:
    code.b.atomic_rmw("xchg", code.at(context, TASK_STATE), WORD(state), "release")


def _claim(code: Code, context: Any) -> Any:
    exchange = code.b.cmpxchg(code.at(context, TASK_STATE), WORD(OFFERED), WORD(CLAIMED), "acquire")
    return code.b.extract_value(exchange, 1)


def _run(code: Code, task: Any, context: Any, words: Any) -> Any:
    task.type = _TASK.as_pointer()  # llvmlite's pointers do not know what they point to
    return code.b.call(task, [context, words])


def write_together(code: Code) -> None:
    context, first, first_words, second, second_words = code.function.args
    code.write(context, TASK, second)
    code.write(context, TASK_WORDS, second_words)
    _set_state(code, context, OFFERED)
    code.add_doubts(_run(code, first, context, first_words))
    with code.when(_claim(code, context)):
        with code.when(code.compare(code.b.load(code.doubts), "==", 0)):  # an error in the first is the one to raise
            code.add_doubts(_run(code, second, context, second_words))
        code.leave(code.b.load(code.doubts))
    with code.loop(WORD(2**63 - 1)), code.when(code.compare(_state(code, context), "==", DONE)):
        code.leave(code.b.or_(code.b.load(code.doubts), code.read(context, TASK_DOUBTS)))


def write_serve(code: Code) -> None:
    """Runs the tasks that another context offers, until there has been none for a while."""
    context, theirs = code.function.args
    top = code.read(context, ARENA_TOP)
    looks = code.variable(WORD(0))
    with code.loop(WORD(2**63 - 1)):
        code.b.store(code.add(code.b.load(looks), WORD(1)), looks)
        with code.when(code.compare(code.b.load(looks), ">", _PATIENCE)):
            code.leave(WORD(0))
        with code.when(code.compare(_state(code, theirs), "==", OFFERED)), code.when(_claim(code, theirs)):
            doubts = _run(code, code.read(theirs, TASK, POINTER), context, code.read(theirs, TASK_WORDS, POINTER))
            code.write(theirs, TASK_DOUBTS, doubts)
            _set_state(code, theirs, DONE)
            code.write(context, ARENA_TOP, top)
            code.b.store(WORD(0), looks)
