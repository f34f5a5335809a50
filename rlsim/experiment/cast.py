"""An environment, a policy and an agent, built from settings and prepared for one another."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from rlsim.contract.agent import Agent
from rlsim.contract.environment import Environment
from rlsim.contract.errors import InputError, unknown
from rlsim.contract.plugin import defines
from rlsim.contract.policy import Policy, can_be_greedy
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Discrete
from rlsim.experiment.blame import blaming
from rlsim.experiment.discovery import Found, find
from rlsim.experiment.settings import former_values, route, settings_of, special, values_of


@attrs.frozen
class Cast:
    environment: Environment
    policy: Policy
    agent: Agent
    problem: Problem
    found: Mapping[str, Found]

    @property
    def title(self) -> str:
        return " + ".join(found.name for found in self.found.values())


def instantiate(found: Found, settings: Mapping[str, Any], **attached: Any) -> Any:
    """The plugin with those of the settings, keyed `role.name`, that are its own."""
    found.require_sound()
    declared, prefix = settings_of(found.cls), f"{found.role}."
    given = {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}
    if found.text is not None:
        given[str(special(found.cls, "argument"))] = found.text
    for name in given.keys() - declared.keys():
        raise unknown(f"setting of {found.name} called", name, declared)
    values = {name: setting.default for name, setting in declared.items() if setting.default is not attrs.NOTHING}
    if found.base is not None:
        values = {name: getattr(found.base, name) for name in declared}
        recorded = values_of(found.base)
        given = {name: value for name, value in given.items() if name not in recorded or value != recorded[name]}
    for name in declared.keys() - values.keys() - given.keys():
        if attrs.fields_dict(found.cls)[name].default is attrs.NOTHING:
            raise InputError(f"The {found.role} {found.name} has no default for {name}. Give it as {name}=VALUE.")
    # Defaults are converted too: 3 in place of 3.0 would be compiled apart.
    values = {name: declared[name].accept(value, found.name) for name, value in (values | given).items()}
    aliases = {field.name: field.alias for field in attrs.fields(found.cls)}
    values = {aliases[name]: value for name, value in values.items()} | attached
    with blaming(found.role, found.name):
        return found.cls(**values) if found.base is None else attrs.evolve(found.base, **values)


def prepared(found: Found, settings: Mapping[str, Any], trusted: bool = True, **attached: Any) -> Any:
    """Settings that come from a recording are not `trusted`."""
    if not trusted:
        settings = {**former_values(found.cls, found.role), **settings}
    plugin = instantiate(found, settings, **attached)
    with blaming(found.role, found.name):
        if not trusted:
            plugin.vet()
        ready = plugin.prepare()
        if not isinstance(ready, found.cls):
            raise TypeError("prepare() must return the plugin")
    return ready


def prepared_policy(found: Found, settings: Mapping[str, Any], problem: Problem, trusted: bool, frozen: bool) -> Policy:
    policy: Policy = prepared(found, settings, trusted, problem=problem, is_frozen=frozen)
    if policy.greedy and not can_be_greedy(policy):
        raise InputError(f"{found.name} cannot be greedy: it defines neither probabilities() nor likeliest().")
    return policy


def problem_of(found: Found, environment: Environment) -> Problem:
    with blaming(found.role, found.name):
        problem = environment.describe()
        if not isinstance(problem, Problem):
            raise TypeError("describe() must return a Problem")
    return attrs.evolve(problem, restricted=True) if defines(environment, "allowed") else problem


def assemble(found: Mapping[str, Found], settings: Mapping[str, Any], trusted: bool = True) -> Cast:
    environment = prepared(found["environment"], settings, trusted)
    problem = problem_of(found["environment"], environment)
    policy = prepared_policy(found["policy"], settings, problem, trusted, not found["agent"].cls.learns)
    agent = prepared(found["agent"], settings, trusted, problem=problem, policy=policy)
    return Cast(environment, policy, agent, problem, found)


def choose(
    environment: Any, policy: Any, agent: Any, given: Mapping[str, Any], own: Iterable[Found]
) -> dict[str, Found]:
    """The three plugins. Without an agent, the policy names one for the problem."""
    found = {"environment": find("environment", environment, own), "policy": find("policy", policy, own)}
    for one in found.values():
        one.require_sound()
    if agent is None:
        settings = route(given, {role: one.cls for role, one in found.items()}, strict=False)
        problem = Problem(actions=Discrete(2))  # stands in until it is known which settings are the environment's
        if not special(found["environment"].cls, "options"):
            problem = problem_of(found["environment"], prepared(found["environment"], settings))
        with blaming("policy", found["policy"].name):
            agent = instantiate(found["policy"], settings, problem=problem).default_agent()
    return found | {"agent": find("agent", agent, own)}
