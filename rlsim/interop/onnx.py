"""A policy's greedy action as an ONNX model, which takes and gives values in the environment's own form."""

import itertools
import math
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array, Discrete, Space, leaves
from rlsim.parts.heads.factored import FactoredSoftmax
from rlsim.parts.heads.gaussian import Axis, Gaussian
from rlsim.parts.heads.softmax import Softmax
from rlsim.parts.heads.squashed import SquashedGaussian
from rlsim.parts.inputs import Inputs
from rlsim.parts.linear import LinearPolicy
from rlsim.parts.matrices import RELU
from rlsim.parts.network import Network
from rlsim.parts.table import TablePolicy
from rlsim.parts.table_values import TableValues
from rlsim.runs.trained import TrainedPolicy

_OPSET = 17
_IR_VERSION = 8
_UNTRIED = -1e38  # an action that was never tried comes after all others


def _type_of(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class _Graph:
    """A value goes by its name. Unless said otherwise it is float32, with a row for each observation."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self._numbers = itertools.count()

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        name = f"{operator}{next(self._numbers)}"
        names = [one if isinstance(one, str) else self.constant(one) for one in operands]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"constant{next(self._numbers)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def input(self, name: str, dtype: Any, shape: tuple[int, ...]) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, _type_of(dtype), ["batch", *shape]))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...]) -> None:
        shaped = self("Reshape", value, self.constant([-1, *shape], np.int64))
        self.nodes.append(helper.make_node("Cast", [shaped], [name], to=_type_of(dtype)))
        self.outputs.append(helper.make_tensor_value_info(name, _type_of(dtype), ["batch", *shape]))

    def columns(self, value: str, start: int, count: int = 1) -> str:
        return self("Slice", value, *(self.constant([one], np.int64) for one in (start, start + count, 1)))

    def real(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.FLOAT)

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, low), high)


def _dtype(leaf: Any) -> Any:
    """Gymnasium's Discrete values are int64, however a recording keeps them."""
    return np.int64 if isinstance(leaf, Discrete) else leaf.dtype


def _flat_inputs(graph: _Graph, space: Space, dtype: Any) -> str:
    """A Discrete observation is one-hot."""
    parts = []
    for name, leaf, _ in leaves(space, "observation"):
        given = graph("Cast", graph.input(name, _dtype(leaf), leaf.shape), to=_type_of(dtype))
        flat = graph("Reshape", given, graph.constant([-1, leaf.size], np.int64))
        parts.append(graph("Sub", flat, graph.constant(getattr(leaf, "start", 0), dtype)))
    flat = graph("Concat", *parts, axis=1)
    if isinstance(space, Discrete):
        return graph("Cast", graph("Equal", flat, graph.constant(np.arange(space.count), dtype)), to=_type_of(dtype))
    return flat


def _inputs(graph: _Graph, space: Space, inputs: Inputs, statistics: Array) -> str:
    flat = _flat_inputs(graph, space, np.float32)
    if isinstance(space, Discrete):
        return flat
    centre, gain, limit = inputs.as_affine(statistics)
    return graph.clip(graph("Mul", graph("Sub", flat, centre), gain), -limit, limit)


def _outputs(graph: _Graph, network: Network, weights: Array, values: str) -> str:
    for layer in network.layers:
        values = graph("MatMul", values, layer.weights(weights))
        if layer.bias:
            values = graph("Add", values, layer.matrix(weights)[-1])
        if layer is not network.layers[-1]:
            values = graph("Relu" if network.activation == RELU else "Tanh", values)
    return values


def _masked(graph: _Graph, scores: str, allowed: str | None) -> str:
    return graph("Where", graph("Greater", allowed, 0), scores, -math.inf) if allowed else scores


def _best_point(graph: _Graph, scores: str, points: Any) -> str:
    table = np.array(points, np.float32).reshape(len(points), -1)
    return graph("Gather", table, graph("ArgMax", scores, axis=1, keepdims=0))


def _best_cell(graph: _Graph, scores: str, grid: Any, allowed: str | None) -> str:
    if allowed and hasattr(grid, "mask"):  # a cell is allowed if each of its whole elements is
        entries = (grid.points() - grid.mask.low + grid.mask.first)[:, grid.mask.count > 0].astype(np.int64)
        own = graph("Gather", allowed, graph.constant(entries, np.int64), axis=1)
        allowed = graph("ReduceMin", own, axes=[2], keepdims=0)
    return _best_point(graph, _masked(graph, scores, allowed), grid.points())


def _mean(graph: _Graph, outputs: str, axis: Axis) -> str:
    x = graph.columns(outputs, axis.output)
    if axis.circular:  # ONNX has no atan2. The angle is from 0 to 2π here.
        y = graph.columns(outputs, axis.output + 1)
        angle = graph("Add", graph("Atan", graph("Div", y, x)), graph("Where", graph("Less", x, 0), math.pi, 0))
        angle = graph("Where", graph("Less", angle, 0), graph("Add", angle, math.tau), angle)
        x = graph("Sub", graph("Div", angle, math.pi), 1)
    elif axis.bounded:
        x = graph("Div", x, graph("Sqrt", graph("Add", graph("Mul", x, x), 1)))
    return graph("Add", graph("Mul", x, axis.half), axis.centre)


def _mode(graph: _Graph, outputs: str, head: Any, allowed: str | None) -> str:
    """The flat action."""
    if isinstance(head, SquashedGaussian):
        squashed = graph("Tanh", graph.columns(outputs, 0, len(head.half)))
        return graph("Add", graph("Mul", squashed, head.half), head.centre)
    if isinstance(head, Gaussian):
        means = graph("Concat", *(_mean(graph, outputs, axis) for axis in head.axes), axis=1)
        return graph.clip(means, *np.array([(one.low, one.high) for one in head.space.elements]).T)
    if isinstance(head, FactoredSoftmax):
        logits = _masked(graph, outputs, allowed)
        elements = zip(head.layout.first, head.layout.count, head.layout.low, strict=True)
        picks = [
            _best_point(graph, graph.columns(logits, at, count), low + np.arange(count)) for at, count, low in elements
        ]
        return graph("Concat", *picks, axis=1)
    assert isinstance(head, Softmax)
    return _best_cell(graph, graph("Mul", outputs, [0, 1]) if head.is_binary else outputs, head.grid, allowed)


def _linear_outputs(graph: _Graph, policy: LinearPolicy, memory: Any) -> str:
    """In float64, as a feature may be a small change in a large number."""
    inputs = graph(
        "Sub", _flat_inputs(graph, policy.problem.observations, np.float64), graph.constant(memory.origin, np.float64)
    )
    weights = memory.fit.weights
    intercepts = np.where(memory.visits > 0, weights[-1] if policy.bias else 0.0, _UNTRIED)
    estimates = graph("MatMul", inputs, graph.constant(weights[: policy.inputs.size], np.float64))
    return graph.real(graph("Add", estimates, graph.constant(intercepts, np.float64)))


def _table_outputs(graph: _Graph, policy: TablePolicy, memory: Any) -> str:
    values = np.vectorize(policy.estimate)(memory.visits, memory.values)
    first = graph.constant(getattr(policy.problem.observations, "start", 0), np.int64)
    states = graph("Sub", graph.input("observation", np.int64, ()), first)
    return graph("Gather", np.where((memory.visits == 0) & policy.tries_all, _UNTRIED, values), states)


def _scores(graph: _Graph, trained: TrainedPolicy) -> tuple[str, int]:
    """What the greedy action follows from, and how many numbers that is."""
    policy: Any = trained.plugin
    owner = getattr(policy, "q", policy)
    if isinstance(policy, LinearPolicy):
        return _linear_outputs(graph, policy, trained.memory), trained.problem.choices
    if isinstance(owner, TableValues) and isinstance(trained.problem.observations, Discrete):
        return _table_outputs(graph, policy, trained.memory), policy.actions.count
    if not isinstance(getattr(owner, "network", None), Network) or not hasattr(owner, "inputs"):
        raise InputError(
            f"This {trained.name} has no network to export. That takes pg, eg with hidden layers, a linear policy, or "
            "a table of Discrete observations. In Python, recording.policy() gives any policy."
        )
    inputs = _inputs(graph, trained.problem.observations, owner.inputs, trained.memory.statistics)
    return _outputs(graph, owner.network, trained.memory.weights, inputs), owner.network.layers[-1].outputs


def model_of(trained: TrainedPolicy) -> bytes:
    policy: Any = trained.plugin
    problem = trained.problem
    graph = _Graph()
    outputs, count = _scores(graph, trained)
    allowed = graph.real(graph.input("allowed", np.int8, (problem.mask_size,))) if problem.restricted else None
    if isinstance(policy, LinearPolicy):
        flat = _best_point(graph, _masked(graph, outputs, allowed), range(count))
    elif hasattr(policy, "q"):
        flat = _best_cell(graph, outputs, policy.actions, allowed)
    else:
        flat = _mode(graph, outputs, policy.head, allowed)
    for name, leaf, place in leaves(problem.actions, "action"):
        part = graph("Add", graph.columns(flat, place.start, leaf.size), getattr(leaf, "start", 0))
        graph.output(name, part, _dtype(leaf), leaf.shape)
    graph.output("outputs", outputs, np.float32, (count,))
    whole = helper.make_graph(graph.nodes, trained.name, graph.inputs, graph.outputs, graph.constants)
    versions = {"opset_imports": [helper.make_opsetid("", _OPSET)], "ir_version": _IR_VERSION}
    return bytes(helper.make_model(whole, producer_name="rlsim", **versions).SerializeToString())
