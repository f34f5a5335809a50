"""The steps that are played in Python although their plugins are compiled, because compiled code doubted one."""

from typing import NamedTuple

import attrs

from rlsim.contract.errors import logger
from rlsim.loading.plugin_set import PluginSet

NEVER = 2**62  # a step that is never reached
ENGINE = "engine"  # in place of a role: the whole loop

_FIRST_WINDOW, _GROWTH = 8, 8  # so that a rare doubt costs a few steps, and a frequent one a few returns


class _Window(NamedTuple):
    ticks: range
    role: str
    why: str


def _covers(windows: list[_Window], role: str, tick: int) -> bool:
    return any(one.role == role and one.ticks.start < tick < one.ticks.stop for one in windows)


@attrs.define
class Doubts:
    windows: list[_Window] = attrs.field(factory=list)
    told: set[str] = attrs.field(factory=set)  # the roles that the user has been warned of

    def add(self, doubts: list[tuple[int, str, str]]) -> None:
        """Those of one try at a block, each a tick, a role and a cause. One that was in Python is not to blame."""
        earlier = list(self.windows)
        for tick, role, why in sorted(doubts):
            if _covers(earlier, role, tick):
                role = ENGINE
            if not _covers(self.windows, role, tick):
                length = _FIRST_WINDOW * _GROWTH ** sum(one.ticks.stop <= tick for one in self.windows)
                # An episode that starts at a tick is reset as the tick before it ends.
                self.windows.append(_Window(range(tick - 1, min(tick + length, NEVER)), role, why))

    def tell(self, reached: int, plugins: PluginSet, copies: int) -> None:
        """Only once Python has got past a tick, as one that raises is a bug, and is reported as such."""
        for ticks, role, why in self.windows:
            if ticks.start + 1 < reached and role not in (*self.told, ENGINE):
                self.told.add(role)
                message = "From step %d, the %s %s runs interpreted at times, which is slower. There, %s."
                logger.warning(message, (ticks.start + 1) * copies, role, plugins.refs[role].name, why)

    def roles(self, ticks: range) -> set[str]:
        """Those that run in Python in any of some ticks."""
        return {role for own, role, _ in self.windows if own.start < ticks.stop and ticks.start < own.stop}

    def next_change(self, tick: int) -> int:
        ends = (end for window in self.windows for end in (window.ticks.start, window.ticks.stop))
        return min((end for end in ends if end > tick), default=NEVER)
