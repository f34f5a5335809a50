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
from rlsim.engine.compile_loop import Participant, compile_loop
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
from rlsim.runs.streaming import wide_transitions
from rlsim.runs.transitions import Transitions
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


def _pieces(recording: Recording, run: int | None, steps: range, rows: int) -> Iterator[Transitions]:
    """Of at most so many rows. A fork always starts a new one."""
    header = recording.header
    for block in wide_transitions(recording, run, steps):
        span = block.steps
        forks = (header.floor(fork.step) for fork in header.forks if fork.step in span)
        for start, stop in itertools.pairwise(sorted({*span[::rows], *forks, span.stop})):
            yield block.cut(slice(start - span.start, stop - span.start), range(start, stop))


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
        raise InputError(
            f"{target.name} gives no probabilities for its actions, so it cannot be evaluated. Try it with greedy=true."
        ) from None
    except Exception as error:
        where = f"in run {runs[loop.cursor[RUN]]} at step {loop.cursor[STEP]}"
        if isinstance(error, ProbabilityMismatch):
            raise InputError(
                f"Replayed, the policy of {recording.path} does not give the recorded probability {where}. "
                f"Has it changed since? {_ASSUME}"
            ) from None
        raise RunError(f"A plugin failed {where}: {describe(error)}.") from error


@attrs.frozen
class Weighing:
    """Some steps of one run or all, whole ticks of them, set against a target."""

    recording: Recording
    run: int | None
    steps: range
    target: Target
    replayed: bool
    interpret: bool

    @property
    def runs(self) -> range:
        return self.recording.pick_runs(self.run)

    @property
    def lengths(self) -> Array:
        return self.recording.lengths[self.runs.start : self.runs.stop].clip(max=self.steps.stop)

    def _loop(self, step: int, batched: Mapping[str, Any], **fields: Any) -> tuple[ReplayLoop, Any]:
        """For the plugins at work from a step on, with the function that advances it."""
        recording, target = self.recording, self.target
        plugins = {"target": (target.name, target.policy), **_behavior(recording, step, self.replayed)}
        roles = {role: Participant(name, plugin, batched[role]) for role, (name, plugin) in plugins.items()}
        query = query_for(target.policy, roles["policy"].plugin)
        forks = [fork for fork in recording.header.forks if recording.header.floor(fork.step) == step]
        loop = ReplayLoop(
            query=query,
            agent=learner(roles["agent"].plugin),
            replayed=self.replayed,
            restricted=bool(recording.problem.restricted),
            forced_step=next((fork.step for fork in forks if fork.action is not None), -1),
            copies=recording.envs,
            lengths=self.lengths,
            target_memories=batched["target"],
            memories=batched["policy"],
            notes=batched["agent"],
            cursor=np.zeros(2, np.int64),
            answers=np.zeros(3),
            target_probs=np.zeros(query.size),
            behavior_probs=np.zeros(query.size),
            **fields,
        )
        _require_comparable(loop, roles, recording)
        return loop, loop.advance if self.interpret else compile_loop(loop, STAGES, roles).bind(loop)

    def blocks(self, weights: Any) -> Iterator[tuple[Transitions, Array]]:
        """Transitions, and what `weights` makes of each, of shape (step, run, …). The next overwrites them."""
        recording, target, runs = self.recording, self.target, self.runs
        if not states_probabilities(target.policy):
            raise InputError(
                f"{target.name} cannot be evaluated: it defines neither probability() nor probabilities()."
            )
        keys = run_keys(recording.header.seed or 0, runs)
        batched = _starts(recording, runs, keys, target, self.replayed)
        row_bytes = (step_bytes(recording.header) + 8 * weights.width) * len(runs)
        rows = recording.header.ceiling(max(1, _BUFFER_BYTES // row_bytes))
        buffers: dict[str, Any] = {
            "steps": allocate_steps(recording.problem, rows * len(runs)),
            "given": np.zeros((rows * len(runs), 0 if target.probabilities is None else recording.problem.choices)),
            "results": np.zeros((rows * len(runs), weights.width)),
            "episodes": np.zeros((len(runs) * recording.envs, weights.width)),
        }
        first = 0 if self.replayed or not recording.problem.bandit else self.steps.start
        changes = {first, *(recording.header.floor(fork.step) for fork in recording.header.forks)}
        for piece in _pieces(recording, self.run, range(first, self.steps.stop), rows):
            span = piece.steps
            fill_steps(buffers["steps"], recording.problem, piece)
            if target.probabilities is not None:
                buffers["given"][: len(span)] = target.probabilities[span.start : span.stop]
            if span.start in changes:
                loop, advance = self._loop(span.start, batched, weights=weights, keys=keys, **buffers)
            results = buffers["results"].reshape(len(runs), rows, -1)[:, : len(span)].swapaxes(0, 1)
            results[:] = 0.0
            with _explained(loop, target, recording, runs):
                advance(span.start, span.stop)
            if (skipped := max(self.steps.start - span.start, 0)) < len(span):
                yield piece.cut(slice(skipped, None), span[skipped:]), results[skipped:]
