"""Finds the plugins with which one can be tried."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from rlsim.contract.environment import Environment, Outcome
from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Discrete
from rlsim.loading import discovery
from rlsim.loading.discovery import PluginRef
from rlsim.loading.plugin_set import PluginSet, assemble, choose, classes_of
from rlsim.loading.settings import route

_EXPLORER = "random"  # it reaches states that a learner would avoid


@attrs.frozen
class Corridor(Environment):
    """Has what a policy or agent may overlook: actions that are not allowed, true endings and a time limit."""

    def describe(self) -> Problem:
        return Problem(observations=Discrete(5), actions=Discrete(3), time_limit=12)

    def reset(self, rng: Rng) -> int:
        return int(rng.integers(2))

    def allowed(self, state: int, action: int) -> bool:
        return state + action > 0

    def step(self, state: int, action: int, rng: Rng) -> Outcome:
        place = state + action - 1
        return Outcome(place, reward=rng.uniform(-1.0, 0.0) + 5.0 * (place == 4), terminated=place == 4)


@attrs.frozen
class Pairing:
    """Three plugins that accept one another, and the settings under their full keys."""

    plugins: PluginSet
    settings: Mapping[str, Any]


def _built_in(role: str) -> list[PluginRef]:
    """Only rlsim's own, so that no other package is imported, or blamed for a fault."""
    entries = [entry for entry in discovery.installed(role) if discovery.package_of(entry)[0] == "rlsim"]
    return [discovery.load(role, entry) for entry in entries]


def _candidates(subject: PluginRef, chosen: Mapping[str, PluginRef]) -> Iterator[tuple[PluginRef, PluginRef]]:
    environments = [discovery.find("environment", Corridor), *_built_in("environment")]
    policies = _built_in("policy")
    if subject.role == "environment":
        policies.insert(0, discovery.find("policy", f"{_EXPLORER}@rlsim"))
    return itertools.product(
        [chosen["environment"]] if "environment" in chosen else environments,
        [chosen["policy"]] if "policy" in chosen else policies,
    )


def pairings(
    subject: PluginRef, partners: Mapping[str, PluginRef], settings: Mapping[str, Any], own: tuple[PluginRef, ...]
) -> list[Pairing]:
    """One for each kind of problem that the plugin accepts. Raises the first refusal if it accepts none."""
    chosen = {**partners, subject.role: subject}
    refusals = []
    found: dict[Any, Pairing] = {}
    for environment, policy in _candidates(subject, chosen):
        try:
            three = choose(environment, policy, chosen.get("agent"), settings, own)
            routed = route(settings, classes_of(three))
            plugins = assemble(three, routed)
        except InputError as error:
            refusals.append(error)
            continue
        problem = plugins.problem
        kind = type(problem.observations), type(problem.actions), problem.bandit
        found.setdefault(kind, Pairing(plugins, routed))
        if "environment" in chosen:
            break
    if not found:
        unnamed = [f"`{role}=`" for role in ("environment", "policy") if role not in chosen]
        hint = (
            f" To check it with a partner of your own, give {' or '.join(unnamed)}."
            if subject.role != "environment"
            else ""
        )
        raise InputError(f"{refusals[0]}{hint if unnamed else ''}")
    return list(found.values())
