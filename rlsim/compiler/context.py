"""What compiled code and the Python that calls it agree on."""

import enum

# The words of the context, which every compiled function is given.
ARENA_TOP, ARENA_END, HOOK, HALT, POLLS, IN_PYTHON, GLOBALS, RESULT, FIRST, SECOND = range(10)
# On a cache line of their own: the task that is offered to a spare thread. See `tasks`.
TASK_STATE, TASK, TASK_WORDS, TASK_DOUBTS = range(16, 20)
CONTEXT_WORDS = 24
OFFERED, CLAIMED, DONE = range(1, 4)

# What the hook can be asked for, besides running the stage with a number from 0. FIRST and SECOND are the arguments.
POLL, CALL = -1, -2

READ_ONLY = "it changes a constant array. Keep what changes in the state or memory, or change a copy"
INTERNAL = "rlsim's compiler failed"


class Doubt(enum.IntFlag):
    """Why compiled code left a step to Python."""

    OVERFLOW = 1
    ARITHMETIC = 2
    CONVERSION = 4
    FAILURE = 8

    @property
    def words(self) -> str:
        return next(text for cause, text in _WORDS.items() if cause & self)


_WORDS = {
    Doubt.OVERFLOW: "an integer outgrows a machine word. Keep it smaller, as with a modulus at each step",
    Doubt.ARITHMETIC: "it divides by zero, or leaves a function's domain. Test for that first",
    Doubt.CONVERSION: "a number does not fit the type that it is put in",
    Doubt.FAILURE: "it raises an exception and catches it, or makes very large arrays. Test for the case first",
}


class Doubted(Exception):
    """Compiled code is not sure that it did as Python would, so what it changed is not to be believed."""

    def __init__(self, doubt: Doubt) -> None:
        super().__init__(doubt.words)
