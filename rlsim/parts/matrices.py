"""Products of float32 matrices, whose bits are the same on every processor. `compiler.vectors` writes their code."""

from typing import Any

import numpy as np

from rlsim.contract.spaces import Array

# What a product may do to its sums as it stores them: an activation, or going back THROUGH one.
TANH, RELU, THROUGH = 1, 2, 4
FEW = 4  # so few columns would leave most of a vector idle, so their products are turned round


def call_kernel(name: str, out: Array, *arguments: Any) -> None:
    """The caller has checked the shapes."""
    from rlsim.compiler import kernels

    given = [np.ascontiguousarray(one) if isinstance(one, np.ndarray) else one for one in (out, *arguments)]
    if any(isinstance(one, np.ndarray) and one.dtype != np.float32 for one in given):
        raise TypeError("a network's parameters, inputs and gradients must be float32")
    kernels.load()[name](*(one.ctypes.data if isinstance(one, np.ndarray) else one for one in given))


def new_matrix(rows: int, columns: int) -> Array:
    """For a kernel to fill."""
    return np.empty((rows, columns), np.float32)


def _require_fit(fits: bool) -> None:
    if not fits:
        raise ValueError("an array does not have the shape that the network needs")


def transposed(matrix: Array) -> Array:
    rows, columns = matrix.shape
    if min(rows, columns) <= FEW:
        return matrix.T.copy()
    out = new_matrix(columns, rows)
    call_kernel("transpose", out, matrix, rows, columns)
    return out


def product(left: Array, right: Array, start: Array, activation: int = 0) -> Array:
    """activation(left @ right + start). A row's result does not depend on the other rows."""
    rows, depth = left.shape
    columns = right.shape[1]
    _require_fit(len(right) == depth and start.size == columns and activation in (0, TANH, RELU))
    out = new_matrix(rows, columns)
    if columns <= FEW and not activation:
        call_kernel("dots", out, left, transposed(right), start, rows, columns, depth)
    else:
        call_kernel("product", out, left, right, start, out, rows, columns, depth, depth, 1, activation)
    return out


def product_through(left: Array, right: Array, activation: int, outputs: Array) -> Array:
    """left @ right, times the slope that an activation had where it gave `outputs`."""
    rows, depth = left.shape
    columns = right.shape[1]
    _require_fit(len(right) == depth and outputs.shape == (rows, columns) and activation in (TANH, RELU))
    out = new_matrix(rows, columns)
    zeros = np.zeros(columns, np.float32)
    call_kernel("product", out, left, right, zeros, outputs, rows, columns, depth, depth, 1, THROUGH + activation)
    return out


def _summed_over_rows(left: Array, right: Array) -> Array:
    depth, rows = left.shape
    columns = right.shape[1]
    _require_fit(len(right) == depth)
    out = new_matrix(rows, columns)
    call_kernel("product", out, left, right, np.zeros(columns, np.float32), out, rows, columns, depth, 1, rows, 0)
    return out


def outer_sum(left: Array, right: Array) -> Array:
    """left.T @ right."""
    return transposed(_summed_over_rows(right, left)) if right.shape[1] <= FEW else _summed_over_rows(left, right)
