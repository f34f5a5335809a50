"""Values on a `Model`. A policy is an array (state, action) of probabilities, and None stands for the best one."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.exact.model import Model

MOST_BACKUPS = 10**10  # of one transition, over a time limit
_ALMOST_ONE = 1 - 1e-13  # in place of no discount, so that a policy which never ends has a value too
_ENDLESS = 1e10  # times the largest reward: such a value


def _action_values(model: Model, values: Array, discount: float) -> Array:
    futures = (model.transitions @ values).reshape(model.rewards.shape)
    return np.where(model.allowed, model.rewards + discount * futures, -np.inf)


def _highest(action_values: Array) -> Array:
    """NumPy's own maximum is slow along a short last axis."""
    highest: Array = np.maximum.reduce(list(action_values.T))
    return highest


def _chain(model: Model, policy: Array) -> tuple[Any, Array]:
    """The transitions between states under a policy, and each state's expected reward."""
    pairs = np.flatnonzero(policy)
    choosing = sparse.csr_array((policy.ravel()[pairs], (pairs // policy.shape[1], pairs)), (len(policy), policy.size))
    return choosing @ model.transitions, (policy * model.rewards).sum(axis=1)


def within_limit(model: Model, policy: Array | None, limit: int) -> Array:
    """Backward induction: each state's expected return in at most so many steps."""
    transitions, rewards = (model.transitions, None) if policy is None else _chain(model, policy)
    values = np.zeros(len(model.states))
    for done in range(1, limit + 1):
        before = values
        values = _highest(_action_values(model, before, 1.0)) if rewards is None else rewards + transitions @ before
        if np.abs(values - before).max() * (limit - done) <= 1e-9 * np.abs(values).max():  # no later change is larger
            break
        if done * (transitions.nnz + 10_000) > MOST_BACKUPS:
            raise InputError(
                f"Its values have not settled after {done:,} of the {limit:,} steps of its time limit. "
                "Shorten that, or give `discount=`, which may be 1, for the value without a limit."
            )
    return values


def _evaluate(model: Model, policy: Array, discount: float) -> Array:
    transitions, rewards = _chain(model, policy)
    factors = linalg.splu((sparse.eye_array(len(rewards)) - min(discount, _ALMOST_ONE) * transitions).tocsc())
    values: Array = factors.solve(rewards)
    values += factors.solve(rewards + discount * (transitions @ values) - values)  # takes back that slight discount
    return values


def _quickest_to_end(model: Model) -> Array:
    """An action for each state. Starting from these saves most rounds of policy iteration."""
    states, actions = model.rewards.shape
    going_on = model.transitions.tocoo()
    ending = np.flatnonzero(model.endings)
    pairs = np.concatenate([going_on.row, ending])
    following = np.concatenate([going_on.col, np.full(len(ending), states)])
    chances = np.concatenate([going_on.data, model.endings.ravel()[ending]])
    edges = following.astype(np.int32), (pairs // actions).astype(np.int32)
    backward = sparse.csr_array((np.ones(len(pairs)), edges), (states + 1, states + 1))
    distances = csgraph.dijkstra(backward, unweighted=True, indices=states).clip(max=2 * states)
    expected = np.bincount(pairs, chances * distances[following], states * actions).reshape(states, actions)
    return np.asarray(np.where(model.allowed, expected, np.inf).argmin(axis=1))


def _idling(model: Model, losing: Array) -> Array:
    """The pairs by which some states can stay among themselves for ever at no cost."""
    free = model.allowed & (model.rewards == 0) & (model.endings == 0)
    while True:
        pairs: Array = free & losing[:, None] & (model.transitions @ ~losing == 0).reshape(free.shape)
        if np.array_equal(pairs.any(axis=1), losing):
            return pairs
        losing = np.asarray(pairs.any(axis=1))


def _policy_iteration(model: Model, discount: float) -> Array:
    states = np.arange(len(model.states))
    actions = _quickest_to_end(model)
    while True:
        policy = np.zeros(model.rewards.shape)
        policy[states, actions] = 1
        values = _evaluate(model, policy, discount)
        rounding = 1e-11 * np.abs(values) + 1e-300
        ahead = values
        for _ in range(30):  # looking further than one step saves rounds
            action_values = _action_values(model, ahead, discount)
            if not np.any(_highest(action_values) > ahead + rounding):
                break
            better = _highest(action_values) > action_values[states, actions] + rounding
            actions = np.where(better, action_values.argmax(axis=1), actions)
            ahead = np.maximum(ahead, _highest(action_values))
        if np.array_equal(policy.argmax(axis=1), actions):
            idling = _idling(model, values < -1e-9 * np.abs(model.rewards).max())
            if not idling.any():
                return values
            actions = np.where(idling.any(axis=1), idling.argmax(axis=1), actions)


def without_limit(model: Model, policy: Array | None, discount: float) -> Array:
    """Each state's discounted value. Without a discount, that may be infinite."""
    values = _policy_iteration(model, discount) if policy is None else _evaluate(model, policy, discount)
    endless = (discount == 1) & (np.abs(values) > _ENDLESS * np.abs(model.rewards).max())
    return np.where(endless, np.copysign(np.inf, values), values)


def best_actions(model: Model, values: Array, discount: float) -> Array:
    """For each state and action, whether none is better."""
    action_values = _action_values(model, values.clip(-1e100, 1e100), discount)
    return np.isclose(action_values, _highest(action_values)[:, None], rtol=1e-9, atol=0)
