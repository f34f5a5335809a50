"""Decides which stages of the loop are compiled, and says why when a plugin cannot be."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from rlsim.compiler.context import INTERNAL
from rlsim.contract.errors import log
from rlsim.engine import banks
from rlsim.engine.team import STAGES, Team

if TYPE_CHECKING:
    from rlsim.compiler.program import Program


def _program(team: Team, interpreted: Collection[str]) -> "Program":
    from rlsim.compiler.program import Program  # loads LLVM, which --interpret does without

    stages = {stage: not any(role in interpreted for role in roles) for stage, roles in STAGES.items()}
    return Program(team.tile, "advance", stages, team.cast.title)


def compile_loop(team: Team) -> "Program":
    """A plugin is compiled whole or not at all, as compiled code would not see what its other methods change."""
    cast = team.cast
    interpreted = {role for role in cast.found if not getattr(cast, role).compiled}
    foreign = [role for role in cast.found if role not in interpreted and banks.is_foreign(team.bank(role))]
    causes = {role: ["It holds more than numbers and arrays"] for role in foreign}
    program = _program(team, {*interpreted, *foreign})
    for stage, own in program.failures.items():
        known = [cause for earlier in causes.values() for cause in earlier]
        if new := [cause for cause in own if cause not in known]:
            causes.setdefault(STAGES[stage][0], []).extend(new)
    if any(
        program.stages[stage] and stage not in program.failures
        for stage, roles in STAGES.items()
        if causes.keys() & roles
    ):
        program = _program(team, {*interpreted, *causes})
    for role, own in causes.items():
        log.warning("%s", explanation(f"the {role} {cast.found[role].name}", own))
    return program


def explanation(who: str, causes: list[str]) -> str:
    listed = "".join(f"\n  {cause}." for cause in causes) if len(causes) > 1 else f" {causes[0]}."
    if any(INTERNAL in cause for cause in causes):
        return f"Because of a bug in rlsim, {who} is left to Python, which is slower. Please report it.{listed}"
    return f"T{who[1:]} runs interpreted, which is slower.{listed}"
