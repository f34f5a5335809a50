"""Observations and actions as plugins see them, which is flat and counted from 0, and as datasets hold them."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Discrete, Space, flat_shape, leaves
from rlsim.storage.header import Header


def space_of(problem: Problem, column: str) -> Space | None:
    if column in ("observation", "final_observation", "last_observation"):
        return problem.observations
    return problem.actions if column == "action" else None


def step_columns(problem: Problem) -> list[str]:
    allowed = ["allowed"] if problem.restricted else []
    info = [f"info/{name}" for name in problem.info]
    return ["observation", *allowed, "action", "probability", "reward", "terminated", "truncated", *info]


def run_columns(header: Header) -> list[str]:
    optional = {"last_allowed": header.problem.restricted, "idle": header.idle_rows}
    return ["length", "total_reward", "last_observation", *(name for name, kept in optional.items() if kept)]


def dataset_names(problem: Problem, column: str) -> list[str]:
    """A Group has a dataset for each member."""
    space = space_of(problem, column)
    return [name for name, _, _ in leaves(space, column)] if space else [column]


def split(space: Space, values: Array, name: str = "") -> dict[str, Array]:
    """Flat values as the datasets at and below a name hold them."""
    lead = values.shape[: values.ndim - len(flat_shape(space))]
    values = values.reshape(*lead, space.size)
    parts = {}
    for path, leaf, place in leaves(space, name):
        part = values[..., place].reshape(*lead, *leaf.shape).astype(leaf.dtype, copy=False)
        parts[path] = part + leaf.start if isinstance(leaf, Discrete) and leaf.start else part
    return parts


def join(space: Space, parts: Mapping[str, Array], name: str) -> Array:
    """The inverse of `split`."""
    flat = []
    for path, leaf, _ in leaves(space, name):
        part = parts[path] - leaf.start if isinstance(leaf, Discrete) and leaf.start else parts[path]
        lead = part.shape[: part.ndim - len(leaf.shape)]
        flat.append(part.reshape(*lead, leaf.size))
    joined = flat[0] if len(flat) == 1 else np.concatenate(flat, axis=-1, dtype=space.dtype)
    return joined.reshape((*lead, *flat_shape(space)))


def split_columns(problem: Problem, columns: Mapping[str, Array]) -> dict[str, Array]:
    parts: dict[str, Array] = {}
    for name, values in columns.items():
        space = space_of(problem, name)
        parts |= split(space, values, name) if space else {name: values}
    return parts


def join_columns(problem: Problem, parts: Mapping[str, Array], columns: Iterable[str]) -> dict[str, Array]:
    return {name: join(space, parts, name) if (space := space_of(problem, name)) else parts[name] for name in columns}


def blank(values: Array, past_end: Array) -> None:
    """Mark the steps that lie past their run's end."""
    values[: len(past_end)][past_end] = {"f": math.nan, "i": -1}.get(values.dtype.kind, 0)
