"""One tile, and the runs that it plays."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from rlsim.compiler.context import Doubted
from rlsim.contract.problem import Problem
from rlsim.contract.rng import AGENT_START, POLICY_START, Rng
from rlsim.contract.rows import store
from rlsim.contract.spaces import Array
from rlsim.engine import banks, outfit
from rlsim.engine.doubts import ENGINE, Doubts
from rlsim.engine.faults import Fault, fault
from rlsim.engine.tile import ENDED, LOGGED, PLAYING, Tile
from rlsim.experiment.blame import blaming
from rlsim.experiment.cast import Cast
from rlsim.recording.format import blank, join, split

if TYPE_CHECKING:
    from rlsim.compiler.program import Bound

STARTS = {"policy": POLICY_START, "agent": AGENT_START}
# Each stage that calls plugins, and whose code it runs. The first is blamed if it does not compile.
STAGES = {"reset": ["environment"], "move": ["environment"], "act": ["policy"], "learn": ["agent", "policy"]}


class Sheet(NamedTuple):
    """One team's band of steps, by dataset. Row 0 is step `top`; `steps` are those that were just played."""

    runs: range
    top: int
    steps: range
    columns: dict[str, Array]

    def played(self) -> dict[str, Array]:
        rows = slice(self.steps.start - self.top, self.steps.stop - self.top)
        return {path: band[rows, : len(self.runs)] for path, band in self.columns.items()}


def merge_episodes(batches: list[dict[str, Array]]) -> dict[str, Array]:
    """Batches, each in order and listed by run, as one table ordered by last step, then run."""
    if len(batches) < 2:
        return batches[0] if batches else {}
    rows = {path: np.concatenate([batch[path] for batch in batches]) for path in batches[0]}
    ends = rows["episodes/start"] + rows["episodes/length"]
    ends -= ends.min()
    order = np.argsort(ends.astype(np.min_scalar_type(ends.max())), kind="stable")  # 16 bits sort by radix
    return {path: values.take(order, axis=0) for path, values in rows.items()}


def spaces_of(problem: Problem) -> dict[str, Any]:
    """The columns that hold values of a space."""
    return {"observation": problem.observations, "action": problem.actions}


@attrs.define
class Team:
    """The tile may have spare lanes beyond `runs`, which never play."""

    runs: range
    tile: Tile
    cast: Cast
    compiled: "Bound | None" = None
    step: int = 0
    episodes: list[dict[str, Array]] = attrs.field(factory=list)  # finished since they were last collected
    fault: Fault | None = None
    doubt: Doubted | None = None

    def bank(self, role: str) -> Any:
        return getattr(self.tile, outfit.BANKS[role])

    @property
    def playing(self) -> bool:
        return bool(self.tile.counts[PLAYING])

    @property
    def lengths(self) -> Array:
        return np.where(self.tile.playing, self.step, self.tile.started)[: len(self.runs)]

    def start(self, role: str, example: Any, alike: bool) -> None:
        """Give each run its starting memory or notes; all the same one if they are `alike`."""
        if alike:
            banks.fill(self.bank(role), example)
            return
        with blaming(role, self.cast.found[role].name):
            for lane, key in enumerate(self.tile.keys[: len(self.runs)].tolist()):
                store(self.bank(role), lane, getattr(self.cast, role).start(Rng(key, 0, STARTS[role])), role)

    def line_up(self, step: int, fresh: bool) -> None:
        """Get ready to play from a step. `fresh` runs first wait for their reset."""
        tile, count = self.tile, len(self.runs)
        tile.playing[:count] = tile.episodes[:count] < tile.episode_budget
        tile.next_observation[:] = tile.narrow_observation
        tile.ended[:] = np.arange(tile.lanes)
        tile.counts[PLAYING], tile.counts[ENDED], self.step = tile.playing.sum(), count * fresh, step

    def _advance(self, stop: int, top: int, doubts: Doubts) -> int:
        roles, stop = doubts.roles(range(self.step, self.step + 1)), min(stop, doubts.next_change(self.step))
        if self.compiled is None or ENGINE in roles:
            return self.tile.advance(self.step, stop, self.step - top)
        self.compiled.interpret([stage for stage, own in STAGES.items() if own[0] in roles])
        return self.compiled(self.step, stop, self.step - top)

    def play(self, stop: int, top: int, doubts: Doubts) -> None:
        """Advance to `stop`, or until halted. A fault is kept, so that the earliest of all teams' can be reported."""
        try:
            with np.errstate(all="ignore"):  # as in compiled code
                while True:
                    self.step = self._advance(stop, top, doubts)
                    if self.tile.counts[LOGGED]:
                        self.episodes.append(outfit.take_episodes(self.tile, self.cast, self.runs.start))
                    if self.step == stop or not self.playing or self.tile.halt[0]:
                        return
        except Doubted as doubt:
            self.doubt = doubt
        except (Exception, SystemExit) as error:
            self.fault = fault(error, self.tile, self.cast, self.runs.start)
            self.fault.__cause__ = error

    def sheet(self, top: int, steps: range) -> Sheet:
        problem, columns = self.cast.problem, dict[str, Array]()
        for name, band in outfit.bands(self.tile, problem).items():
            space = spaces_of(problem).get(name)
            columns |= split(space, band, f"steps/{name}", axes=2) if space else {f"steps/{name}": band}
        if self.tile.counts[PLAYING] < len(self.runs):
            past_end = np.arange(top, steps.stop)[:, None] >= self.lengths
            for band in columns.values():
                band[: steps.stop - top, : len(self.runs)][past_end] = blank(band.dtype)
        return Sheet(self.runs, top, steps, columns)

    def refill(self, recorded: Mapping[str, Array]) -> None:
        """Put recorded rows back at the top of the band."""
        for name, band in outfit.bands(self.tile, self.cast.problem).items():
            space = spaces_of(self.cast.problem).get(name)
            rows = join(space, recorded, f"steps/{name}") if space else recorded[f"steps/{name}"]
            band[: len(rows), : len(self.runs)] = rows
