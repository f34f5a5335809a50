"""Times every command, as a function and as a process, at three sizes. It takes about half an hour.

    python benchmarks/commands.py                  everything
    python benchmarks/commands.py "grid dyna-q"    only some of `RECORDINGS`, or "others"

Each time is one try, after one that compiles and imports. "Growth" is the function's time at 100× over ten times that
at 10×, so 1 is linear. A command that does not take a recording is left out for it.
"""

import contextlib
import functools
import logging
import shutil
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from timing import SIZES, growth, machine, scratch, seconds, table
from timing import rlsim as command

import rlsim
from rlsim.render.plots import KINDS
from rlsim.runs.picking import pick_span

RUNS = 4
# Every environment, policy and learning agent, with the steps of a run at 1×, and settings.
RECORDINGS = {
    "cartpole pg": (25_000, {}),
    "cartpole dqn": (200, {"evaluate_every": 200}),
    "acrobot ppo": (2500, {}),
    "pendulum sac": (50, {}),
    "mountain-car sarsa": (10_000, {}),
    "rocket pilot": (10_000, {}),
    "blackjack monte-carlo": (25_000, {}),
    "grid dyna-q": (10_000, {}),
    "grid q-learning": (25_000, {"keep": "summary"}),
    "slots eg": (25_000, {}),
    "slots thompson": (1000, {}),
    "throw ucb": (25_000, {}),
    "bandit exp3": (10_000, {}),
    "table:rows.csv linucb": (5000, {"label": "action"}),
    "table:rows.csv linear-thompson": (5000, {"label": "action"}),
    "gym:Taxi-v4 random": (100, {}),
}


class Timing(NamedTuple):
    name: str
    subject: str
    function: list[float]  # at each size
    process: list[float]

    @property
    def cells(self):
        return f"`{self.name}`", self.subject, *growth(self.function), *growth(self.process)[:3]


def write_rows(path, count):
    random = np.random.default_rng(0)
    columns = {f"x{index}": random.normal(size=count).round(4) for index in range(4)}
    pyarrow.csv.write_csv(pa.table(columns | {"action": random.integers(5, size=count)}), path)


def use(line, function, *arguments, before=lambda: None, **keywords):
    """A command line, the same in Python, and what must be done before either."""
    if "out" in keywords:
        line += f" -o {keywords['out']}" + " --force" * (function is not rlsim.sweep)
        keywords |= {} if function is rlsim.sweep else {"force": True}
    return line, functools.partial(function, *arguments, **keywords), before


def last_steps(path):
    recording = rlsim.open(path)
    return recording.transitions(0, pick_span(recording, 0, None, None, 20)[1])


def uses_of(pairing, size):
    """In an order in which each finds the files that it needs."""
    environment, learner = pairing.split()
    steps, settings = RECORDINGS[pairing]
    steps *= size
    late = steps - 10
    flags = {"keep": "--keep ", "evaluate_every": "--evaluate-every "}
    words = " ".join(f"{flags.get(key, f'{key}=')}{value}" for key, value in settings.items())
    run = f"run {pairing} {words} --steps {steps} --runs {RUNS} --seed 0"
    plots = {f"plot {kind}": use(f"plot {kind} a.h5", rlsim.plot, kind, "a.h5", out="a.png") for kind in KINDS}
    return {
        "run": use(run, rlsim.run, environment, learner, steps=steps, runs=RUNS, seed=0, out="a.h5", **settings),
        "info": use("info a.h5", rlsim.info, "a.h5"),
        "replay": use("replay a.h5", last_steps, "a.h5"),
        "replay -o": use("replay a.h5", rlsim.replay, "a.h5", out="a.html"),
        "replay -o .gif": use("replay a.h5", rlsim.replay, "a.h5", out="a.gif"),
        "explain": use(f"explain a.h5 --step {late}", rlsim.explain, "a.h5", late),
        "verify": use("verify a.h5", rlsim.verify, "a.h5"),
        "fork": use(f"fork a.h5 --at {late}", rlsim.fork, "a.h5", at=late, out="b.h5"),
        "diff": use("diff a.h5 b.h5", rlsim.diff, "a.h5", "b.h5"),
        "compare": use("compare a.h5 b.h5", rlsim.compare, "a.h5", "b.h5"),
        "resume": use(
            f"resume b.h5 --steps {steps + 10}",
            rlsim.resume,
            "b.h5",
            steps=steps + 10,
            before=lambda: shutil.copy("a.h5", "b.h5"),
        ),
        "recover": use("recover b.h5", rlsim.recover, "b.h5"),
        **plots,
        "plot column": use("plot column a.h5 --name reward", rlsim.plot, "column", "a.h5", name="reward", out="a.png"),
        "report": use("report a.h5", rlsim.report, "a.h5", out="a.html"),
        "evaluate": use("evaluate a.h5 --policy random", rlsim.evaluate, "a.h5", "random"),
        "learn": use(
            f"learn a.h5 {learner} --run 0 --passes 1", rlsim.learn, "a.h5", learner, run=0, passes=1, out="b.h5"
        ),
        "export": use("export a.h5", rlsim.export, "a.h5", out="a.parquet"),
        "export, one run as CSV": use("export a.h5 --run 0", rlsim.export, "a.h5", run=0, out="a.csv"),
        "export policy": use("export a.h5 --run 0", rlsim.export, "a.h5", run=0, out="a.onnx"),
    }


def other_uses(size):
    """Those that take no single recording."""
    side = round(10 * size**0.5)
    Path("map.txt").write_text("\n".join(["S".ljust(side, "."), *["." * side] * (side - 2), "G".rjust(side, ".")]))
    write_rows("log.csv", 50_000 * size)
    rlsim.run("bandit", "eg", steps=1000, runs=10, keep="summary", out="a.h5", force=True)
    shutil.rmtree("many", ignore_errors=True)
    Path("many").mkdir()
    for index in range(20 * size):
        shutil.copy("a.h5", f"many/{index}.h5")
    epsilons = ",".join(map(str, np.linspace(0, 1, 2 * size).round(4)))
    columns = {"action": "action", "reward": "x0", "context": "x1,x2,x3"}
    flags = " ".join(f"--{key} {value}" for key, value in columns.items())

    def clear():
        shutil.rmtree("cells", ignore_errors=True)

    return {
        "solve, 100 cells": use("solve grid map=map.txt", rlsim.solve, "grid", map="map.txt"),
        "import, 50,000 rows": use(f"import log.csv {flags}", rlsim.import_log, "log.csv", out="b.h5", **columns),
        "info, 20 files": use("info many", rlsim.info, "many"),
        "compare, 20 files": use("compare many", rlsim.compare, "many"),
        "sweep, 2 cells": use(
            f"sweep bandit eg epsilon={epsilons} --steps 1000 --runs 10",
            rlsim.sweep,
            "bandit",
            "eg",
            epsilon=epsilons,
            steps=1000,
            runs=10,
            out="cells",
            before=clear,
        ),
        "report, 2 cells": use("report cells", rlsim.report, "cells", out="a.html"),
        "plot sweep, 2 cells": use("plot sweep cells", rlsim.plot, "sweep", "cells", out="a.png"),
        "check, 60 steps": use(f"check cartpole --steps {60 * size}", rlsim.check, "cartpole", steps=60 * size),
    }


def timings(subject, uses):
    times = {}
    for index, size in enumerate((1, *SIZES)):
        for name, (line, function, before) in uses(size).items():
            with contextlib.suppress(rlsim.InputError):
                before()
                inside = seconds(function)
                before()
                if index:
                    times.setdefault(name, []).append((inside, seconds(command, line)))
    return [Timing(name, subject, *zip(*sizes, strict=True)) for name, sizes in times.items() if len(sizes) == 3]


def main(subjects):
    write_rows("rows.csv", 10_000)
    heads = "Command", "On", "1× (s)", "10×", "100×", "Growth", "As a process: 1×", "10×", "100×"
    everything = []
    for subject in subjects:
        uses = other_uses if subject == "others" else functools.partial(uses_of, subject)
        everything += (found := timings(subject, uses))
        table(heads, (one.cells for one in found))
        print()
    by_name = {one.name: [other for other in everything if other.name == one.name] for one in everything}
    rows = (
        (*max(own, key=lambda one: one.process[-1]).cells, f"{statistics.median(one.process[-1] for one in own):.2f}")
        for own in by_name.values()
    )
    print("Where each command was slowest:\n")
    table((*heads, "Median of all, 100×"), rows)


if __name__ == "__main__":
    logging.disable()
    print(machine())
    with scratch():
        main(sys.argv[1:] or [*RECORDINGS, "others"])
