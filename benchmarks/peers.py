"""Times rlsim beside its peers, in one run and on the same cores, and prints the tables of docs/performance.md.

    make bench                           everything, in an environment of its own
    python benchmarks/peers.py cartpole  only some of: cartpole, ucb, pg, ppo, deep, shapes, data, small

Imports and compilation are left out of both sides' rates. rlsim is timed through its command, less the time of a
one-step run. A peer is timed inside its process, at the best of several batch sizes. Every time is a median.
"""

import subprocess
import sys
from pathlib import Path

from data import data
from deep import deep, shapes
from timing import machine, median_of, rate, rival, rlsim, scratch, seconds, table


def row(work, ours, peer, theirs, goal):
    return work, f"{ours / 1e6:.1f}M steps/s", peer, f"{theirs / 1e6:.1f}M", f"{ours / theirs:.1f}×", f"{goal}×"


def cartpole():
    unrecorded = {"Gymnasium's vectorised CartPole": rival("gymnasium_vector"), "gymnax": rival("gymnax_random")}
    fastest = max(unrecorded, key=unrecorded.get)
    steps = 100_000
    recorded, size = rate("cartpole random", 1024, steps), Path("a.h5").stat().st_size / (1024 * steps)
    for peer, theirs in unrecorded.items():
        yield row("`cartpole random`, 1,024 runs, recorded", recorded, f"{peer}, not recording", theirs, 2.5)
    yield row("the same", recorded, "gymnax writing raw arrays with h5py", rival("gymnax_h5py"), 4)
    summary = rate("cartpole random --keep summary", 1024, steps)
    yield row("the same with `--keep summary`", summary, f"{fastest}, not recording", unrecorded[fastest], 8)
    yield "size of the recorded file", f"{size:.1f} bytes a step", "uncompressed", "35", "", "at most 18"


def ucb():
    yield row(
        "`throw ucb`, 1 run, recorded",
        rate("throw ucb", 1, 8_000_000, 3),
        "a JAX scan, not recording",
        rival("ucb_one"),
        5,
    )
    yield row(
        "`throw ucb`, 256 runs, recorded", rate("throw ucb", 256, 60_000, 3), "JAX scan and vmap", rival("ucb_many"), 6
    )


def pg():
    yield row(
        "`cartpole pg`, 256 runs, recorded",
        rate("cartpole pg", 256, 120_000, 3),
        "REINFORCE in JAX on gymnax",
        rival("reinforce"),
        2,
    )


def ppo():
    import numpy as np

    import rlsim as library
    from rlsim.analysis.returns import solved_at

    times = []
    for seed in range(3):  # a run does not depend on its budget, so a long one tells how many steps it takes
        line = f"run cartpole pg --agent ppo --seed {seed} -o a.h5 --force --steps"
        rlsim(f"{line} 300k")
        (steps,) = solved_at(library.open("a.h5"), 475)[1]
        times.append(median_of(lambda: seconds(rlsim, f"{line} {steps}")))  # noqa: B023
    ours, theirs = np.median(times), rival("stable_baselines")
    work = "`cartpole ppo`, a linear policy, until solved"
    yield (
        work,
        f"{ours:.2f} s",
        "Stable-Baselines3, a tuned 64 × 64 network",
        f"{theirs:.1f} s",
        f"{theirs / ours:.1f}×",
        "10×",
    )


def small():
    imports = median_of(lambda: seconds(subprocess.run, [sys.executable, "-c", "import numpy, h5py, numba"]), 9)
    rlsim("run throw ucb --steps 1M -o a.h5 --force")
    rlsim("run cartpole pg -o b.h5 --force")
    rlsim("run throw ucb --steps 100k --runs 10 -o c.h5 --force")
    lines = {
        "--help`": ("--help", 0.5),
        "list`": ("list", 1),
        "info` of a bandit": ("info a.h5", 1),
        "info` of a bandit with 10 runs": ("info c.h5", 1),
        "info` of CartPole": ("info b.h5", 1),
        "run throw ucb --steps 1M`": ("run throw ucb --steps 1M -o a.h5 --force", 4),
    }
    for name, (line, goal) in lines.items():
        took = median_of(lambda: seconds(rlsim, line), 9)  # noqa: B023
        yield (
            f"`rlsim {name}",
            f"{took:.2f} s",
            "importing NumPy, h5py and Numba",
            f"{imports:.2f} s",
            f"{took / imports:.2f} of it",
            f"at most {goal}",
        )
    for index, pairing in enumerate(
        ["throw ucb", "slots eg", "rocket pilot", "cartpole pg", "rocket pg --agent ppo", "cartpole pg --agent ppo"]
    ):
        took = seconds(rlsim, f"run {pairing} --steps 1 -o a.h5 --force", cache=f"empty{index}")
        yield f"first ever `{pairing}`", f"{took:.1f} s", "", "", "", f"under {10 if 'ppo' in pairing else 5} s"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cartpole, ucb, pg, ppo, deep, shapes, data, small)}
    print(machine())
    with scratch():
        table(
            ("Work", "rlsim", "Peer", "Peer's figure", "Ratio", "Goal"),
            (one for name in sys.argv[1:] or parts for one in parts[name]()),
        )
