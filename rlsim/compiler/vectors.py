"""Writes the kernels of `parts.matrices` on vectors of 16 float32, whatever the processor's own width.

Each element is summed in one fixed order with fused multiply-adds, so the size of a block changes only the speed.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from rlsim.compiler.emitter import WORD, Code
from rlsim.parts.matrices import RELU, TANH, THROUGH

LANES = 16
_REAL = ir.FloatType()
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(_REAL, LANES)
_ZEROS = _VECTOR(None)
_FINISHES = 0, TANH, RELU, THROUGH + TANH, THROUGH + RELU

# tanh(x) / x as a ratio of polynomials in x², highest power first. With rounding, tanh is right to 4e-7.
_TANH_ABOVE = 1.568853e-08, 2.2194665e-05, 0.003588932, 0.1345888, 1.0
_TANH_BELOW = 8.700002e-07, 0.00034402043, 0.02622969, 0.4679221, 1.0
_TANH_REACH = 7.8


def _at(code: Code, matrix: Any, row: Any, stride: Any, column: Any) -> Any:
    return code.at(matrix, code.add(code.product(row, stride), column), _REAL)


def _shuffle(code: Code, first: Any, second: Any, order: list[int]) -> Any:
    return code.b.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))


def _spread(code: Code, value: Any) -> Any:
    vector = code.b.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return _shuffle(code, vector, vector, [0] * LANES)


def _mask(code: Code, count: Any) -> Any:
    """The first so many lanes."""
    count = code.b.trunc(code.least(count, WORD(LANES)), _INT)
    return code.b.icmp_signed("<", ir.VectorType(_INT, LANES)(list(range(LANES))), _spread(code, count))


def _load(code: Code, pointer: Any, mask: Any = None) -> Any:
    if mask is None:
        return code.b.load(pointer, typ=_VECTOR, align=4)
    return code.external("llvm.masked.load.v16f32.p0", _VECTOR, pointer, _INT(4), mask, _ZEROS)


def _store(code: Code, vector: Any, pointer: Any, mask: Any = None) -> None:
    if mask is None:
        code.b.store(vector, pointer, align=4)
    else:
        code.external("llvm.masked.store.v16f32.p0", ir.VoidType(), vector, pointer, _INT(4), mask)


def _all(number: float) -> Any:
    return _VECTOR([number] * LANES)


def _fma(code: Code, first: Any, second: Any, third: Any) -> Any:
    return code.external("llvm.fma.v16f32", _VECTOR, first, second, third)


def _add_product(code: Code, total: Any, first: Any, second: Any) -> None:
    code.b.store(_fma(code, first, second, code.b.load(total)), total)


def _cut(code: Code, x: Any, symbol: str, bound: float) -> Any:
    """NaN stays NaN."""
    return code.b.select(code.b.fcmp_ordered(symbol, x, _all(bound)), _all(bound), x)


def _tanh(code: Code, x: Any) -> Any:
    x = _cut(code, _cut(code, x, "<", -_TANH_REACH), ">", _TANH_REACH)
    square = code.b.fmul(x, x)
    above, below = (
        functools.reduce(lambda total, term: _fma(code, total, square, term), map(_all, coefficients))
        for coefficients in (_TANH_ABOVE, _TANH_BELOW)
    )
    return code.b.fdiv(code.b.fmul(x, above), below)


def _finished(code: Code, finish: int, x: Any, output: Callable[[], Any]) -> Any:
    if finish == TANH:
        return _tanh(code, x)
    if finish == RELU:
        return _cut(code, x, "<", 0)
    if finish == THROUGH + TANH:
        y = output()
        return code.b.fmul(x, _fma(code, code.b.fneg(y), y, _all(1)))
    if finish == THROUGH + RELU:
        return code.b.select(code.b.fcmp_ordered(">", output(), _ZEROS), x, _ZEROS)
    return x


def _in_blocks(code: Code, count: Any, blocks: dict[int, Callable[[Any], None]]) -> Any:
    """Covers a range with as many blocks of the first size as fit, then of the next. Returns where the rest begins."""
    done = WORD(0)
    for size, block in blocks.items():
        fitting = code.b.udiv(code.b.sub(count, done), WORD(size))
        with code.loop(fitting) as index:
            block(code.add(done, code.product(index, WORD(size))))
        done = code.add(done, code.product(fitting, WORD(size)))
    return done


def product(code: Code, many_registers: bool) -> None:
    """out[i, j] = start[j] + Σₖ left[i · left_row + k · left_step] · right[k, j], in the order of k, and finished."""
    out, left, right, start, outputs, rows, columns, depth, left_row, left_step, finish = code.function.args

    def block(height: int, width: int, column: Any, mask: Any, row: Any) -> None:
        own_rows = [code.add(row, WORD(index)) for index in range(height)]
        own_columns = [code.add(column, WORD(index * LANES)) for index in range(width)]
        starts = [_load(code, code.at(start, one, _REAL), mask) for one in own_columns]
        totals = [[code.variable(one) for one in starts] for _ in own_rows]
        with code.loop(depth) as step:
            vectors = [_load(code, _at(code, right, step, columns, one), mask) for one in own_columns]
            for one, own_totals in zip(own_rows, totals, strict=True):
                factor = code.b.load(_at(code, left, one, left_row, code.product(step, left_step)), typ=_REAL)
                for total, vector in zip(own_totals, vectors, strict=True):
                    _add_product(code, total, _spread(code, factor), vector)
        for kind in _FINISHES:
            with code.when(code.compare(finish, "==", kind)):
                for (i, one), (j, other) in itertools.product(enumerate(own_rows), enumerate(own_columns)):
                    output = functools.partial(_load, code, _at(code, outputs, one, columns, other), mask)
                    result = _finished(code, kind, code.b.load(totals[i][j]), output)
                    _store(code, result, _at(code, out, one, columns, other), mask)

    def strip(heights: list[int], width: int, column: Any, mask: Any = None) -> None:
        _in_blocks(code, rows, {height: functools.partial(block, height, width, column, mask) for height in heights})

    def cover(heights: dict[int, list[int]]) -> None:
        """With blocks of some heights for each width, which is in vectors."""
        strips = {width * LANES: functools.partial(strip, own, width) for width, own in heights.items()}
        rest = _in_blocks(code, columns, dict(strips))
        with code.when(code.compare(rest, "<", columns)):
            strip(heights[1], 1, rest, _mask(code, code.b.sub(columns, rest)))

    # A block needs eight registers of totals to keep the processor busy, and at most three quarters of all.
    if many_registers:
        cover({4: [4, 1], 2: [8, 1], 1: [8, 1]})
        return
    with code.when(code.compare(rows, "<", 4)):
        cover({4: [1], 1: [1]})
    with code.when(code.compare(rows, ">=", 4)):
        cover({1: [6, 4, 1]})


def dots(code: Code) -> None:
    """out[i, j] = start[j] + Σₖ left[i, k] · right[j, k]. Each lane takes every 16th k, and then halves are added."""
    out, left, right, start, rows, columns, depth = code.function.args

    def block(height: int, column: Any, row: Any) -> None:
        own_rows = [code.add(row, WORD(index)) for index in range(height)]
        totals = [code.variable(_ZEROS) for _ in own_rows]

        def add(step: Any, mask: Any = None) -> None:
            vector = _load(code, _at(code, right, column, depth, step), mask)
            for one, total in zip(own_rows, totals, strict=True):
                _add_product(code, total, _load(code, _at(code, left, one, depth, step), mask), vector)

        rest = _in_blocks(code, depth, {LANES: add})
        with code.when(code.compare(rest, "<", depth)):
            add(rest, _mask(code, code.b.sub(depth, rest)))
        for one, total in zip(own_rows, totals, strict=True):
            vector = code.b.load(total)
            for half in 8, 4, 2, 1:
                halves = (_shuffle(code, vector, vector, list(range(first, first + half))) for first in (0, half))
                vector = code.b.fadd(*halves)
            first = code.b.load(code.at(start, column, _REAL), typ=_REAL)
            result = code.b.fadd(first, code.b.extract_element(vector, _INT(0)))
            code.b.store(result, _at(code, out, one, columns, column))

    with code.loop(columns) as column:
        _in_blocks(code, rows, {height: functools.partial(block, height, column) for height in (4, 1)})


def transpose(code: Code) -> None:
    """out[j, i] = source[i, j]. Interleaving the two halves of a square's rows four times transposes it."""
    out, source, rows, columns = code.function.args
    orders = [[first + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for first in (0, LANES // 2)]

    def line(matrix: Any, row: Any, column: Any, height: Any, width: Any, whole: bool) -> tuple[Any, Any]:
        """Where part of a row lies, and the mask of what is inside the matrix."""
        if whole:
            return _at(code, matrix, row, width, column), None
        inside = code.b.select(code.compare(row, "<", height), code.b.sub(width, column), WORD(0))
        return _at(code, matrix, code.least(row, height), width, column), _mask(code, inside)

    def square(row: Any, column: Any, whole: bool) -> None:
        lines = [line(source, code.add(row, WORD(index)), column, rows, columns, whole) for index in range(LANES)]
        vectors = [_load(code, *one) for one in lines]
        for _ in range(4):
            pairs = zip(vectors[: LANES // 2], vectors[LANES // 2 :], strict=True)
            vectors = [_shuffle(code, upper, lower, order) for upper, lower in pairs for order in orders]
        for index, vector in enumerate(vectors):
            _store(code, vector, *line(out, code.add(column, WORD(index)), row, columns, rows, whole))

    with code.loops([code.b.udiv(code.add(one, WORD(LANES - 1)), WORD(LANES)) for one in (rows, columns)]) as place:
        row, column = (code.product(index, WORD(LANES)) for index in place)
        whole = code.compare(code.least(code.b.sub(rows, row), code.b.sub(columns, column)), ">=", LANES)
        with code.when(whole):
            square(row, column, True)
        with code.when(code.b.not_(whole)):
            square(row, column, False)
