"""The states that an environment can reach, and what each action leads to."""

import array
import copy
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from rlsim.contract.environment import Environment, KnownModel
from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Discrete, is_integer
from rlsim.engine import trees
from rlsim.exact.branching import BranchingRng

MOST_STATES = 250_000
MOST_TRANSITIONS = 3_000_000

Outcomes = Iterable[tuple[float, Any]]  # each with its chance. One begins with its state, reward and whether it ends.


@attrs.frozen(eq=False)
class Model:
    """A state and an action make a pair, whose number is state · actions + action."""

    states: list[Any]
    observations: list[Any]
    starts: Array  # the chance of each state
    allowed: Array  # (state, action)
    rewards: Array  # (state, action): the expected one
    endings: Array  # (state, action): the chance that the episode ends
    transitions: Any  # a sparse matrix (pair, next state) of the chances of going on


def _is_plain(state: Any) -> bool:
    """Whether it can be a key as it is, and cannot be changed."""
    if isinstance(state, tuple):
        return all(map(_is_plain, state))
    return isinstance(state, int | float | str | np.generic | frozenset | None)


def _contents(state: Any) -> Hashable:
    arrays = [np.asarray(leaf) for _, leaf in trees.leaves(state)]
    if any(one.dtype == object for one in arrays):
        raise InputError("Its state holds a foreign object, so states cannot be told apart. Use numbers and arrays.")
    return tuple((one.astype(float) + 0.0).tobytes() if one.dtype.kind in "biuf" else one.tobytes() for one in arrays)


def _too_large(what: str) -> InputError:
    return InputError(
        f"It has over {what}, which is the most that can be solved. Make it smaller, leave counters out of its state, "
        "or estimate the value with `rlsim run`."
    )


def _explore(
    starts: list[tuple[float, Any]],
    actions: int,
    mask_of: Callable[[Any], Any] | None,
    outcomes_of: Callable[[Any, int], Outcomes],
    observe: Callable[[Any], Any],
) -> Model:
    plain = all(_is_plain(state) for _, state in starts)
    states: list[Any] = []
    numbers: dict[Any, int] = {}

    def number_of(state: Any) -> int:
        number = numbers.setdefault(state if plain else _contents(state), len(states))
        if number == len(states):
            if number == MOST_STATES:
                raise _too_large(f"{MOST_STATES:,} states")
            states.append(state)
        return number

    first = [number_of(state) for _, state in starts]
    masks = []
    rows = array.array("d")  # for each outcome: its pair, its next state or -1, its chance and its reward
    for number, state in enumerate(states):  # which grows
        masks.append(mask := mask_of(state) if mask_of else (True,) * actions)
        for action in range(actions):
            for chance, outcome in outcomes_of(state, action) if mask[action] else ():
                after = -1 if outcome[2] or outcome[3] else number_of(outcome[0])
                rows.extend((number * actions + action, after, chance, outcome[1]))
        if len(rows) > 4 * MOST_TRANSITIONS:
            raise _too_large(f"{MOST_TRANSITIONS:,} transitions")

    pairs, following, chances, rewards = np.frombuffer(rows).reshape(-1, 4).T
    pairs = pairs.astype(np.int64)
    allowed = np.array(masks, bool)
    if not (allowed.any(axis=1).all() and np.isfinite(rewards).all()):
        raise InputError("It reaches a state that allows no action, or gives a reward that is not finite.")
    goes_on = following >= 0
    places = pairs[goes_on], following[goes_on].astype(np.int64)
    return Model(
        states=states,
        observations=list(map(observe, states)),
        starts=np.bincount(first, [chance for chance, _ in starts], len(states)),
        allowed=allowed,
        rewards=np.bincount(pairs, chances * rewards, allowed.size).reshape(allowed.shape),
        endings=np.bincount(pairs, chances * ~goes_on, allowed.size).reshape(allowed.shape),
        transitions=sparse.csr_array((chances[goes_on], places), shape=(allowed.size, len(states))),
    )


def _from_known(known: KnownModel, problem: Problem) -> Model:
    if problem.restricted and known.allowed is None:
        raise InputError("Its table does not say which actions are allowed. Give masked=false.")

    def outcomes_of(state: int, action: int) -> Outcomes:
        return [(chance, (*outcome, False)) for chance, *outcome in known.outcomes[state][action] if chance]

    starts = [(chance, state) for state, chance in enumerate(known.starts) if chance]
    return _explore(starts, problem.choices, known.allowed if problem.restricted else None, outcomes_of, int)


def model_of(environment: Environment, problem: Problem) -> Model:
    if not isinstance(problem.actions, Discrete):
        kind = "have several elements" if is_integer(problem.actions) else "are continuous"
        raise InputError(f"Its actions {kind}. Make them one Discrete space, or estimate the value with `rlsim run`.")
    if known := environment.known_model():
        return _from_known(known, problem)
    rng = BranchingRng()
    starts = list(rng.outcomes(environment.reset))
    actions = range(problem.choices)
    plain = all(_is_plain(state) for _, state in starts)

    def step_on_a_copy(state: Any, action: int, rng: BranchingRng) -> Any:
        return environment.step(copy.deepcopy(state), action, rng)

    def mask_of(state: Any) -> list[bool]:
        return [bool(environment.allowed(state, action)) for action in actions]

    step = environment.step if plain else step_on_a_copy
    return _explore(
        starts,
        problem.choices,
        mask_of if problem.restricted else None,
        lambda state, action: rng.outcomes(step, state, action),
        environment.observe,
    )
