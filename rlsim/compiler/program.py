"""One method of an attrs class as a native function, compiled once and then kept in memory and on disk."""

import collections
import contextlib
import ctypes
import hashlib
import threading
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from typing import Any

import numpy as np

from rlsim.compiler import cache, hook, kernels, machine
from rlsim.compiler.context import (
    ARENA_END,
    ARENA_TOP,
    CALL,
    CONTEXT_WORDS,
    FIRST,
    GLOBALS,
    HALT,
    HOOK,
    IN_PYTHON,
    POLL,
    READ_ONLY,
    RESULT,
    SECOND,
    Doubt,
    Doubted,
)
from rlsim.compiler.dependencies import Digest
from rlsim.compiler.layout import Addresses, LayoutInference, aligned, known_slots, pack, signature, type_of
from rlsim.contract.errors import logger

_Hook = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 2)
_ARENA_BYTES = 256 << 20  # for the arrays and lists of one call; only what is used takes memory
_MOST_LOADED = 64

_loaded: collections.OrderedDict[str, tuple[cache.Built, Any]] = collections.OrderedDict()
_compiling = threading.Lock()
_threads = threading.local()


class Program:
    """The method `entry` of `example`, which takes integers, for any object with the same types and shapes.

    `stages` are methods that it calls, each taking one integer and returning nothing. One that is marked False, or
    that turns out not to compile, runs in Python on the same arrays; `failures` gives the causes of the latter.
    The object's own arrays are shared with Python, and no method may use two that overlap. Its parts get their own
    copies of arrays that may be scratch space.
    """

    def __init__(self, example: Any, entry: str, stages: Mapping[str, bool], title: str) -> None:
        self._entry = entry
        self.stages = dict(stages)
        self._title = title
        with _compiling:
            if self._prepare(example, LayoutInference(share_large=True)):
                self._prepare(example, LayoutInference(share_large=False))
        self.native = all(stages.values()) and not self.failures  # never needs the interpreter

    def _prepare(self, example: Any, inference: LayoutInference) -> bool:
        """Returns whether a large array that was taken for a constant turns out to be written."""
        unread = [name for name, compiles in self.stages.items() if not compiles]
        self._layout = inference.part(example, frozenset([self._entry]), unread=unread)
        digest = Digest()
        code = list[Any]()
        digest.add(
            (repr((cache.versions(), self._entry, self.stages)), signature(self._layout, code), code, inference.code)
        )
        self._code_digest = digest.hex()
        known = list(known_slots(self._layout, example))
        key = hashlib.sha256(repr((self._code_digest, known, machine.processor())).encode()).hexdigest()[:32]
        if key not in _loaded:
            if (built := cache.load(key)) is None:
                from rlsim.compiler.build import build  # imports Numba

                logger.info("Compiling %s. This takes a few seconds, the first time only.", self._title)
                cache.save(key, built := build(self._layout, known, self._entry, self.stages, digest))
            if kernels.PREFIX.encode() in built.code:
                kernels.load()
            parameters = 1 + getattr(example, self._entry).__code__.co_argcount  # the context comes first
            _loaded[key] = built, machine.load(built.code, {machine.ENTRY: parameters})[machine.ENTRY]
        _loaded.move_to_end(key)
        built, self.function = _loaded[key]
        while len(_loaded) > _MOST_LOADED:
            _loaded.popitem(last=False)
        self.failures = built.failures
        self.offers_tasks = f"{kernels.PREFIX}together".encode() in built.code
        self._constants = Addresses()
        blocks = [digest.collections[place] for place in built.constants]
        words = [np.array([*pack(type_of(block), block, self._constants)], np.int64) for block in blocks]
        self._table = self._constants(np.array([self._constants(one, False) for one in words], np.int64), False)
        return inference.shared and any(READ_ONLY in cause for causes in self.failures.values() for cause in causes)

    def fingerprint(self, instance: Any, attributes: Collection[str]) -> str:
        """A hash of the code, and of all that it reads through some attributes of an object."""
        digest = Digest()

        def content(array: Any, writeable: bool) -> int:
            digest.add(array)
            return 0

        digest.add(self._code_digest)
        for name, kind in zip(self._layout.names, self._layout.items, strict=True):
            if name in attributes:
                digest.add(list(pack(kind, getattr(instance, name), content)))
        return digest.hex()

    def bind(self, instance: Any, halt: Any = None, poll: Callable[[], None] = lambda: None) -> "Bound":
        """While `halt[0]` is set, a loop that may be endless calls `poll` now and then, which may raise.

        Without a `halt` it always does, so that Ctrl-C is noticed.
        """
        shared = Addresses()
        private = Addresses(private=True)
        words = list[int]()
        for name, kind in zip(self._layout.names, self._layout.items, strict=True):
            value = getattr(instance, name)
            words += pack(kind, value, private if hasattr(value, "__attrs_attrs__") else shared)
        stages = [getattr(instance, name) for name in self.stages]
        return Bound(self, stages, np.array(words, np.int64), halt, poll, kept=(shared, private))


def _serve(stages: list[Any], poll: Any, context: Any, raised: list[BaseException]) -> Generator[int, int, None]:
    """Answers each request with whether it failed. A function could not catch a signal that is handled as it starts."""
    failed = 0
    while True:
        request = POLL
        try:
            request = yield failed
            if request == POLL:
                poll()
            elif request == CALL:
                hook.answer(context.item(FIRST), context.item(SECOND), context)
            else:
                stages[request](context.item(FIRST))
            failed = 0
        except GeneratorExit:
            return
        except hook.Thrown as error:
            failed = 1
            raised.append(error.args[0])
        except BaseException as error:
            failed = 1
            if request != CALL or not isinstance(error, Exception):
                raised.append(error)


@contextlib.contextmanager
def _arena(context: Any) -> Iterator[None]:
    """Lend a context one of this thread's arenas. It has more than one if a plugin itself runs an experiment."""
    arenas = vars(_threads).setdefault("arenas", [])
    arena = arenas.pop() if arenas else np.empty(_ARENA_BYTES, np.uint8)
    context[ARENA_TOP] = top = arena.ctypes.data
    context[ARENA_END] = top + _ARENA_BYTES - 16
    try:
        yield
    finally:
        arenas.append(arena)


class Bound:
    """The compiled method of one object. It releases the interpreter's lock while it runs, and may raise `Doubted`."""

    def __init__(self, program: Program, stages: list[Any], words: Any, halt: Any, poll: Any, kept: Any) -> None:
        self._program = program
        self.offers_tasks = program.offers_tasks
        self._words = words
        self._kept = kept
        self._halt = np.ones(1, np.int64) if halt is None else halt
        context = self._context = aligned((CONTEXT_WORDS,), np.int64)
        raised = self._raised = list[BaseException]()

        server = _serve(stages, poll, context, raised)
        next(server)
        self._hook = _Hook(server.send)
        context[HOOK] = ctypes.cast(self._hook, ctypes.c_void_p).value
        context[HALT] = self._halt.ctypes.data
        context[GLOBALS] = program._table
        self._addresses = context.ctypes.data, words.ctypes.data

    def interpret(self, stages: Collection[str]) -> None:
        """From now on, run these stages in Python although they are compiled."""
        self._context[IN_PYTHON] = sum(1 << index for index, name in enumerate(self._program.stages) if name in stages)

    def assist(self, is_wanted: Callable[[], bool]) -> None:
        """On a spare thread, take the tasks that the method offers. Whatever would need Python there is a doubt."""
        context = aligned((CONTEXT_WORDS,), np.int64)
        refuse = _Hook(lambda request: request != POLL)
        context[HOOK] = ctypes.cast(refuse, ctypes.c_void_p).value
        context[[HALT, GLOBALS]] = self._context[[HALT, GLOBALS]]
        serve = kernels.load()["serve"]
        with _arena(context):
            while is_wanted():
                serve(context.ctypes.data, self._context.ctypes.data)

    def __call__(self, *arguments: int) -> int:
        with _arena(self._context):
            doubts = self._program.function(*self._addresses, *arguments)
        if self._raised:
            error = self._raised.pop()
            if not doubts & ~Doubt.FAILURE or not isinstance(error, Exception):
                raise error
        if doubts:
            raise Doubted(Doubt(doubts))
        return int(self._context[RESULT])
