import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

import rlsim  # rlsim.gymnasium is imported on first use, so that this plugin can be listed without the extra
from rlsim import (
    AUTO,
    Auto,
    Environment,
    InputError,
    Outcome,
    Problem,
    Rng,
    argument,
    attached,
    hookimpl,
    options,
    setting,
)
from rlsim.scene import Moment, Scene

if TYPE_CHECKING:
    import rlsim.gymnasium


@attrs.define(eq=False)
class Session:
    """One run's Gymnasium environment, and what it last showed."""

    env: Any
    flatten: Callable[[Any], Any]
    unflatten: Callable[[Any], Any]
    observation: Any = None
    mask: list[Any] | None = None

    def __del__(self) -> None:
        self.env.close()


def _mask(env: Any, observation: Any, info: dict[str, Any]) -> Any:
    """The allowed actions, in any of the three places where environments put them, or None."""
    for place in info, observation:
        if isinstance(place, dict) and "action_mask" in place:
            return np.asarray(place["action_mask"]).ravel().tolist()
    return np.ravel(env.get_wrapper_attr("action_masks")()).tolist() if env.has_wrapper_attr("action_masks") else None


@attrs.frozen
class Gym(Environment):
    """Any Gymnasium environment, as gym:ID or gym:MODULE:ID. Unknown settings go to gymnasium.make."""

    id: str = argument("Gymnasium's name for it, such as FrozenLake-v1")
    time_limit: int | Auto = setting(AUTO, "steps in an episode; auto is the environment's own limit", at_least=1)
    masked: bool | Auto = setting(AUTO, "obey the environment's action mask; auto does if it gives one")
    info: list[str] = setting([], "the numeric keys of info to record")
    options: dict[str, Any] = options("keywords for gymnasium.make")
    make: Callable[..., Any] | None = attached()  # in place of an id: a function that returns the environment

    compiled = False

    def vet(self) -> None:
        rlsim.gymnasium.vet(self.id, self.options)

    def prepare(self) -> Self:
        named = self.id or (f"{getattr(self.make, '__name__', 'function')}()" if self.make else "")
        if not named:
            raise InputError("Name a Gymnasium environment after a colon, such as gym:FrozenLake-v1.")
        ready = attrs.evolve(self, id=named)
        has_mask = ready.probe[1]
        if self.masked is True and not has_mask:
            raise InputError(f"{named} gives no mask for Discrete actions, so masked=true cannot apply.")
        return attrs.evolve(ready, masked=has_mask if self.masked == AUTO else self.masked)

    def open(self) -> Session:
        """A new instance of the environment."""
        if not self.id.endswith("()"):
            # The engine checks every value, and applies a time limit that is set here.
            defaults = {"disable_env_checker": True} | ({} if self.time_limit == AUTO else {"max_episode_steps": -1})
            env = rlsim.gymnasium.make(self.id, **defaults | self.options)
        elif self.make:
            env = self.make(**self.options)
        else:
            raise InputError(f"This environment came from the function {self.id}. Pass it in Python, with plugins=.")
        if not hasattr(env, "has_wrapper_attr"):
            raise InputError(f"{self.id} must return one gymnasium.Env, not {type(env).__name__}.")
        bridge = rlsim.gymnasium
        return Session(env, bridge.flattener(env.observation_space), bridge.unflattener(env.action_space))

    @cached_property
    def probe(self) -> tuple[Problem, bool]:
        """The problem, and whether the environment masks its actions."""
        session = self.open()
        if self.make and self.open().env.unwrapped is session.env.unwrapped:
            raise InputError(f"{self.id} must make a new environment at each call, because each run needs its own.")
        limit = {} if self.time_limit == AUTO else {"time_limit": self.time_limit}
        problem = rlsim.gymnasium.problem_of(session.env, info=self.info, **limit)
        mask = _mask(session.env, *session.env.reset(seed=0))
        return problem, mask is not None and 0 < problem.choices == len(mask)

    def describe(self) -> Problem:
        return attrs.evolve(self.probe[0], restricted=self.masked is True)

    def reset(self, rng: Rng) -> Session:
        return self.restart(self.open(), rng)

    def restart(self, state: Session, rng: Rng) -> Session:
        observation, info = state.env.reset(seed=rng.seed() % 2**31)  # some libraries take no larger seed
        state.observation = state.flatten(observation)
        if self.masked:
            state.mask = _mask(state.env, observation, info)
        return state

    def step(self, state: Session, action: Any, rng: Rng) -> Outcome:
        observation, reward, terminated, truncated, info = state.env.step(state.unflatten(action))
        state.observation = state.flatten(observation)
        if self.masked:
            state.mask = _mask(state.env, observation, info)
        numbers = tuple([float(info.get(key, math.nan)) for key in self.info]) if self.info else ()
        return Outcome(state, reward, terminated, truncated, numbers)

    def observe(self, state: Session) -> Any:
        return state.observation

    def allowed(self, state: Session, action: int) -> bool:
        return state.mask is None or bool(state.mask[action])

    def draw(self, moment: Moment) -> Scene | None:
        env = moment.state.env
        pixels = rlsim.gymnasium.frame(env)
        return None if pixels is None else Scene.of_pixels(pixels, 1 / (env.metadata.get("render_fps") or 10))


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Gym
