"""Random programs of ordinary Python and NumPy, and whether compiled code does with them what Python does.

python tests/grammar.py 2000
"""

import collections
import math
import os
import random
import re
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.compiler.context import INTERNAL, Doubted
from rlsim.compiler.program import Program

# In a rule, a capital letter stands for another: a Whole number, any Number, a Condition, an Index, a vector (Array),
# a Mask, a Table, a List, a sliCe (K), a Statement, and a Function's keyword. Those before the bar end a recursion.
RULES = {
    "W": "n; n; i; j; 1; 2; 3; -1; 7; 0; counts[I]; small[I] | "
    "(W + W); (W - W); (W * W); (W // W); (W % W); (W % 5); (W ** 2); (W << (W % 70)); (W >> I); "
    "(W & W); (W | W); (W ^ W); "
    "(-W); (~W); abs(W); int(N); round(N); math.floor(N); math.ceil(N); len(L); len(A); (W if C else W); min(W, W); "
    "(W * 3_000_000_000_000_001); (3 ** (W % 45)); np.argmax(A); A.argmin(); M.sum(); L.count(N); (C + C); "
    "max(range(4), key=lambda k: cells[k] * N); min(range(4), key=lambda k: counts[k] % 2); MOVES[I][I % 2]; "
    "np.int8(I); np.uint8(I); np.int32(W); divmod(W, W)[I % 2]; np.count_nonzero(A); sum(1 for v in A if v > N)",
    "N": "x; x; y; z; 0.5; 0.1; -2.5; 1e308; 0.0; cells[I]; singles[I]; n; i; 2; counts[I]; small[I] | "
    "W; W; (N + N); (N - N); (N * N); (N / N); (N // N); (N % N); (N ** 2); (N ** I); (-N); abs(N); "
    "float(N); float(C); "
    "min(N, N); max(N, N, N); (N if C else N); (N or N); (N and N); math.sqrt(N); math.exp(N); math.log(N); "
    "math.sin(N); math.tanh(N); math.atan2(N, N); math.fmod(N, N); np.sqrt(abs(N) + 0.0); "
    "np.abs(N); np.floor(N + 0.0); "
    "np.float32(N); np.float64(N); round(N, 2); A[I]; A[W]; L[I]; T[I, I]; T[I][I]; T[(I, I)]; A.sum(); A.max(); "
    "np.min(A); A.mean(); T.sum(); sum(L); max(L); min(A); sum(v * N for v in A); (N, N, N)[I]; Point(N, N).y; "
    "PRIZES.get(W, N); LEVELS[I]; helper(N, N); np.clip(N, -1, 2); {'a': N, 'b': N}['b']; "
    "sorted(L)[0]; cells[I].item()",
    "C": "n > 1; x < 0.5; True; cells[I] == 0; singles[I] == 0.1 | "
    "(N < N); (N <= N); (N == N); (N != N); (W > W); (N < N < N); (C and C); (C or C); (not N); (C & C); (C ^ C); "
    "(N in L); (W in WALLS); (N in (1, 2.5)); ((W, N) < (W, N)); M.any(); all(M); any(v > N for v in L); bool(N); "
    "math.isnan(N); isinstance(N, int); isinstance(N, float); (L == L); np.array_equal(A, A)",
    "I": "0; 1; 2; -1; (n % 3); (n % 3); (n % 4); (i % 2); (n % 7 - 2) | 0; 1; (W % 3); (W % 2)",
    "K": ":; 1:; :-1; ::-1; ::2; 1:3 | I:; :I; I:I; W:W:I",
    "A": "cells; cells; counts; small; singles; a; WIND; table[I] | "
    "(A + A); (A - N); (N * A); (A * A); (A / N); (A // W); (A % 3); (-A); abs(A); (A ** 2); A[::-1]; A[K]; A[M]; "
    "A[[I, I, I, I]]; A[counts % 4]; A.copy(); A.astype(int); A.astype(np.float32); A.astype(np.uint8); np.array(L); "
    "np.array([N, N, N, N]); np.where(M, A, N); np.maximum(A, A); np.clip(A, 0, 2); np.cumsum(A); np.sort(A); "
    "np.roll(A, I); T.sum(axis=0); T.max(axis=1); T[:, I]; T.argmax(axis=0); np.full(4, N); np.arange(4); (M * N)",
    "M": "(cells > 0); (counts % 2 == 0) | (A > N); (A == A); (M & M); (M | M); (~M); np.isnan(A)",
    "T": "table | T.T; (T + A); (T * N); T[K]; T[K, K]; np.outer(A, A); (A[:, None] - A); np.arange(16).reshape(4, -1)",
    "L": "values; LEVELS; [x, n] | [N, N, N]; (L + L); (L * 2); L[K]; list(A); A.tolist(); [v * N for v in L]; "
    "[N for _ in range(I)]; [v for v in A if C]; sorted(L); sorted(L, key=abs, reverse=True); list(reversed(L)); "
    "[k * v for k, v in enumerate(L)]; [u - v for u, v in zip(L, A)]",
    "F": "+=; -=; *=; = | /=; //=; %=; +=; =",
    "S": "x F N; y = N; z = N; i F W; j = W; cells[I] F N; counts[I] F W; small[I] F W; singles[I] F N; a = A; "
    "cells[K] F N; cells[1:] F cells[:-1]; cells[:] = A; cells[M] = N; counts F A; table[I, I] F N; table[I] F A; "
    "table[:, I] = A; table F table.T; a[I] = N; values.append(N); values[I] F N; values.pop(); x, y = y, N; "
    "cells[I], cells[I] = cells[I], N; values = list(L); counts[[I, I]] += 1; values.sort() | "
    "if C:{S}; if C:{S}else:{S}; if C:{S}elif C:{S}; for j in range(I + 2):{S}{S}; for y in A:{S}; "
    "for j, z in enumerate(list(L)):{S}; for j in range(W % 5, -1, -1):{if C:{break}}{S}; "
    "for j in range(3):{if C:{continue}}{S}else:{S}; if C:{return N}; try:{S}except Exception:{S}; "
    "while turns < 5 and C:{turns += 1}{S}",
}
HEAD = """def program(n, x, cells, counts, small, singles, table):
    i, turns, y, values, a = n + 1, 0, 1.5, [x, 2], cells * 2
    if n != 3:
        j, z = 2, x
"""


class Point(NamedTuple):
    x: Any
    y: Any


def helper(first, second=1):
    return first - second if first > second else second * 2


SCOPE = {
    "__name__": "generated",
    **{"math": math, "np": np, "Point": Point, "helper": helper},
    **{"MOVES": {0: (0, 1), 1: (1, 0), 2: (0, -1)}, "PRIZES": {1: 10, 2: -1.5}, "WALLS": {1, 4}},
    **{"LEVELS": [0, 2, 4.5, 1], "WIND": np.array([0.5, 1.5, 0.25, 2.0])},
}
INPUTS = [(0, 0.0), (1, 0.25), (2, -1.5), (3, 3.0), (5, 0.1), (-2, 1e10), (2**40, -0.0), (1, math.inf)]
KINDS = (bool, np.bool_, int, np.int64, float, np.float32, np.uint8)


def expand(rule, depth, rng):
    simple, nested = (part.split("; ") for part in RULES[rule].replace(" | ", "\n", 1).split("\n"))
    text = rng.choice(nested if depth > 0 and rng.random() < (0.4 if rule == "S" else 0.7) else simple)
    inner = {"S": depth - 1} if rule == "S" else {}
    below = 2 if rule == "S" else depth - 1
    return re.sub(r"(?<![\w.'])[WNCIKAMTLFS](?![\w'])", lambda one: expand(one[0], inner.get(one[0], below), rng), text)


def indented(text):
    """Braces around a statement, but not those of a dict, put it on a line of its own."""
    lines, levels = [""], [1]
    for piece in re.split(r"(\{(?!')|\}(?!\[))", text):
        if piece in "{}" and piece:
            levels.append(levels[-1] + (1 if piece == "{" else -1))
        elif piece:
            lines.append("    " * levels[-1] + piece)
    return "\n".join(lines[1:]) + "\n"


def source(seed):
    rng = random.Random(seed)
    statements = [expand("S", 2, rng) for _ in range(rng.randint(1, 3))]
    return HEAD + "".join(map(indented, [*statements, f"return {expand('N', 3, rng)}"]))


def fresh_arrays():
    return {
        "out": np.zeros(3),
        "cells": np.array([0.0, 1.5, -2.0, 1.5]),
        "counts": np.array([3, 0, -7, 2**61]),
        "small": np.array([0, 1, 200, 255], np.uint8),
        "singles": np.array([0.1, 0.0, -3.5, 1e30], np.float32),
        "table": np.arange(16.0).reshape(4, 4) % 5,
    }


def caller_of(program):
    @attrs.frozen
    class Caller:
        out: Any
        cells: Any
        counts: Any
        small: Any
        singles: Any
        table: Any

        def stage(self, case):
            n, x = INPUTS[case]
            result = program(n, x, self.cells, self.counts, self.small, self.singles, self.table)
            self.out[0] = result
            self.out[1] = int(result) % 1009 if isinstance(result, (int, np.int64)) else 0
            self.out[2] = isinstance(result, int) + 2 * isinstance(result, float) + 4 * isinstance(result, np.generic)

        def enter(self, case):
            self.stage(case)

    return Caller


def compare(seed):
    """How each input fared. Raises if compiled code was sure of something that Python does not do."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        exec(
            compile(text := source(seed), f"<program {seed}>", "exec"), scope := dict(SCOPE, WIND=SCOPE["WIND"].copy())
        )
        caller = caller_of(scope["program"])
        program = Program(caller(**fresh_arrays()), "enter", {"stage": True}, f"program {seed}")
        assert INTERNAL not in str(program.failures), f"Program {seed}: {program.failures}\n{text}"
        if program.failures:
            return ["left to Python"] * len(INPUTS)
        return [
            _compare_case(program, caller, case, f"Program {seed}, on {INPUTS[case]}:\n{text}")
            for case in range(len(INPUTS))
        ]


def _compare_case(program, caller, case, title):
    compiled, plain, raised, doubted = fresh_arrays(), fresh_arrays(), None, False
    try:
        program.bind(caller(**compiled))(case)
    except Doubted:
        doubted = True
    try:
        caller(**plain).enter(case)
    except Exception as error:
        raised = error
    if doubted:
        return "raises in Python" if raised else "left to Python"
    assert not raised, f"{title}Only Python raises {raised!r}"
    for name, values in plain.items():
        same = np.allclose(compiled[name], values, 1e-6 if name in ("singles", "out") else 1e-14, 0, equal_nan=True)
        assert same if values.dtype.kind == "f" else np.array_equal(compiled[name], values), (
            f"{title}{name} is {compiled[name]}, not {values}"
        )
    return "the same"


def _tally(seed):
    try:
        return compare(seed)
    except AssertionError as error:
        print(error, end="\n\n", flush=True)
        return ["different"]


if __name__ == "__main__":
    first, count = map(int, [0, *sys.argv[1:]][-2:])
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RLSIM_CACHE_DIR"] = folder
        with ProcessPoolExecutor() as pool:
            tally = collections.Counter(one for own in pool.map(_tally, range(first, first + count)) for one in own)
    print(f"{count:,} programs, each on {len(INPUTS)} inputs:", dict(tally))
    sys.exit("different" in tally)
