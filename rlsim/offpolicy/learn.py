"""Trains a policy from a log alone."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.compiler.context import Doubted
from rlsim.contract.agent import learner
from rlsim.contract.errors import InputError, RunError
from rlsim.contract.policy import can_be_greedy
from rlsim.contract.rng import run_keys
from rlsim.contract.rows import DtypeMismatch
from rlsim.contract.spaces import Array
from rlsim.engine.buffers import allocate_steps, fill_steps
from rlsim.engine.compile_loop import Participant, compile_loop, in_python_if_doubted
from rlsim.engine.failures import wider_types
from rlsim.engine.templates import Template
from rlsim.loading.discovery import PluginRef, find, gather
from rlsim.loading.plugin_errors import blaming, describe
from rlsim.loading.plugin_set import classes_of, find_policy, instantiate, prepared, prepared_policy, usual_settings
from rlsim.loading.settings import route
from rlsim.loading.values import Count, count, optional_count
from rlsim.offpolicy.learning_loop import LearningLoop
from rlsim.offpolicy.overlap import learned_from
from rlsim.runs.experiment import plugin_record
from rlsim.runs.picking import pick_ticks
from rlsim.runs.recording import Recording, Source
from rlsim.runs.streaming import wide_transitions
from rlsim.storage.format import SNAPSHOTS, plugin_datasets, step_bytes
from rlsim.storage.header import MOST_SEED, Header, libraries
from rlsim.storage.lock import write_lock
from rlsim.storage.log_writer import LogWriter
from rlsim.storage.publish import new_recording

_BUFFER_BYTES = 4 << 20
_MOST_STEPS_AT_ONCE = 4096  # so that Ctrl-C is soon noticed
_MOST_PASSES = 1000  # by default


def _plugins(log: Recording, policy: Any, agent: Any, given: Mapping[str, Any]) -> dict[str, tuple[PluginRef, Any]]:
    own = gather(log.plugins)
    acts, implied = find_policy(policy, own)
    if agent is None and not implied:
        with blaming("policy", acts.name):
            unprepared = instantiate(acts, route(given, {"policy": acts.cls}, strict=False), problem=log.problem)
            agent = unprepared.default_agent()
    learns = implied if agent is None and implied else find("agent", agent, own)
    learns.require_sound()
    defaults = usual_settings(acts.name, learns.cls) if acts.base is None else {}
    defaults |= {f"agent.{name}": value for name, value in learns.cls.log_settings.items() if learns.base is None}
    settings = defaults | route(given, classes_of({"policy": acts, "agent": learns}))
    ready = prepared_policy(acts, settings, log.problem, trusted=True, frozen=False)
    teacher = prepared(learns, settings, problem=log.problem, policy=ready)
    if not teacher.is_off_policy():
        sound = "linucb, or eg" if log.problem.bandit else "q-learning, dqn with n_step=1, or sac"
        raise InputError(
            f"The agent {learns.name} cannot learn from a log. As it is set, it would take another policy's actions "
            f"for its own, or learn nothing of what follows them. Try {sound}."
        )
    return {"policy": (acts, ready), "agent": (learns, teacher)}


@attrs.frozen
class _Training:
    log: Recording
    run: int | None
    steps: range
    passes: int
    plugins: dict[str, tuple[PluginRef, Any]]
    seed: int

    def _feed(self, loop: LearningLoop, advance: Any) -> None:
        """Each step stands alone, as if it had been cut short, so the steps of several runs and copies can mix."""
        rows = len(loop.steps.reward)
        for _ in range(self.passes):
            for block in wide_transitions(self.log, self.run, self.steps):
                played = ~np.isnan(block.reward)
                flat = block.cut(played, range(np.count_nonzero(played)))
                for first in flat.steps[::rows]:
                    piece = flat.cut((slice(first, first + rows), None), flat.steps[first : first + rows])
                    fill_steps(loop.steps, self.log.problem, piece)
                    loop.steps.truncated[:] = not self.log.problem.bandit
                    advance(0, len(piece))

    def memory(self, interpret: bool, types: Mapping[str, Any]) -> dict[str, Array]:
        """As a snapshot holds it."""
        keys = run_keys(self.seed, range(1))
        templates = {role: Template.of(role, ref.name, one, int(keys[0])) for role, (ref, one) in self.plugins.items()}
        batched = {role: template.started(keys, types) for role, template in templates.items()}
        if not templates["policy"].can_save(batched["policy"]):
            raise InputError("What is learned could not be kept. Give the policy save() and load().")
        rows = max(1, min(_MOST_STEPS_AT_ONCE, _BUFFER_BYTES // step_bytes(self.log.header)))
        loop = LearningLoop(
            agent=learner(self.plugins["agent"][1]),
            restricted=bool(self.log.problem.restricted),
            keys=keys,
            memories=batched["policy"],
            notes=batched["agent"],
            steps=allocate_steps(self.log.problem, rows),
            learned=np.zeros(1, np.int64),
        )
        roles = {role: Participant(one.name, one.plugin, batched[role]) for role, one in templates.items()}
        advance = loop.advance if interpret else compile_loop(loop, {"learn": ["agent", "policy"]}, roles).bind(loop)
        try:
            with np.errstate(all="ignore"):
                self._feed(loop, advance)
        except (Doubted, InputError):
            raise
        except Exception as error:
            if isinstance(error, DtypeMismatch) and (wider := wider_types(error, batched)):
                return self.memory(interpret, {**types, **wider})
            raise RunError(
                f"The agent {roles['agent'].name} failed after {loop.learned[0]:,} steps: {describe(error)}."
            ) from error
        return templates["policy"].save(batched["policy"], 1)


def learn(
    log: Source,
    policy: Any,
    *,
    out: str | os.PathLike[str],
    agent: Any = None,
    run: int | None = None,
    steps: slice | range | str | None = None,
    passes: Count = None,
    seed: int | str = 0,
    force: bool | None = False,
    interpret: bool = False,
    plugins: Any = (),
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> Recording:
    """Train a policy from logged steps alone. The result is a recording that holds it, and no steps.

    policy, agent, and the settings are as in `run`. The agent must be one that can learn from another policy's actions.
    run, steps: learn from only this run of the log, or only a slice of its steps.
    passes: how often to go through them; by default the agent says.
    """
    recording = Recording(log, plugins)
    picked = pick_ticks(recording, steps, run)
    chosen = _plugins(recording, policy, agent, {**(settings or {}), **more_settings})
    wanted = math.ceil(chosen["agent"][1].log_steps / (len(picked) * len(recording.pick_runs(run))))
    passes = optional_count(passes, "passes") or min(max(wanted, 1), _MOST_PASSES)
    training = _Training(recording, run, picked, passes, chosen, count(seed, "seed", 0, MOST_SEED))
    with write_lock(Path(out), bool(force), [recording.path]) as lock:
        memory = in_python_if_doubted(lambda mode: training.memory(mode, {}), interpret, "learning from the log")
        acts, ready = chosen["policy"]
        header = Header(
            problem=recording.problem,
            runs=1,
            policy=plugin_record(acts, attrs.evolve(ready, greedy=can_be_greedy(ready))),
            agent=plugin_record(*chosen["agent"]),
            seed=training.seed,
            libraries=libraries(),
            learned_from=learned_from(recording, run, picked, passes),
        )
        with new_recording(lock, Path(out), header, plugin_datasets(header, {}, memory, {})) as writer:
            writer.append(
                SNAPSHOTS, {"step": np.zeros(1, np.int64), **{name: one[None] for name, one in memory.items()}}
            )
            LogWriter(header).commit(writer, final=True)
    return Recording(out, [ref for ref, _ in chosen.values()])
