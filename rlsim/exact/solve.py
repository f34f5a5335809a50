"""`rlsim.solve`."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from rlsim.contract.environment import Environment
from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.rng import run_keys
from rlsim.contract.rows import load, store
from rlsim.contract.spaces import Array, Discrete, zeros
from rlsim.engine.templates import Template
from rlsim.exact.dynamic_programming import best_actions, within_limit, without_limit
from rlsim.exact.model import Model, model_of
from rlsim.loading.discovery import PluginRef, find, gather
from rlsim.loading.plugin_errors import blaming
from rlsim.loading.plugin_set import prepared, problem_of
from rlsim.loading.settings import route
from rlsim.loading.values import integer, step_or_best
from rlsim.offpolicy.target import Target, policy_ref, target_for
from rlsim.runs.explain import action_probabilities
from rlsim.runs.recording import Recording


@attrs.frozen(eq=False)
class Solution:
    """`value` is that of an episode's start. The other fields have an entry for each state that can be reached."""

    value: float
    discount: float
    time_limit: int | None
    policy: str | None  # None for the best one
    states: list[Any] = attrs.field(repr=False)
    observations: list[Any] = attrs.field(repr=False)
    values: Array = attrs.field(repr=False)
    greedy: Array = attrs.field(repr=False)  # (state, action): whether no action is better by those values

    @property
    def is_hidden(self) -> bool:
        """Whether some states look alike that call for different actions, so that no policy may reach the optimum."""
        if self.policy:
            return False
        shared: dict[bytes, Array] = {}
        for observation, greedy in zip(self.observations, self.greedy, strict=True):
            key = np.asarray(observation, np.float32).tobytes()
            shared[key] = shared.get(key, greedy) & greedy
        return not np.array(list(shared.values())).any(axis=1).all()

    def __str__(self) -> str:
        who = f"The policy {self.policy} has" if self.policy else "The best policy has"
        measure = "an expected return" if self.discount == 1 else f"a value, discounted by {self.discount:g},"
        limit = f" within {self.time_limit:,} steps" if self.time_limit else ""
        hidden = " It sees more of the state than the observations show." if self.is_hidden else ""
        return (
            f"{who} {measure} of {self.value:,.7g}{limit}. Episodes pass through {len(self.states):,} states.{hidden}"
        )


def _as_seen(problem: Problem, observation: Any) -> Any:
    space = problem.observations
    if isinstance(space, Discrete):
        return int(observation)
    row = zeros(space, 1)
    store(row, 0, np.asarray(observation).astype(space.dtype), "observation")
    return load(row, 0)


def _probabilities(model: Model, problem: Problem, target: Target, run: int) -> Array:
    keys = run_keys((target.source.header.seed or 0) if target.source else 0, range(run, run + 1))
    memory = target.memory and {name: rows[run : run + 1] for name, rows in target.memory.items()}
    template = Template.of("policy", target.name, target.policy, int(keys[0]))
    if target.memory == {} and template.size:
        raise InputError(f"The recording holds no memory of {target.name}. Give that policy save() and load().")
    if memory and not all(map(len, memory.values())):
        raise InputError(f"The recording of {target.name} has no run {run}.")
    types = {name: rows.dtype for name, rows in (memory or {}).items()}
    held = load(template.started(keys, types, memory or None), 0)
    rows = []
    with blaming("policy", target.name):
        for observation, allowed in zip(model.observations, model.allowed.view(np.uint8), strict=True):
            rows.append(action_probabilities(target.policy, held, _as_seen(problem, observation), allowed))
            if rows[-1] is None:
                raise InputError(f"{target.name} does not know its actions' probabilities. Try greedy=true.")
    policy = np.array(rows)
    permitted = policy * model.allowed
    totals = permitted.sum(axis=1, keepdims=True)
    if not np.allclose(totals, 1, atol=1e-5) or not (policy >= 0).all():
        raise InputError(f"The probabilities of {target.name} do not add up to 1 over the allowed actions.")
    return np.asarray(permitted / totals)


def _solve(
    ref: PluginRef, environment: Environment, discount: float | None, target: Target | None = None, run: int = 0
) -> Solution:
    problem = problem_of(ref, environment)
    if problem.endless and discount in (None, 1):
        raise InputError(f"{ref.name} has no episodes, so its return has no end. Give `discount=` below 1.")
    try:
        with blaming("environment", ref.name):
            model = model_of(environment, problem)
        policy = _probabilities(model, problem, target, run) if target else None
        limit = problem.time_limit if discount is None else None
        discount = 1.0 if discount is None else discount
        values = within_limit(model, policy, limit) if limit else without_limit(model, policy, discount)
    except InputError as error:
        raise InputError(f"Cannot solve {ref.name}. {error}") from None
    starts = np.flatnonzero(model.starts)
    if not math.isfinite(value := float(model.starts[starts] @ values[starts])):
        raise InputError(
            "An episode may never end, so the return is infinite. Give a time limit, or `discount=` below 1."
        )
    greedy = best_actions(model, values, discount)
    name = target.name if target else None
    return Solution(value, discount, limit, name, model.states, model.observations, values, greedy)


def optimum_of(recording: Recording) -> float:
    """The best expected return of an episode, under the settings with which the recording ends."""
    experiment = recording.experiment
    return _solve(experiment.refs["environment"], experiment.plugins_at(recording.steps).environment, None).value


def solve(
    environment: Any,
    *,
    policy: Any = None,
    discount: float | None = None,
    run: int = 0,
    at: int | str | None = None,
    plugins: Any = (),
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> Solution:
    """The exact value of a finite problem: the expected return of an episode within its time limit.

    policy: judge this one, not the best: a recording, or a name, class or instance.
    discount: give the discounted value without a time limit instead.
    run, at: which of a recording's runs, and its memory before a step or at its "best".
    Settings, of the environment or the policy, are further keywords.
    """
    if discount is not None and not (isinstance(discount, int | float) and 0 <= discount <= 1):
        raise InputError(f"`discount=` must be from 0 to 1, not {discount!r}.")
    if policy is None and (at is not None or run):
        raise InputError("`run=` and `at=` pick from the recording given with `policy=`, so they need that too.")
    if (run := integer(run, "run")) < 0:
        raise InputError("Runs are numbered from 0.")
    given = {**(settings or {}), **more_settings}
    ref = find("environment", environment, gather(plugins))
    classes = {"environment": ref.cls} | ({} if policy is None else {"policy": policy_ref(policy, plugins).cls})
    routed = route(given, classes)
    made = prepared(ref, routed)
    if policy is None:
        return _solve(ref, made, discount)
    own = {key: value for key, value in routed.items() if key.startswith("policy.")}
    return _solve(ref, made, discount, target_for(problem_of(ref, made), policy, step_or_best(at), own, plugins), run)
