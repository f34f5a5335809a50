"""What the bridges to Gymnasium cost, each beside its yardstick in one process.

    python benchmarks/gymnasium_bridge.py [--steps N] [--repeats N] [--clock cpu|wall]

Every contender takes random actions, and its time includes making the environment and closing its file. Contenders
take turns, and the median of the repeats counts. Exits with status 1 if a target is missed.
"""

import argparse
import functools
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import gymnasium
import minari

import rlsim
from rlsim.gymnasium import Record


def play(env, steps):
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset()


def bare(name, steps, folder):
    with gymnasium.make(name) as env:
        play(env, steps)


def run(name, steps, folder):
    rlsim.run(f"gym:{name}", "random", steps=steps, seed=0, out=folder / "run.h5")


def record(name, steps, folder):
    with Record(gymnasium.make(name), folder / "record.h5") as env:
        play(env, steps)


def collect(name, steps, folder):
    os.environ["MINARI_DATASETS_PATH"] = str(folder)
    with minari.DataCollector(gymnasium.make(name)) as env, warnings.catch_warnings(action="ignore"):
        play(env, steps)
        env.create_dataset("benchmark-v0")


def speed(contender, name, steps, clock):
    with tempfile.TemporaryDirectory() as folder:
        began = clock()
        contender(name, steps, Path(folder))
        return steps / (clock() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=100_000, help="Minari gets a twentieth as many")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clock", choices=["cpu", "wall"], default="cpu")
    parser.add_argument("names", nargs="*", default=["CartPole-v1", "FrozenLake-v1", "Taxi-v4", "Pendulum-v1"])
    given = parser.parse_args()
    timed = functools.partial(speed, clock=time.process_time if given.clock == "cpu" else time.perf_counter)
    budgets = {bare: given.steps, run: given.steps, record: given.steps, collect: given.steps // 20}
    print(
        f"{'steps a second':<16}{'bare':>10}{'gym:':>10}{'gym:/bare':>11}{'Record':>10}{'Minari':>10}{'ratio':>8}"
        f"{'µs added: Record':>18}{'Minari':>8}"
    )
    met = True
    for name in given.names:
        for contender in budgets:  # imports and compilation
            timed(contender, name, 200)
        rounds = [[timed(one, name, steps) for one, steps in budgets.items()] for _ in range(given.repeats)]
        plain, ours, recorded, collected = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{name:<16}{plain:>10,.0f}{ours:>10,.0f}{ours / plain:>11.2f}"
            f"{recorded:>10,.0f}{collected:>10,.0f}{recorded / collected:>8.1f}"
            f"{1e6 / recorded - 1e6 / plain:>18.1f}{1e6 / collected - 1e6 / plain:>8.1f}"
        )
        # Record cannot outrun the bare loop, which may itself be less than 10 times as fast as Minari.
        met &= ours >= 0.85 * plain and (recorded >= 10 * collected or name != given.names[0])
    print(f"Targets (gym:/bare at least 0.85, ratio at least 10 on {given.names[0]}): {'met' if met else 'MISSED'}")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
