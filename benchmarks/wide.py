"""Times `rlsim.run` and `rlsim.verify` on shapes that nothing was tuned for, each at three sizes.

    python benchmarks/wide.py          everything; about a quarter of an hour
    python benchmarks/wide.py shapes   only some of: shapes, pairings, tiny

Time must grow no faster than the job. "Growth" is the time at 100× over ten times that at 10×, so 1 is linear.
"""

import contextlib
import logging
import sys
from pathlib import Path

import attrs
import numpy as np
from timing import SIZES, growth, machine, scratch, seconds, table

import rlsim

CLIFF = Path(__file__).parents[1].resolve() / "examples/cliff.py"


@attrs.frozen
class Screen(rlsim.Environment):
    """84 × 84 colour images."""

    def describe(self):
        pixels = rlsim.Box([rlsim.Dimension("pixel", 0, 255)], (84, 84, 3), "uint8")
        return rlsim.Problem(observations=pixels, actions=rlsim.Discrete(3), time_limit=200)

    def reset(self, rng):
        return np.zeros((84, 84, 3), np.uint8)

    def step(self, state, action, rng):
        state[rng.integers(84), rng.integers(84), action] = rng.integers(256)
        return rlsim.Outcome(state, 1.0)


def record(environment, policy, steps, **options):
    Path("a.h5").unlink(missing_ok=True)
    return rlsim.run(environment, policy, steps=steps, seed=0, out="a.h5", **options)


def scaled(name, environment, policy, steps, **options):
    record(environment, policy, 1, **options)
    times = [seconds(record, environment, policy, steps * size, **options) for size in SIZES]
    proof = seconds(rlsim.verify, "a.h5", plugins=[Screen, CLIFF])
    rate = steps * SIZES[-1] * options.get("runs", 1) / times[-1]
    return name, f"{steps:,}", *growth(times), f"{rate / 1e6:.3g}M", f"{proof / times[-1]:.2f}"


RUN_HEADS = ("Job", "Steps a run at 1×", "1× (s)", "10×", "100×", "Growth", "Steps/s", "verify ÷ run")


def shapes():
    jobs = [
        *(
            (
                f"`cartpole random`, {runs:,} run{'s' * (runs > 1)}",
                "cartpole",
                "random",
                600_000 // (runs + 2),
                {"runs": runs},
            )
            for runs in (1, 3, 65, 1024, 100_000)
        ),
        ("`cartpole pg`, 100,000 runs", "cartpole", "pg", 2, {"runs": 100_000}),
        ("`bandit eg`, 100,000 runs", "bandit", "eg", 2, {"runs": 100_000}),
        ("`throw ucb`, 10,000 actions", "throw", "ucb", 2000, {"angle_step": 0.009}),
        ("`throw eg`, 10,000 actions, 65 runs", "throw", "eg", 100, {"angle_step": 0.009, "runs": 65}),
        ("84 × 84 × 3 images", Screen, "random", 500, {}),
        ("examples/cliff.py, `eg`", "cliff", "eg", 200_000, {"plugins": [CLIFF]}),
        ("`blackjack eg`, 8 runs", "blackjack", "eg", 20_000, {"runs": 8}),
        ("`grid dyna-q`, 8 runs", "grid", "dyna-q", 5000, {"runs": 8}),
        ("`gym:CartPole-v1 pg`", "gym:CartPole-v1", "pg", 1000, {}),
    ]
    table(RUN_HEADS, (scaled(*job[:4], **job[4]) for job in jobs))


def pairings():
    """Every environment with every policy and every agent that it takes, at a size that lasts about a second."""

    def rows():
        plugins = rlsim.list_plugins()
        for environment in (one.name for one in plugins if one.role == "environment"):
            for learner in (one.name for one in plugins if one.role != "environment"):
                with contextlib.suppress(rlsim.InputError):  # the pairing is refused
                    record(environment, learner, 1, runs=8)
                    steps = 20
                    while seconds(record, environment, learner, 10 * steps, runs=8) < 0.2:
                        steps *= 4
                    yield scaled(f"`{environment} {learner}`, 8 runs", environment, learner, steps, runs=8)

    table(RUN_HEADS, rows())


def tiny():
    import psutil

    record("throw", "ucb", 1)
    before = psutil.Process().memory_info().rss

    def rows():
        for calls in (10, 200, 2000):
            took = seconds(lambda: [record("throw", "ucb", 100) and None for _ in range(calls)])  # noqa: B023
            yield (
                f"{calls:,}",
                f"{took / calls * 1000:.1f}",
                f"{(psutil.Process().memory_info().rss - before) / 1e6:.0f}",
            )

    table(("Calls of `rlsim.run`, 100 steps each", "ms a call", "MB more in use"), rows())


if __name__ == "__main__":
    logging.disable()
    parts = {part.__name__: part for part in (shapes, pairings, tiny)}
    print(machine())
    with scratch():
        for name in sys.argv[1:] or parts:
            parts[name]()
            print()
