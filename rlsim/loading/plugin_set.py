"""An environment, a policy and an agent, built from settings and prepared for one another."""

import difflib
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
from rlsim.loading.discovery import PluginRef, find, installed
from rlsim.loading.plugin_errors import blaming
from rlsim.loading.settings import former_values, kept_field, route, settings_of, special, values_of


@attrs.frozen
class PluginSet:
    environment: Environment
    policy: Policy
    agent: Agent
    problem: Problem
    refs: Mapping[str, PluginRef]

    @property
    def title(self) -> str:
        return " + ".join(ref.name for ref in self.refs.values())

    @property
    def data(self) -> dict[str, Any]:
        """The arrays that a recording must keep for the environment."""
        field = kept_field(type(self.environment))
        return dict(data.arrays) if field and (data := getattr(self.environment, field)) else {}

    @property
    def reports(self) -> dict[str, str]:
        """Each number that is recorded with an episode, and the role that holds it."""
        return {name: role for role in ("policy", "agent") for name in getattr(self, role).reports}


def instantiate(ref: PluginRef, settings: Mapping[str, Any], **attached: Any) -> Any:
    """The plugin with those of the settings, keyed `role.name`, that are its own."""
    ref.require_sound()
    declared = settings_of(ref.cls)
    prefix = f"{ref.role}."
    given = {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}
    if ref.text is not None:
        given[str(special(ref.cls, "argument"))] = ref.text
    for name in given.keys() - declared.keys():
        raise unknown(f"setting of {ref.name} called", name, declared)
    values = {name: setting.default for name, setting in declared.items() if setting.default is not attrs.NOTHING}
    if ref.base is not None:
        values = {name: getattr(ref.base, name) for name in declared}
        recorded = values_of(ref.base)
        given = {name: value for name, value in given.items() if name not in recorded or value != recorded[name]}
    for name in declared.keys() - values.keys() - given.keys():
        if attrs.fields_dict(ref.cls)[name].default is attrs.NOTHING:
            raise InputError(f"The {ref.role} {ref.name} has no default for {name}. Give it as {name}=VALUE.")
    # Defaults are converted too: 3 in place of 3.0 would be compiled apart.
    values = {name: declared[name].accept(value, ref.name) for name, value in (values | given).items()}
    aliases = {field.name: field.alias for field in attrs.fields(ref.cls)}
    values = {aliases[name]: value for name, value in values.items()} | attached
    if ref.data is not None and (field := kept_field(ref.cls)):
        values[field] = ref.data
    with blaming(ref.role, ref.name):
        return ref.cls(**values) if ref.base is None else attrs.evolve(ref.base, **values)


def prepared(ref: PluginRef, settings: Mapping[str, Any], trusted: bool = True, **attached: Any) -> Any:
    """Settings that come from a recording are not `trusted`."""
    if not trusted:
        settings = {**former_values(ref.cls, ref.role), **settings}
    plugin = instantiate(ref, settings, **attached)
    with blaming(ref.role, ref.name):
        if not trusted:
            plugin.vet()
        ready = plugin.prepare()
        if not isinstance(ready, ref.cls):
            raise TypeError("prepare() must return the plugin")
    return ready


def prepared_policy(
    ref: PluginRef, settings: Mapping[str, Any], problem: Problem, trusted: bool, frozen: bool
) -> Policy:
    policy: Policy = prepared(ref, settings, trusted, problem=problem, is_frozen=frozen)
    if policy.greedy and not can_be_greedy(policy):
        raise InputError(f"{ref.name} cannot be greedy: it defines neither probabilities() nor likeliest().")
    return policy


def problem_of(ref: PluginRef, environment: Environment) -> Problem:
    with blaming(ref.role, ref.name):
        problem = environment.describe()
        if not isinstance(problem, Problem):
            raise TypeError("describe() must return a Problem")
    return attrs.evolve(problem, restricted=True) if defines(environment, "allowed") else problem


def classes_of(refs: Mapping[str, PluginRef]) -> dict[str, type]:
    return {role: ref.cls for role, ref in refs.items()}


def usual_settings(policy: str, agent: Any) -> dict[str, Any]:
    """The defaults that an agent's class gives to the policy of a name."""
    own = agent.policy_settings if policy == agent.usual_policy else {}
    return {f"policy.{name}": value for name, value in own.items()}


def assemble(
    refs: Mapping[str, PluginRef], settings: Mapping[str, Any], trusted: bool = True, envs: int = 1
) -> PluginSet:
    if refs["policy"].base is None:
        settings = {**usual_settings(refs["policy"].name, refs["agent"].cls), **settings}
    environment = prepared(refs["environment"], settings, trusted)
    problem = problem_of(refs["environment"], environment)
    policy = prepared_policy(refs["policy"], settings, problem, trusted, not refs["agent"].cls.learns)
    agent = prepared(refs["agent"], settings, trusted, problem=problem, policy=policy, envs=envs)
    if envs > 1 and agent.per_env is None and agent.learns:
        raise InputError(
            f"The agent {refs['agent'].name} might mix up the steps of {envs} environments. Name the fields of its "
            'notes that follow a trajectory, as in per_env = ("trace",), or write per_env = () if none does.'
        )
    return PluginSet(environment, policy, agent, problem, refs)


def find_policy(given: Any, own: Iterable[PluginRef]) -> tuple[PluginRef, PluginRef | None]:
    """The policy of a name, or else the usual policy of the agent of that name, and that agent."""
    try:
        return find("policy", given, own), None
    except InputError as error:
        try:
            agent = find("agent", given, own)
        except InputError:
            close = difflib.get_close_matches(str(given), [entry.name for entry in installed("agent")], 1)
            raise (InputError(f"{error} Or did you mean the agent {close[0]}?") if close else error) from None
    agent.require_sound()
    if agent.cls.usual_policy is None:
        raise InputError(
            f"{agent.name} is an agent with no usual policy. Name a policy, and give `agent={agent.name!r}`."
        )
    return find("policy", agent.cls.usual_policy, own), agent


def choose(
    environment: Any, policy: Any, agent: Any, given: Mapping[str, Any], own: Iterable[PluginRef]
) -> dict[str, PluginRef]:
    """The three plugins. Without an agent, the policy names one for the problem."""
    refs = {"environment": find("environment", environment, own)}
    refs["policy"], implied = find_policy(policy, own)
    for one in refs.values():
        one.require_sound()
    if agent is None and implied:
        return refs | {"agent": implied}
    if agent is None:
        settings = route(given, classes_of(refs), strict=False)
        problem = Problem(actions=Discrete(2))  # stands in until it is known which settings are the environment's
        if not special(refs["environment"].cls, "options"):
            problem = problem_of(refs["environment"], prepared(refs["environment"], settings))
        with blaming("policy", refs["policy"].name):
            agent = instantiate(refs["policy"], settings, problem=problem).default_agent()
    return refs | {"agent": find("agent", agent, own)}
