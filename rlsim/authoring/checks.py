"""The contract as checks. Each returns nothing if it holds, and otherwise says what to change."""

import logging
import logging.handlers

import numpy as np

from rlsim.authoring.trial import Failed, Skipped, Trial, difference, field_that_differs, final
from rlsim.contract import spaces
from rlsim.contract.agent import learner
from rlsim.contract.errors import InputError, RunError, logger
from rlsim.contract.plugin import HELD
from rlsim.contract.rng import AGENT, run_keys
from rlsim.engine.buffers import allocate_steps, fill_steps
from rlsim.engine.loop import learn_from, load_step
from rlsim.engine.templates import Template, as_recorded
from rlsim.runs.resimulation import resimulation_at
from rlsim.runs.streaming import wide_transitions

_ROUNDING = 1e-5  # `math` and NumPy may round otherwise when compiled, and observations are float32
_KEEP = "Keep all that changes in the {held}, not in a global, a class attribute, a setting or a cached_property."


def _keep(trial: Trial) -> str:
    return _KEEP.format(held=HELD[trial.role])


def runs(trial: Trial) -> None:
    try:
        _ = trial.reference
    except (InputError, RunError) as error:
        refuse = " If it is not meant for such a pairing, raise InputError in prepare()."
        raise Failed(f"{error}{refuse * (trial.role != 'environment')}") from None


def within_spaces(trial: Trial) -> None:
    """The engine refuses a bad action or Discrete observation in any run. This adds what it lets pass."""
    if trial.role != "environment":
        return
    problem = trial.reference.problem
    space = problem.observations
    names = spaces.element_names(problem.observations)
    bounds = np.array([(element.low, element.high) for element in space.elements]).T
    low, high = bounds if spaces.is_integer(space) else bounds.astype(space.dtype)  # rounded as the values are
    for run in range(trial.reference.runs):
        steps = trial.reference.transitions(run, flat=True)
        for observations in (one.reshape(len(steps), -1) for one in (steps.observation, steps.next_observation)):
            for step, element in np.argwhere((observations < low) | (observations > high))[:1]:
                raise Failed(
                    f"At step {step}, the observation's {names[element] or element} is "
                    f"{observations[step, element]!s}, outside {low[element]:g} to {high[element]:g}. "
                    "Widen the Dimension in describe(), or clip it."
                )
        if problem.binary_rewards and not np.isin(steps.reward, (0, 1)).all():
            raise Failed("A reward is neither 0 nor 1. Remove binary_rewards from the Problem.")
        if problem.endless and (steps.terminated | steps.truncated).any():
            raise Failed("An episode ends, but the Problem is endless. Give it endless=False in describe().")


def determinism(trial: Trial) -> None:
    if found := difference(trial.reference, trial.record()):
        raise Failed(
            f"In two runs with one seed, {found}. Draw only from `rng`, not from random, np.random or the clock, and "
            f"seed other libraries with rng.seed(). {_keep(trial)}"
        )


def hidden_state(trial: Trial) -> None:
    if found := difference(trial.record(runs=1), trial.reference):
        raise Failed(f"With a run alone and beside another, {found}, so the runs share something. {_keep(trial)}")


def rebuilt_memory(trial: Trial) -> None:
    """Folds `learn` over the recorded steps, without ever calling `act`."""
    plugins = trial.fresh_plugins()
    keys = run_keys(trial.seed, range(1))
    types = as_recorded(trial.reference.reader.snapshot_types)
    policy, agent = (
        Template.of(role, plugins.refs[role].name, getattr(plugins, role), keys[0]) for role in ("policy", "agent")
    )
    memory = policy.started(keys, types)
    notes = agent.started(keys, types)
    if not policy.can_save(memory):
        raise Skipped("the memory holds a foreign object; define save() and load() to have it checked")
    for block in wide_transitions(trial.reference, 0):
        steps = allocate_steps(plugins.problem, len(block))
        fill_steps(steps, plugins.problem, block)
        for row, number in enumerate(block.steps):
            step = load_step(steps, row, plugins.problem.restricted)
            learn_from(step, learner(plugins.agent), notes, memory, 0, 0, trial.rng(number, AGENT))
    if field := field_that_differs(policy.save(memory, 1), final(trial.reference)):
        raise Failed(
            f"Learning from the recorded steps alone does not rebuild {field}. act() and probabilities() must change "
            "neither memory nor observation, and must leave nothing for learning to use: move that into learn()."
        )


def resumed(trial: Trial) -> None:
    half = trial.record(steps=trial.steps // 2 + 1)
    runs = range(half.runs)
    with resimulation_at(half.reader, half.experiment, half.steps, runs) as again:  # from its last snapshot
        simulation = again.simulation
        while simulation.step < trial.steps:
            simulation.advance(trial.steps)
        ending = {path: rows[:1] for path, rows in simulation.snapshot().items()}
    if field := field_that_differs(ending, final(trial.reference)):
        raise Failed(
            f"Resumed at step {half.steps} and run straight through, {field} ends up different. {_keep(trial)} "
            "If there is a save(), it must return everything that load() needs."
        )


def compiled(trial: Trial) -> None:
    if not getattr(trial.pairing.plugins, trial.role).compiled:
        raise Skipped("it declares compiled = False")
    warnings = logging.handlers.BufferingHandler(100)
    warnings.setLevel(logging.WARNING)
    logger.addHandler(warnings)
    try:
        recording = trial.record(interpret=False)
    finally:
        logger.removeHandler(warnings)
    if found := difference(recording, trial.reference, _ROUNDING):
        raise Failed(
            f"Compiled and interpreted, {found}. Compiled code reads each global and property only once, and may "
            "round differently: use rlsim.math."
        )
    for record in warnings.buffer:
        if "which is slower" in (message := record.getMessage()):
            raise Skipped(" ".join(message.split()).rstrip("."))
