"""What a policy has learned, and where it has been, over one or two observed dimensions."""

import re
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.policy import ValuePolicy, can_be_greedy
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array, Discrete, Space, element_names, integer_elements, zeros
from rlsim.loading.plugin_errors import blaming
from rlsim.runs.recording import Recording

MOST_CELLS = 250_000
_CELLS = 40  # along a continuous dimension


@attrs.frozen(eq=False)
class Map:
    """Its arrays are indexed by the cell along each of its `names`. NaN is what is not known."""

    names: list[str]
    centres: list[Array]
    held: dict[str, float]  # the other dimensions
    visits: Array
    values: Array
    actions: Array  # the greedy one, with an axis for its elements. NaN where several tie.


def dimensions(space: Space) -> list[str]:
    if isinstance(space, Discrete):
        return [one.name for one in space.coordinates] or [space.name or "observation"]
    return element_names(space)


def _picked(known: list[str], given: str | None) -> tuple[list[int], dict[int, float]]:
    """The dimensions to show, and the values at which to hold some others."""
    shown = []
    held = {}
    for word in filter(None, (given or "").replace(" ", "").split(",")):
        name, equals, value = word.partition("=")
        if name not in known:
            raise unknown("observed dimension", name, known)
        if not equals:
            shown.append(known.index(name))
        elif re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", value):
            held[known.index(name)] = float(value)
        else:
            raise InputError(f"{name} can be held at a number, not at {value!r}.")
    shown = shown or [index for index in range(len(known)) if index not in held][:2]
    if not 1 <= len(shown) == len(set(shown) - held.keys()) <= 2:
        raise InputError("`name=` takes one or two dimensions to show, and others to hold, as in x,y,speed=0.")
    return shown, held


def _coordinates(space: Discrete, given: str | None) -> tuple[list[str], Array, str | None]:
    """Their names, a row of them for each observation, and what is left of `given`."""
    cells = np.arange(space.count)
    if shape := re.fullmatch(r"(\d+)x(\d+)", given or ""):
        rows, columns = map(int, shape.groups())
        if rows * columns != space.count:
            raise InputError(f"There are {space.count:,} observations, which do not fill {rows} rows of {columns}.")
        return ["x", "y"], np.column_stack([cells % columns, rows - 1 - cells // columns]), None
    return dimensions(space), np.column_stack([np.array(one.values) for one in space.coordinates] or [cells]), given


def _judge(recording: Recording, run: int, at: Any, observations: list[Any], masks: Array) -> tuple[Array, Array]:
    """The best value and the greedy action of each observation."""
    trained = recording.policy(run, at)
    policy = trained.plugin
    values = np.full(len(observations), np.nan)
    actions = np.full((len(observations), recording.problem.actions.size), np.nan)
    with blaming("policy", trained.name), np.errstate(all="ignore"):
        for index, (observation, allowed) in enumerate(zip(observations, masks, strict=True)):
            if isinstance(policy, ValuePolicy):
                values[index] = policy.best_value(trained.memory, observation, allowed)
            if can_be_greedy(policy):
                action, probability = policy.likeliest(trained.memory, observation, allowed, Rng(0))
                actions[index] = action if probability == 1 else np.nan
    return values, actions


def _of_discrete(recording: Recording, space: Discrete, run: int, at: Any, steps: slice, given: str | None) -> Map:
    names, places, given = _coordinates(space, given)
    shown, held = _picked(names, given)
    visits = np.zeros(space.count)
    masks = np.ones((space.count, recording.problem.mask_size), np.uint8)
    for _, block in recording.blocks(
        [name for name in ("observation", "allowed") if name in recording.names], run, steps
    ):
        seen = block["observation"][:, 0]
        visits += np.bincount(seen, minlength=space.count)
        if "allowed" in block:
            masks[seen] = block["allowed"][:, 0]
    inside = np.ones(space.count, bool)
    for axis in sorted(set(range(len(names))) - set(shown), key=lambda axis: axis not in held):
        options, which = np.unique(places[inside, axis], return_inverse=True)
        value = held.setdefault(axis, float(options[np.bincount(which, visits[inside]).argmax()]))
        if value not in options:
            raise InputError(f"No observation has {names[axis]}={value:g}.")
        inside &= places[:, axis] == value
    unique = [np.unique(places[inside, axis], return_inverse=True) for axis in shown]
    shape = tuple(len(centres) for centres, _ in unique)
    if np.prod(shape) > MOST_CELLS:
        raise InputError(f"The map would have {np.prod(shape):,} cells, and the most is {MOST_CELLS:,}.")
    reached = visits[inside] > 0  # a table knows nothing of the others
    cells = tuple(which[reached] for _, which in unique)
    observations = np.flatnonzero(inside)[reached]
    found = Map(
        [names[axis] for axis in shown],
        [centres for centres, _ in unique],
        {names[axis]: value for axis, value in held.items()},
        np.zeros(shape),
        np.full(shape, np.nan),
        np.full((*shape, recording.problem.actions.size), np.nan),
    )
    np.add.at(found.visits, cells, visits[observations])
    found.values[cells], found.actions[cells] = _judge(recording, run, at, observations.tolist(), masks[observations])
    return found


def _of_box(recording: Recording, run: int, at: Any, steps: slice, given: str | None) -> Map:
    space = recording.problem.observations
    names = dimensions(space)
    shown, held = _picked(names, given)
    total = np.zeros(space.size)
    low = np.full(space.size, np.inf)
    high = -low
    count = 0
    for span, block in recording.blocks(["observation"], run, steps if steps.stop != 0 else None):
        seen = np.nan_to_num(block["observation"][:, 0].astype(float), posinf=0, neginf=0)
        total += seen.sum(axis=0)
        low = np.minimum(low, seen.min(axis=0))
        high = np.maximum(high, seen.max(axis=0))
        count += len(span)
    whole = integer_elements(space)
    edges = []
    for axis in shown:
        first, last = space.elements[axis].typical or (low[axis], high[axis])
        if whole[axis] or first == last:
            width = np.ceil((last - first + 1) / _CELLS)
            edges.append(np.arange(first - 0.5, last + width, width))
        else:
            edges.append(np.linspace(first, last, _CELLS + 1))
    visits = np.zeros([len(one) - 1 for one in edges])
    for _, block in recording.blocks(["observation"], run, steps):
        visits += np.histogramdd(block["observation"][:, 0, shown].astype(float), edges)[0]
    centres = [(one[1:] + one[:-1]) / 2 for one in edges]
    points = np.tile(total / count, (visits.size, 1))
    points[:, list(held)] = list(held.values())
    points[:, shown] = np.stack(np.meshgrid(*centres, indexing="ij"), axis=-1).reshape(visits.size, -1)
    points = np.where(whole, points.round(), points).astype(zeros(space).dtype)
    masks = np.ones((visits.size, recording.problem.mask_size), np.uint8)
    values, actions = _judge(recording, run, at, list(points), masks)
    others = {name: float(points[0, axis]) for axis, name in enumerate(names) if axis not in shown}
    shape = visits.shape
    return Map(
        [names[axis] for axis in shown], centres, others, visits, values.reshape(shape), actions.reshape(*shape, -1)
    )


def map_of(recording: Recording, run: int, at: Any, given: str | None) -> Map:
    """Visits are those before `at`. Other dimensions are held as `given`, or else at their mean or commonest value."""
    run = recording.pick_runs(run).start
    stop = int(recording.evaluations()["step"][recording.best_evaluations()[run]]) if at == "best" else at
    if isinstance(space := recording.problem.observations, Discrete):
        return _of_discrete(recording, space, run, at, slice(0, stop), given)
    return _of_box(recording, run, at, slice(0, stop), given)
