"""Goes through a log again with the policy that acted and a fixed target, and needs no environment for that."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from rlsim.compiler.context import Doubted
from rlsim.contract import errors, spaces
from rlsim.contract.agent import Agent, Step, learner
from rlsim.contract.errors import InputError, RunError
from rlsim.contract.policy import Policy
from rlsim.contract.problem import Problem
from rlsim.contract.rng import Rng, run_keys
from rlsim.contract.rows import load, store
from rlsim.contract.spaces import Array
from rlsim.engine import banks, odds
from rlsim.engine.binding import explanation
from rlsim.engine.experiment import find_recorded
from rlsim.engine.hindsight import STAGES, Astray, Hindsight, Unstated
from rlsim.engine.team import STARTS
from rlsim.experiment.blame import blaming, describe
from rlsim.experiment.cast import prepared, prepared_policy
from rlsim.experiment.discovery import Found, find, gather
from rlsim.experiment.settings import route
from rlsim.history.episodes import EpisodeCursor
from rlsim.history.history import History
from rlsim.history.launch import policy_memory, require_same_spaces
from rlsim.history.rebuild import read_snapshot
from rlsim.history.transitions import Transitions, link
from rlsim.recording.format import join, step_bytes

_ROOM_BYTES = 4 << 20
_ASSUME = "If it could always take every action that the target takes, say so with --assume-support."


@attrs.frozen
class Target:
    """A policy that does not learn. Run r has row r of `memory`, modulo its rows, or else its starting memory."""

    found: Found
    policy: Policy
    memory: Mapping[str, Array] | None = None
    seed: int | None = None  # under which it learned that memory


def named_target(log: History, given: Any, settings: Mapping[str, Any]) -> Target:
    found = find("policy", given, gather(log.plugins))
    return Target(
        found, prepared_policy(found, route(settings, {"policy": found.cls}), log.problem, trusted=True, frozen=True)
    )


def recorded_target(log: History, source: History, at: int | None, settings: Mapping[str, Any]) -> Target:
    """The policy of a recording, with its memory before a step; by default, after the last."""
    if source.header.policy is None:
        raise InputError(f"{source.path} was recorded from another program's loop, so it holds no policy.")
    require_same_spaces(log.problem, source)
    found = find_recorded("policy", source.header.policy, gather(source.plugins), str(source.path))
    recorded = source.header.settings(source.steps if at is None else at)
    policy = prepared_policy(
        found, recorded | route(settings, {"policy": found.cls}), log.problem, trusted=False, frozen=True
    )
    memory = policy_memory(source, at)
    return Target(found, policy, memory, source.header.seed if memory else None)


@attrs.frozen
class _AnyLogger(Policy):
    """Stands in for a logger that is taken on trust."""

    def probability(self, memory: Any, observation: Any, allowed: Array, action: Any) -> float:
        return 1.0


@attrs.frozen
class _Idle(Agent):
    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        return notes, memory


def _logger(log: History, step: int) -> tuple[Policy, Agent]:
    """The plugins that were acting and learning at a step."""
    stamps, own, settings = log.header.stamps, gather(log.plugins), log.header.settings(step)
    try:
        if not {"policy", "agent"} <= stamps.keys():
            raise InputError("It was recorded from another program's loop.")
        found = {role: find_recorded(role, stamps[role], own, str(log.path)) for role in STARTS}
        policy = prepared_policy(
            found["policy"], settings, log.problem, trusted=False, frozen=not found["agent"].cls.learns
        )
        if not odds.states_chances(policy):
            raise InputError(f"{found['policy'].name} defines neither probability() nor probabilities().")
        return policy, prepared(found["agent"], settings, False, problem=log.problem, policy=policy)
    except InputError as error:
        raise InputError(f"The policy of {log.path} cannot be replayed. {error} {_ASSUME}") from None


def _bank(plugin: Any, role: str, keys: Array, types: Mapping[str, Any], saved: Mapping[str, Array] | None) -> Any:
    """Each run's starting memory or notes: those that were `saved`, or else the plugin's own."""
    with blaming(role, type(plugin).__name__):
        starts = (plugin.start(Rng(key, 0, STARTS[role])) for key in keys.tolist())
        starts = (() if start is None else start for start in starts)
        example = next(starts)
        bank = banks.bank_for(plugin, example, len(keys), role, types)
        if saved is not None:
            banks.restore(plugin, bank, len(keys), role, saved, example)
        else:
            for lane, start in enumerate(itertools.chain([example], starts)):
                store(bank, lane, start, role)
    return bank


def _types(datasets: Mapping[str, Any]) -> dict[str, Any]:
    """A field that started as an int may have been recorded as a float."""
    return {
        path.removeprefix("snapshots/").removesuffix(suffix): dataset.dtype
        for path, dataset in datasets.items()
        for suffix in ("", "/value")
    }


def _blocks(log: History, run: int | None) -> Iterator[Transitions]:
    """Transitions with arrays of shape (step, run, …)."""
    runs, seen = log.pick_runs(run), ["observation", *["allowed"] * log.problem.restricted]

    def views(rows: Mapping[str, Array], prefix: str) -> dict[str, Array]:
        allowed = {"allowed": rows[f"{prefix}allowed"]} if log.problem.restricted else {}
        return {"observation": join(log.problem.observations, rows, f"{prefix}observation"), **allowed}

    cursor = EpisodeCursor(log, 0, runs, [path for name in seen for path in log.below(f"episodes/final_{name}")])
    last = {name: rows[None] for name, rows in views(log.read_many(log.below("runs"), runs), "runs/last_").items()}
    blocks = log.blocks([name for name in log.names if not name.startswith("info/")], run)
    for (span, block), (_, after) in itertools.pairwise(itertools.chain(blocks, [(range(0), last)])):
        yield link(runs.start, span, block, after, views(cursor.until(span.stop), "episodes/final_"))


def _room(problem: Problem, rows: int) -> dict[str, Array]:
    """The arrays in which `Hindsight` holds steps."""
    seen, masks = problem.observations, (rows if problem.restricted else 1, problem.mask_size)
    return {
        **{name: spaces.zeros(seen, rows) for name in ("observation", "next_observation")},
        **{name: np.ones(masks, np.uint8) for name in ("allowed", "next_allowed")},
        "action": spaces.zeros(problem.actions, rows),
        **{name: np.zeros(rows) for name in ("probability", "reward")},
        **{name: np.zeros(rows, np.uint8) for name in ("terminated", "truncated")},
    }


def _stretches(log: History, run: int | None, room: Mapping[str, Array], height: int) -> Iterator[range]:
    """Fill the room with one stretch of steps after another. A fork always starts a new one."""
    for block in _blocks(log, run):
        block = attrs.evolve(block, next_observation=spaces.nearest(log.problem.observations, block.next_observation))
        span, forks = block.steps, (fork.step for fork in log.header.forks)
        cuts = sorted({*span[::height], *(step for step in forks if step in span), span.stop})
        for start, stop in itertools.pairwise(cuts):
            for name, rows in room.items():
                if (values := getattr(block, name)) is not None:
                    lanes = rows.reshape(-1, height, *rows.shape[1:])
                    lanes[:, : stop - start] = values[start - span.start : stop - span.start].swapaxes(0, 1)
            yield range(start, stop)


def _require_comparable(loop: Hindsight, target: Target, logger: Policy, log: History) -> None:
    observation = load(loop.observation, 0)
    with blaming("policy", target.found.name), np.errstate(all="ignore"):
        ours = odds.has_density(target.policy, load(loop.target_memories, 0), observation)
        theirs = odds.has_density(logger, load(loop.memories, 0), observation) if loop.replayed else ours
    if ours != theirs:
        kinds = "takes particular actions", "draws from a continuum"
        raise InputError(
            f"No step can be used: {target.found.name} {kinds[ours]}, while the policy of {log.path} {kinds[theirs]}, "
            "and so never takes the same ones. Use a log whose policy is of the same kind."
        )


def _compiled(loop: Hindsight, target: Target, logger: Policy, agent: Agent) -> Any:
    from rlsim.compiler.program import Program

    def compiles(plugin: Any, bank: Any) -> bool:
        return plugin.compiled and not banks.is_foreign(bank)

    acting = compiles(logger, loop.memories)
    able = compiles(target.policy, loop.target_memories), acting, acting and compiles(agent, loop.notes)
    stages = dict(zip(STAGES, able, strict=True))
    program = Program(loop, "advance", stages, title := f"the evaluation of {target.found.name}")
    if causes := dict.fromkeys(cause for own in program.failures.values() for cause in own):
        errors.log.warning("%s", explanation(title, list(causes)))
    return program.bind(loop)


@contextlib.contextmanager
def _explained(loop: Hindsight, target: Target, log: History, first_run: int) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except Doubted:
        raise
    except Unstated:
        raise InputError(
            f"{target.found.name} gives no probabilities for its actions, so it cannot be evaluated."
        ) from None
    except Exception as error:
        where = f"in run {first_run + loop.cursor[0]} at step {loop.cursor[1]}"
        if isinstance(error, Astray):
            raise InputError(
                f"Replayed, the policy of {log.path} does not give the recorded probability {where}. "
                f"Has it changed since? {_ASSUME}"
            ) from None
        raise RunError(f"A plugin failed {where}: {describe(error)}.") from error


def review(log: History, run: int | None, target: Target, ledger: Any, replay: bool, interpret: bool) -> Any:
    """Enter every step of one run or all into the ledger, and return its books, which have a row for each run."""
    try:
        return _review(log, run, target, ledger, replay, interpret)
    except Doubted as doubt:
        why = str(doubt)
    books = _review(log, run, target, ledger, replay, interpret=True)
    errors.log.warning("%s", explanation(f"the evaluation of {target.found.name}", [f"In one step, {why}"]))
    return books


def _review(log: History, run: int | None, target: Target, ledger: Any, replay: bool, interpret: bool) -> Any:
    if not odds.states_chances(target.policy):
        raise InputError(
            f"{target.found.name} cannot be evaluated: it defines neither probability() nor probabilities()."
        )
    runs, header, problem = log.pick_runs(run), log.header, log.problem
    keys = run_keys(header.seed or 0, runs)

    def cast(step: int) -> tuple[Policy, Agent]:
        return _logger(log, step) if replay else (_AnyLogger(problem=problem), _Idle())

    logger, agent = cast(-1)
    inherited = read_snapshot(log, 0, runs, "snapshots/policy") if replay and header.origin else None
    learned = target.memory and {path: rows[np.array(runs) % len(rows)] for path, rows in target.memory.items()}
    height = max(1, _ROOM_BYTES // (step_bytes(header) * len(runs)))
    room, books = _room(problem, height * len(runs)), ledger.open(len(runs))
    lasting: dict[str, Any] = {
        "keys": keys,
        "lengths": log.lengths[runs.start : runs.stop].copy(),
        "target_memories": _bank(target.policy, "policy", keys, _types(learned or {}), learned),
        "memories": _bank(logger, "policy", keys, _types(log.columns), inherited),
        "notes": _bank(agent, "agent", keys, _types(log.columns), None),
        "books": books,
    }
    for steps in _stretches(log, run, room, height):
        forks = [fork for fork in header.forks if fork.step == steps.start]
        if forks or not steps.start:
            logger, agent = cast(steps.start)
            inquiry = odds.inquiry(target.policy, logger)
            loop = Hindsight(
                inquiry=inquiry,
                agent=learner(agent),
                ledger=ledger,
                replayed=replay,
                restricted=int(problem.restricted),
                forced_step=steps.start if any(fork.action is not None for fork in forks) else -1,
                height=height,
                cursor=np.zeros(2, np.int64),
                found=np.zeros(3),
                wanted=np.zeros(inquiry.size),
                offered=np.zeros(inquiry.size),
                **lasting,
                **room,
            )
            _require_comparable(loop, target, logger, log)
            advance = loop.advance if interpret else _compiled(loop, target, logger, agent)
        with _explained(loop, target, log, runs.start):
            advance(steps.start, steps.stop)
    return books
