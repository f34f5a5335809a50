from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import attrs
import numpy as np

import rlsim  # rlsim.gymnasium is imported on first use, so that this plugin can be listed without the extra
from rlsim import (
    AUTO,
    Auto,
    Environment,
    InputError,
    KnownModel,
    Outcome,
    Problem,
    Rng,
    argument,
    attached,
    hookimpl,
    options,
    setting,
)
from rlsim.parts import variant
from rlsim.scene import Moment, Scene

if TYPE_CHECKING:
    import rlsim.gymnasium


_SEEDS = 2**31  # some libraries take no larger seed


class Session:
    """One run's Gymnasium environment, and what it last showed."""

    def __init__(self, make: Callable[[], Any], info: list[str], seed: int) -> None:
        bridge = rlsim.gymnasium
        self.generators = bridge.GlobalGenerators(seed)
        self.env = self.generators.call(make)
        bridge.seed_spaces(self.env, seed)
        self.flatten = bridge.flattener(self.env.observation_space, last=True)  # the engine checks the others
        self.unflatten = bridge.unflattener(self.env.action_space)
        self.masks = bridge.MaskReader(self.env.action_space, self.env)
        self.info = bridge.InfoReader(info)
        self.observation: Any = None
        self.mask: list[Any] = []

    def __del__(self) -> None:
        if hasattr(self, "env"):
            self.env.close()


@attrs.frozen
class Gym(Environment):
    """Any Gymnasium environment, as gym:ID or gym:MODULE:ID. Unknown settings go to gymnasium.make."""

    id: str = argument("Gymnasium's name for it, such as FrozenLake-v1")
    time_limit: int | Auto = setting(AUTO, "steps in an episode; auto is the environment's own limit", at_least=1)
    masked: bool | Literal["later"] | Auto = setting(
        AUTO, "obey the environment's action mask; auto does if a reset gives one, and later if only steps do"
    )
    info: list[str] = setting([], "the numeric keys of info to record")
    options: dict[str, Any] = options("keywords for gymnasium.make")
    make: Callable[..., Any] | None = attached()  # in place of an id: a function that returns the environment

    compiled = False

    def vet(self) -> None:
        rlsim.gymnasium.vet(self.id, self.options)

    def prepare(self) -> "Gym":
        named = self.id or (f"{getattr(self.make, '__name__', 'function')}()" if self.make else "")
        if not named:
            raise InputError("Name a Gymnasium environment after a colon, such as gym:FrozenLake-v1.")
        ready = attrs.evolve(self, id=named)
        has_mask = ready.probe[1]
        if self.masked is True and not has_mask:
            raise InputError(f"{named} gives no mask for its actions, so masked=true cannot apply.")
        if self.masked == AUTO and has_mask:
            ready = attrs.evolve(ready, masked=True)
        return variant(ready, MaskedGym) if ready.masked in (True, "later") else ready

    def open(self) -> Any:
        """A new instance of the environment."""
        if not self.id.endswith("()"):
            env = rlsim.gymnasium.make(self.id, **{"disable_env_checker": True} | self.options)  # the engine checks
        elif self.make:
            env = self.make(**self.options)
        else:
            raise InputError(f"This environment came from the function {self.id}. Pass it in Python, with plugins=.")
        if not hasattr(env, "has_wrapper_attr"):
            raise InputError(f"{self.id} must return one gymnasium.Env, not {type(env).__name__}.")
        if self.time_limit != AUTO:  # the engine applies it
            rlsim.gymnasium.lift_time_limits(env)
        return env

    @cached_property
    def probe(self) -> tuple[Problem, bool]:
        """The problem, and whether the environment masks its actions."""
        session = Session(self.open, self.info, seed=0)
        if self.make and Session(self.open, self.info, seed=0).env.unwrapped is session.env.unwrapped:
            raise InputError(f"{self.id} must make a new environment at each call, because each run needs its own.")
        limit = {} if self.time_limit == AUTO else {"time_limit": self.time_limit}
        problem = rlsim.gymnasium.problem_of(session.env, info=self.info, **limit)
        mask = session.masks.find(*session.generators.call(session.env.reset, seed=0))
        return problem, mask is not None and session.masks.size > 0

    def describe(self) -> Problem:
        return self.probe[0]

    def reset(self, rng: Rng) -> Session:
        seed = rng.seed() % _SEEDS
        return self.begin(Session(self.open, self.info, seed), seed)

    def restart(self, state: Session, rng: Rng) -> Session:
        return self.begin(state, rng.seed() % _SEEDS)

    def begin(self, state: Session, seed: int) -> Session:
        self.show(state, *state.generators.call(state.env.reset, seed=seed))
        return state

    def show(self, state: Session, observation: Any, info: dict[str, Any]) -> None:
        state.observation = state.flatten(observation)
        if info and self.masked == AUTO and state.masks.size and state.masks.find(None, info) is not None:
            raise InputError("it gives an action mask, but gave none at its first reset. Give masked=later")

    def step(self, state: Session, action: Any, rng: Rng) -> Outcome:
        action = state.unflatten(action)
        result = state.generators.call(state.env.step, action) if state.generators.needed else state.env.step(action)
        observation, reward, terminated, truncated, info = result
        self.show(state, observation, info)
        numbers = state.info.read(info, terminated or truncated) if self.info else ()
        reward = reward.item() if type(reward) is np.ndarray and reward.size == 1 else reward
        return Outcome(state, reward, terminated, truncated, numbers)

    def observe(self, state: Session) -> Any:
        return state.observation

    def vet_ending(self, states: Iterable[Session]) -> None:
        if complaint := rlsim.gymnasium.never_given(state.info for state in states):
            raise InputError(complaint)

    def known_model(self) -> KnownModel:
        return rlsim.gymnasium.known_model(self.open())

    def draw(self, moment: Moment) -> Scene | None:
        env = moment.state.env
        pixels = rlsim.gymnasium.frame(env)
        return None if pixels is None else Scene.of_pixels(pixels, 1 / (env.metadata.get("render_fps") or 10))


@attrs.frozen
class MaskedGym(Gym):
    def show(self, state: Session, observation: Any, info: dict[str, Any]) -> None:
        state.observation = state.flatten(observation)
        state.mask = state.masks.read(observation, info)

    def allowed(self, state: Session, action: int) -> bool:
        return bool(state.mask[action])


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Gym
