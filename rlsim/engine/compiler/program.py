"""One method of an attrs class as a native function, compiled once and then kept in memory and on disk."""

import ctypes
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from rlsim.contract.errors import log
from rlsim.engine.compiler import cache
from rlsim.engine.compiler.layout import contents, pack, survey_part
from rlsim.engine.compiler.reach import Digest

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
# A stage that is returned the wrong thing raises in Python too, and that error says it better.
_DOOMED = re.compile(
    "compiled code cannot use the attribute state |failed to unpack|wrong tuple length|.* cannot be stored as none"
)
_loaded: dict[str, tuple[Any, dict[str, str]]] = {}


class Program:
    """The method `entry` of `example`, which takes integers, for any object with the same types as `example`.

    `stages` are methods that it calls, each taking one integer and returning nothing. One that is marked False, or
    that turns out not to compile, runs in Python on the same arrays; `failures` gives the reason for the latter.
    The object's arrays are shared with Python, and no method may use two that overlap.
    """

    def __init__(self, example: Any, entry: str, stages: Mapping[str, bool], title: str) -> None:
        layout = survey_part(example, frozenset([entry]), unread=[name for name in stages if not stages[name]])
        self._layout, self._stages = layout, list(stages)
        digest, code = Digest(), list[Any]()
        digest.add((repr((cache.versions(), entry, dict(stages))), layout.describe(code), code))
        self._code_digest = digest.hex()
        digest.add(repr(cache.machine()))
        key = digest.hex()
        if key not in _loaded:
            found = cache.load(key)
            if found is None:
                from rlsim.engine.compiler.build import build

                log.info("Compiling %s. This takes a few seconds, the first time only.", title)
                found = build(layout, entry, stages, key)
                cache.save(key, *found)
            _loaded[key] = found
        self.result, failures = _loaded[key]
        self.native = all(stages.values()) and not failures  # never needs the interpreter
        self.failures = {stage: why for stage, why in failures.items() if not _DOOMED.match(why)}

    def fingerprint(self, instance: Any, attributes: Collection[str]) -> str:
        """A hash of the code, and of all that it reads through some attributes of an object."""
        digest = Digest()
        digest.add(self._code_digest)
        for name, member in self._layout.members:
            if name in attributes:
                digest.add(list(contents(member, getattr(instance, name))))
        return digest.hex()

    def bind(self, instance: Any) -> Callable[..., Any]:
        """The compiled method of one object. It releases the interpreter's lock while it runs."""
        stages = [getattr(instance, name) for name in self._stages]
        raised: list[BaseException] = []

        def call_back(index: int, step: int) -> int:
            try:
                stages[index](step)
            except BaseException as error:
                raised.append(error)
                return 1
            return 0

        alive: list[Any] = [_Callback(call_back)]
        words = np.array([ctypes.cast(alive[0], ctypes.c_void_p).value, *pack(self._layout, instance, alive)], np.int64)
        native, address = self.result.entry_point, words.ctypes.data

        def call(*arguments: int) -> Any:
            try:
                return native(address, arguments)
            except cache.CalledBack:
                raise raised.pop() from None

        vars(call)["alive"] = words, alive
        return call
