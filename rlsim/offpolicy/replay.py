"""Goes through a recording again with the policy that acted and a fixed target."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from rlsim.compiler.context import Doubted
from rlsim.contract.agent import learner
from rlsim.contract.errors import InputError, RunError
from rlsim.contract.policy import Policy
from rlsim.contract.rng import run_keys
from rlsim.contract.rows import load
from rlsim.contract.spaces import Array
from rlsim.engine.buffers import allocate_steps, fill_steps
from rlsim.engine.compile_loop import Participant, compile_loop, warn_interpreted
from rlsim.engine.templates import Template
from rlsim.loading.discovery import find, gather
from rlsim.loading.plugin_errors import blaming, describe
from rlsim.loading.plugin_set import prepared, prepared_policy
from rlsim.offpolicy.loop import RUN, STAGES, STEP, MissingProbability, ProbabilityMismatch, ReplayLoop
from rlsim.offpolicy.probabilities import has_density, query_for, states_probabilities
from rlsim.offpolicy.target import Target
from rlsim.runs.experiment import find_recorded
from rlsim.runs.planning import for_runs
from rlsim.runs.recording import Recording
from rlsim.storage.format import step_bytes

_BUFFER_BYTES = 4 << 20
_ASSUME = "If it could always take every action that the target takes, say so with `assume_support=True`."


@attrs.frozen
class _AnyPolicy(Policy):
    """Stands in for a behavior policy that is taken on trust."""

    def probability(self, memory: Any, observation: Any, allowed: Array, action: Any) -> float:
        return 1.0


def _behavior(recording: Recording, step: int, replayed: bool) -> dict[str, tuple[str, Any]]:
    """The names and plugins of the policy and the agent that were at work at a step."""
    problem = recording.problem
    if not replayed:
        frozen = find("agent", "frozen@rlsim")
        return {"policy": ("any", _AnyPolicy(problem=problem)), "agent": (frozen.name, frozen.cls())}
    recorded = recording.header.plugins
    settings = recording.header.settings(step)
    try:
        if not {"policy", "agent"} <= recorded.keys():
            raise InputError("It was recorded from another program's loop.")
        own = gather(recording.plugins)
        acts, learns = (find_recorded(role, recorded[role], own, str(recording.path)) for role in ("policy", "agent"))
        policy = prepared_policy(acts, settings, problem, trusted=False, frozen=not learns.cls.learns)
        if not states_probabilities(policy):
            raise InputError(f"{acts.name} defines neither probability() nor probabilities().")
        agent = prepared(learns, settings, trusted=False, problem=problem, policy=policy, envs=recording.envs)
    except InputError as error:
        raise InputError(f"The policy of {recording.path} cannot be replayed. {error} {_ASSUME}") from None
    return {"policy": (acts.name, policy), "agent": (learns.name, agent)}


def _starts(recording: Recording, runs: range, keys: Array, target: Target, replayed: bool) -> dict[str, Any]:
    """The batched memories and notes that the target, the policy and the agent start with."""
    learned = None if target.memory is None else for_runs(target.memory, runs)
    types = {name: rows.dtype for name, rows in (learned or {}).items()}
    starts = {"target": Template.of("policy", target.name, target.policy, keys[0]).started(keys, types, learned)}
    for role, (name, plugin) in _behavior(recording, -1, replayed).items():
        inherits = role == "policy" and replayed and recording.header.origin
        inherited = recording.reader.snapshot(0, runs, role) if inherits else None
        starts[role] = Template.of(role, name, plugin, keys[0]).started(
            keys, recording.reader.snapshot_types, inherited, recording.envs
        )
    return starts


def _spans(recording: Recording, run: int | None, steps: Any, rows: int) -> Iterator[range]:
    """Fill `steps` with one span after another. A fork always starts a new one."""
    for block in recording.wide_transitions(run):
        span = block.steps
        cuts = sorted(
            {
                *span[::rows],
                *(recording.header.floor(fork.step) for fork in recording.header.forks if fork.step in span),
                span.stop,
            }
        )
        for start, stop in itertools.pairwise(cuts):
            fill_steps(steps, recording.problem, block, slice(start - span.start, stop - span.start))
            yield range(start, stop)


def _require_comparable(loop: ReplayLoop, roles: Mapping[str, Participant], recording: Recording) -> None:
    observation = load(loop.steps.observation, 0)
    target, behavior = roles["target"], roles["policy"]
    with blaming("policy", target.name), np.errstate(all="ignore"):
        ours = has_density(target.plugin, load(target.batched, 0), observation)
        theirs = has_density(behavior.plugin, load(behavior.batched, 0), observation) if loop.replayed else ours
    if ours != theirs:
        kinds = "takes particular actions", "draws from a continuum"
        raise InputError(
            f"No step can be used: {target.name} {kinds[ours]}, while the policy of {recording.path} {kinds[theirs]}, "
            "and so never takes the same ones. Use a log whose policy is of the same kind."
        )


@contextlib.contextmanager
def _explained(loop: ReplayLoop, target: Target, recording: Recording, runs: range) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except Doubted:
        raise
    except MissingProbability:
        raise InputError(f"{target.name} gives no probabilities for its actions, so it cannot be evaluated.") from None
    except Exception as error:
        where = f"in run {runs[loop.cursor[RUN]]} at step {loop.cursor[STEP]}"
        if isinstance(error, ProbabilityMismatch):
            raise InputError(
                f"Replayed, the policy of {recording.path} does not give the recorded probability {where}. "
                f"Has it changed since? {_ASSUME}"
            ) from None
        raise RunError(f"A plugin failed {where}: {describe(error)}.") from error


def _accumulate(
    recording: Recording, run: int | None, target: Target, accumulator: Any, replayed: bool, interpret: bool
) -> Any:
    runs = recording.pick_runs(run)
    keys = run_keys(recording.header.seed or 0, runs)
    batched = _starts(recording, runs, keys, target, replayed)
    rows = recording.header.ceiling(max(1, _BUFFER_BYTES // (step_bytes(recording.header) * len(runs))))
    steps = allocate_steps(recording.problem, rows * len(runs))
    sums = accumulator.allocate(len(runs), recording.envs)
    for span in _spans(recording, run, steps, rows):
        forks = [fork for fork in recording.header.forks if recording.header.floor(fork.step) == span.start]
        if forks or span.start == 0:
            plugins = {"target": (target.name, target.policy), **_behavior(recording, span.start, replayed)}
            roles = {role: Participant(name, plugin, batched[role]) for role, (name, plugin) in plugins.items()}
            query = query_for(target.policy, roles["policy"].plugin)
            loop = ReplayLoop(
                query=query,
                agent=learner(roles["agent"].plugin),
                accumulator=accumulator,
                replayed=replayed,
                restricted=bool(recording.problem.restricted),
                forced_step=next((fork.step for fork in forks if fork.action is not None), -1),
                copies=recording.envs,
                keys=keys,
                lengths=recording.lengths[runs.start : runs.stop].copy(),
                target_memories=batched["target"],
                memories=batched["policy"],
                notes=batched["agent"],
                sums=sums,
                steps=steps,
                cursor=np.zeros(2, np.int64),
                answers=np.zeros(3),
                target_probs=np.zeros(query.size),
                behavior_probs=np.zeros(query.size),
            )
            _require_comparable(loop, roles, recording)
            advance = loop.advance if interpret else compile_loop(loop, STAGES, roles).bind(loop)
        with _explained(loop, target, recording, runs):
            advance(span.start, span.stop)
    return sums


def accumulate(
    recording: Recording, run: int | None, target: Target, accumulator: Any, replayed: bool, interpret: bool
) -> Any:
    """Add every step of one run or all to the accumulator, and return its sums, which have a row for each run."""
    if not states_probabilities(target.policy):
        raise InputError(f"{target.name} cannot be evaluated: it defines neither probability() nor probabilities().")
    try:
        return _accumulate(recording, run, target, accumulator, replayed, interpret)
    except Doubted as doubt:
        why = str(doubt)
    sums = _accumulate(recording, run, target, accumulator, replayed, interpret=True)
    warn_interpreted(f"the evaluation of {target.name}", [f"In one step, {why}"])
    return sums
