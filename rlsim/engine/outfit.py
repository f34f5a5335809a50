"""Allocates the arrays of a tile, and names them as the recording does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlsim.compiler.layout import aligned
from rlsim.contract import spaces
from rlsim.contract.agent import learner
from rlsim.contract.errors import InputError
from rlsim.contract.masks import MaskLayout
from rlsim.contract.policy import behaviour
from rlsim.contract.problem import Problem
from rlsim.contract.rng import run_keys
from rlsim.contract.spaces import Array, Space
from rlsim.engine.limits import Limits
from rlsim.engine.tile import LOGGED, Tile
from rlsim.experiment.cast import Cast
from rlsim.recording.format import split

NEVER = 2**62
BANKS = {"environment": "states", "policy": "memories", "agent": "notes"}

_LOG_BYTES = 1 << 20


def reports(cast: Cast) -> dict[str, str]:
    """Each number that is recorded with an episode, and the role that holds it."""
    return {name: role for role in ("policy", "agent") for name in getattr(cast, role).reports}


def players(cast: Cast, forced: tuple[int, Array] | None) -> dict[str, Any]:
    """The fields of a tile that a fork can change."""
    step, action = forced or (-1, spaces.zeros(cast.problem.actions))
    return {
        "environment": cast.environment,
        "actor": behaviour(cast.policy),
        "agent": learner(cast.agent),
        "time_limit": min(cast.problem.time_limit or NEVER, NEVER),
        "forced_step": step,
        "forced_action": action[None].copy(),
    }


def _reported(cast: Cast, banks: Mapping[str, Any]) -> tuple[Array, ...]:
    fields = []
    for name, role in reports(cast).items():
        field = getattr(banks[role], name, None)
        if not isinstance(field, np.ndarray) or field.ndim != 1 or field.dtype == object:
            raise InputError(f"The {role} {cast.found[role].name} reports {name!r}, but start() has no such number.")
        fields.append(field)
    return tuple(fields)


def make_tile(cast: Cast, banks: Mapping[str, Any], seed: int, runs: range, height: int, **given: Any) -> Tile:
    """A tile with a lane for each of `runs`, that records `height` steps at a time."""
    problem, lanes = cast.problem, len(runs)
    seen, done, names = problem.observations, problem.actions, len(problem.info)
    choices, mask_size, restricted = problem.choices, problem.mask_size, int(problem.restricted)
    entries = 2 * lanes + _LOG_BYTES // (40 + seen.size * np.dtype(seen.dtype).itemsize + mask_size * restricted)

    def each(dtype: Any, *shape: int, rows: int = lanes) -> Any:
        return aligned((rows, *shape), dtype)

    def values(space: Space, dtype: Any = None, rows: int = lanes) -> Any:
        return each(dtype or spaces.zeros(space, 0).dtype, *spaces.flat_shape(space), rows=rows)

    def mask() -> Any:
        allowed = each("u1", mask_size, rows=lanes if restricted else 1)
        allowed[:] = 1
        return allowed

    info, tally = each("f8", lanes, rows=names), choices * problem.bandit
    return Tile(
        **given,
        **{BANKS[role]: bank for role, bank in banks.items()},
        lanes=lanes,
        recording=height > 0,
        restricted=restricted,
        choices=choices,
        mask=MaskLayout.of(done),
        observation_limits=Limits.of(seen),
        action_limits=Limits.of(done),
        action_low=np.array([element.low for element in done.elements]),
        action_high=np.array([element.high for element in done.elements]),
        action_circular=np.array([element.circular for element in done.elements]),
        cursor=each("i8", rows=3),
        counts=each("i8", rows=3),
        keys=run_keys(seed, runs),
        observation=values(seen),
        next_observation=values(seen),
        narrow_observation=values(seen, seen.dtype),
        allowed=mask(),
        next_allowed=mask(),
        action=values(done),
        applied_action=values(done),
        narrow_action=values(done, done.dtype),
        **{name: each("u1") for name in ("playing", "terminated", "truncated")},
        **{name: each("i8") for name in ("ended", "started", "episodes")},
        **{name: each("f8") for name in ("probability", "reward", "episode_reward", "total_reward")},
        info=info,
        info_fields=tuple(info),
        total_info=each("f8", lanes, rows=names),
        visits=each("i8", tally),
        means=each("f8", tally),
        squares=each("f8", tally),
        reported=_reported(cast, banks),
        observation_band=each(seen.dtype, lanes * seen.size, rows=height),
        allowed_band=each("u1", lanes * mask_size * restricted, rows=height),
        action_band=each(done.dtype, lanes * done.size, rows=height),
        **{f"{name}_band": each("f8", lanes, rows=height) for name in ("probability", "reward")},
        **{f"{name}_band": each("u1", lanes, rows=height) for name in ("terminated", "truncated")},
        info_band=each("f8", height, lanes, rows=names),
        logged_lane=each("i4", rows=entries),
        logged_start=each("i8", rows=entries),
        logged_length=each("i8", rows=entries),
        logged_reward=each("f8", rows=entries),
        logged_terminated=each("u1", rows=entries),
        logged_observation=values(seen, seen.dtype, entries),
        logged_allowed=each("u1", mask_size * restricted, rows=entries),
        logged_reports=tuple(each("f8", rows=entries) for _ in reports(cast)),
    )


def bands(tile: Tile, problem: Problem) -> dict[str, Array]:
    """The tile's band of steps by column, each (step, lane, …), with observations and actions flat."""
    lead = tile.reward_band.shape
    return {
        "observation": tile.observation_band.reshape(*lead, *spaces.flat_shape(problem.observations)),
        **({"allowed": tile.allowed_band.reshape(*lead, problem.mask_size)} if tile.restricted else {}),
        "action": tile.action_band.reshape(*lead, *spaces.flat_shape(problem.actions)),
        **{name: getattr(tile, f"{name}_band") for name in ("probability", "reward", "terminated", "truncated")},
        **{f"info/{name}": band for name, band in zip(problem.info, tile.info_band, strict=True)},
    }


def take_episodes(tile: Tile, cast: Cast, first_run: int) -> dict[str, Array]:
    """Empty the tile's log, into rows of `episodes/`."""
    count, tile.counts[LOGGED] = tile.counts[LOGGED], 0
    rows = {
        "episodes/start": tile.logged_start,
        "episodes/length": tile.logged_length,
        "episodes/total_reward": tile.logged_reward,
        "episodes/terminated": tile.logged_terminated,
        **({"episodes/final_allowed": tile.logged_allowed} if tile.restricted else {}),
        **{f"episodes/learning/{name}": log for name, log in zip(reports(cast), tile.logged_reports, strict=True)},
    }
    final = split(cast.problem.observations, tile.logged_observation[:count].copy(), "episodes/final_observation")
    return {
        "episodes/run": tile.logged_lane[:count] + first_run,
        **{k: v[:count].copy() for k, v in rows.items()},
        **final,
    }


def engine_state(tile: Tile) -> dict[str, Array]:
    """The engine's part of a snapshot, as views with a row for each lane."""
    fields = {name: getattr(tile, name) for name in ("started", "episodes", "episode_reward", "total_reward")}
    fields |= {"observation": tile.narrow_observation, "total_info": tile.total_info.T}
    fields |= {"visits": tile.visits, "means": tile.means, "squares": tile.squares}
    fields |= {"allowed": tile.next_allowed} if tile.restricted else {}
    return {f"snapshots/engine/{name}": field for name, field in fields.items() if field.size}
