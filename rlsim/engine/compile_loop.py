"""Decides which stages of a loop are compiled, and says why when a plugin cannot be."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from rlsim.compiler.context import INTERNAL, Doubted
from rlsim.contract.errors import logger
from rlsim.engine.trees import is_foreign

if TYPE_CHECKING:
    from rlsim.compiler.program import Program

T = TypeVar("T")


class Participant(NamedTuple):
    name: str
    plugin: Any
    batched: Any


def compile_loop(loop: Any, stages: Mapping[str, Sequence[str]], roles: Mapping[str, Participant]) -> "Program":
    """A plugin is compiled whole or not at all, as compiled code would not see what its other methods change."""
    from rlsim.compiler.program import Program  # loads LLVM, which an interpreted run does without

    def program_without(left_out: Collection[str]) -> Program:
        compiled = {stage: not any(role in left_out for role in own) for stage, own in stages.items()}
        return Program(loop, "advance", compiled, " + ".join(one.name for one in roles.values()))

    declined = [role for role, one in roles.items() if not one.plugin.compiled]
    foreign = [role for role, one in roles.items() if one.plugin.compiled and is_foreign(one.batched)]
    causes = {role: ["It holds more than numbers and arrays"] for role in foreign}
    program = program_without([*declined, *foreign])
    for stage, failures in program.failures.items():
        known = [cause for earlier in causes.values() for cause in earlier]
        if new := [cause for cause in failures if cause not in known]:
            causes.setdefault(stages[stage][0], []).extend(new)
    compiled = [stage for stage in stages if program.stages[stage] and stage not in program.failures]
    if any(causes.keys() & stages[stage] for stage in compiled):
        program = program_without([*declined, *causes])
    for role, own in causes.items():
        warn_interpreted(f"the {role} {roles[role].name}", own)
    return program


def warn_interpreted(who: str, causes: Sequence[str]) -> None:
    listed = "".join(f"\n  {cause}." for cause in causes) if len(causes) > 1 else f" {causes[0]}."
    if any(INTERNAL in cause for cause in causes):
        logger.warning(
            "Because of a bug in rlsim, %s is left to Python, which is slower. Please report it.%s", who, listed
        )
    else:
        logger.warning("%s runs interpreted, which is slower.%s", who[0].upper() + who[1:], listed)


def in_python_if_doubted(work: Callable[[bool], T], interpret: bool, what: str) -> T:
    """For a loop that can start again. `work` is told whether to interpret."""
    try:
        return work(interpret)
    except Doubted as doubt:
        why = str(doubt)
    result = work(True)
    warn_interpreted(what, [f"In one step, {why}"])
    return result
