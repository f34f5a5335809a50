"""The steps that are played in Python although their plugins are compiled, because compiled code doubted one."""

from typing import NamedTuple

import attrs

from rlsim.contract.errors import logger
from rlsim.loading.plugin_set import PluginSet

NEVER = 2**62  # a step that is never reached
ENGINE = "engine"  # in place of a role: the whole loop

_FIRST_WINDOW, _GROWTH = 8, 8  # so that a rare doubt costs a few steps, and a frequent one a few returns


class _Window(NamedTuple):
    steps: range
    role: str
    why: str


def _covers(windows: list[_Window], role: str, step: int) -> bool:
    return any(one.role == role and one.steps.start < step < one.steps.stop for one in windows)


@attrs.define
class Doubts:
    windows: list[_Window] = attrs.field(factory=list)
    told: set[str] = attrs.field(factory=set)  # the roles that the user has been warned of

    def add(self, doubts: list[tuple[int, str, str]]) -> None:
        """Those of one try at a block, each a step, a role and a cause. One that was in Python is not to blame."""
        earlier = list(self.windows)
        for step, role, why in sorted(doubts):
            if _covers(earlier, role, step):
                role = ENGINE
            if not _covers(self.windows, role, step):
                length = _FIRST_WINDOW * _GROWTH ** sum(one.steps.stop <= step for one in self.windows)
                # An episode that starts at a step is reset as the step before it ends.
                self.windows.append(_Window(range(step - 1, min(step + length, NEVER)), role, why))

    def tell(self, reached: int, plugins: PluginSet) -> None:
        """Only once Python has got past a step, as one that raises is a bug, and is reported as such."""
        for steps, role, why in self.windows:
            if steps.start + 1 < reached and role not in (*self.told, ENGINE):
                self.told.add(role)
                message = "From step %d, the %s %s runs interpreted at times, which is slower. There, %s."
                logger.warning(message, steps.start + 1, role, plugins.refs[role].name, why)

    def roles(self, steps: range) -> set[str]:
        """Those that run in Python in any of some steps."""
        return {role for own, role, _ in self.windows if own.start < steps.stop and steps.start < own.stop}

    def next_change(self, step: int) -> int:
        ends = (end for window in self.windows for end in (window.steps.start, window.steps.stop))
        return min((end for end in ends if end > step), default=NEVER)
