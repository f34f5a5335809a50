"""The pluggy hooks by which a module offers its plugin. Hooks only register; none is called during a run."""

import pluggy

from rlsim.contract.agent import Agent
from rlsim.contract.environment import Environment
from rlsim.contract.policy import Policy

hookspec = pluggy.HookspecMarker("rlsim")
hookimpl = pluggy.HookimplMarker("rlsim")


@hookspec(firstresult=True)
def rlsim_environment() -> type[Environment] | None:
    """The class behind an entry point of the group `rlsim.environments`."""


@hookspec(firstresult=True)
def rlsim_policy() -> type[Policy] | None:
    """The class behind an entry point of the group `rlsim.policies`."""


@hookspec(firstresult=True)
def rlsim_agent() -> type[Agent] | None:
    """The class behind an entry point of the group `rlsim.agents`."""
