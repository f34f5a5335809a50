"""What this machine allows for the goals that rlsim misses: the bare work alone, beside the same peers.

    python benchmarks/limits.py      in the environment of `make bench`; about four minutes

Each loop is written for its one job. It checks nothing, has no plugins, and pays no start-up. Every time is a median.
"""

import math
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numba
import numpy as np
from deep import DEEP_RIVALS, USUAL_PPO
from gymnasium_bridge import play
from isal import isal_zlib
from timing import machine, median_of, rate, rival, scratch, seconds, table

import rlsim

CORES = os.cpu_count()
LANES = 256
SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, 0, -1))
COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, 0, -1))
compiled = numba.njit(nogil=True, error_model="numpy")
word = np.uint64


def on_all_cores(function, *arguments):
    """The time in which each core makes the call once."""
    function(*arguments)
    with ThreadPoolExecutor(CORES) as pool:
        return median_of(lambda: seconds(lambda: list(pool.map(lambda _: function(*arguments), range(CORES)))), 5)


def row(work, bare, allowed, peer, goal):
    return work, bare, f"{float(f'{allowed:.3g}'):,.0f} steps/s", f"{allowed / peer:.2g}×", f"{goal}×"


# CartPole


@compiled
def mix(bits):
    bits = (bits ^ (bits >> word(30))) * word(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> word(27))) * word(0x94D049BB133111EB)
    return bits ^ (bits >> word(31))


@compiled
def draw(address, number):
    return mix(mix(word(address)) + word(number) * word(0x9E3779B97F4A7C15))


@compiled
def horner(x, terms):
    total = 0.0
    for term in terms:
        total = total * x + term
    return total


@compiled
def move(position, velocity, angle, spin, tick):
    """In float64. The angle is taken to be small, which saves reducing it."""
    for lane in range(len(position)):
        square = angle[lane] * angle[lane]
        sin = angle[lane] + angle[lane] * square * horner(square, SINE)
        cos = 1 + square * horner(square, COSINE)
        force = 10.0 if draw(tick * LANES + lane, 1) >> word(63) else -10.0
        push = (force + 0.05 * spin[lane] * spin[lane] * sin) * (1 / 1.1)
        swing = (9.8 * sin - cos * push) / (2 / 3 - cos * cos * (0.05 / 1.1))
        position[lane] += 0.02 * velocity[lane]
        velocity[lane] += 0.02 * (push - swing * cos * (0.05 / 1.1))
        angle[lane] += 0.02 * spin[lane]
        spin[lane] += 0.02 * swing


@compiled
def bare_cartpole(ticks):
    state = np.zeros((4, LANES))
    fallen = np.zeros(LANES, np.int64)
    for tick in range(ticks):
        move(state[0], state[1], state[2], state[3], tick)
        count = 0
        for lane in range(LANES):
            fallen[count] = lane
            count += (abs(state[0, lane]) > 2.4) | (abs(state[2, lane]) > 0.2094)
        for lane in fallen[:count]:
            for number in range(4):
                state[number, lane] = np.int64(draw(tick * LANES + lane, 2 + number) >> word(11)) * 2.0**-53 / 10 - 0.05
    return state


def packing(recording, table_name):
    """Seconds of one core a step, to deflate what varies and to checksum the observations."""

    def pack(arrays):
        for values in arrays:
            isal_zlib.adler32(values) if values.dtype == np.float32 else isal_zlib.compress(values, 1)

    columns = [recording.read(path) for path in recording.reader.paths if path.startswith(table_name)]
    varying = [values for values in columns if values.min() < values.max()]
    return median_of(lambda: seconds(pack, varying), 5) / recording.lengths.sum()


def write(name, size):
    piece = os.urandom(4 << 20)
    with Path(name).open("wb", buffering=0) as file:
        for _ in range(size // len(piece)):
            file.write(piece)


def cartpole():
    peer = max(rival("gymnasium_vector"), rival("gymnax_random"))
    with_h5py = rival("gymnax_h5py")
    recording = rlsim.run("cartpole", "random", runs=1024, steps=10_000, seed=0, out="a.h5", force=True)
    steps = 1024 * 100_000

    def writing_time(name):
        Path(name).unlink(missing_ok=True)
        return seconds(write, name, 10 * recording.path.stat().st_size) / steps

    into_unused = statistics.median(writing_time(f"raw{index}") for index in range(3))
    writing = median_of(lambda: writing_time("raw0"), 5)
    for index in range(3):
        Path(f"raw{index}").unlink()
    summary = on_all_cores(bare_cartpole, 100_000) / (100_000 * LANES) + packing(recording, "episodes/")
    recorded = min(CORES / (summary + packing(recording, "steps/") + writing), 1 / writing)
    bare = "the physics, the draws, deflate and checksums"
    yield row("`cartpole random`, recorded", "only writing, into unused memory", 1 / into_unused, peer, 2.5)
    yield row("the same", f"writing into memory that was just freed, {bare}", recorded, peer, 2.5)
    yield row("the same, against gymnax with h5py", "the same", recorded, with_h5py, 4)
    yield row("`--keep summary`", bare, CORES / summary, peer, 8)


# UCB


@compiled
def only_bounds(actions, steps):
    visits = np.arange(1.0, actions + 1)
    bounds = np.zeros(actions)
    for step in range(steps):
        visits[step % actions] += 1
        for action in range(actions):
            bounds[action] += step / math.sqrt(visits[action])
    return bounds


@compiled
def last_highest(scores):
    """Of positive scores, which sort as their bits do."""
    bits = scores.view(np.int64)
    highest = last = 0
    for index in range(len(bits)):
        highest = max(highest, bits[index])
    for index in range(len(bits)):
        last = max(last, index if bits[index] == highest else 0)
    return last


@compiled
def bare_ucb(runs, steps):
    """It keeps each square root, and has a fixed scale."""
    reach = 1019 * np.sin(np.arange(1, 91) * (math.pi / 90))
    visits = np.ones((runs, 90))
    roots = np.ones((runs, 90))
    values = np.ones((runs, 1)) * reach
    bounds = np.zeros(90)
    for step in range(steps):
        for run in range(runs):
            width = 236 * math.sqrt(math.log(step + run + 90))
            for action in range(90):
                bounds[action] = values[run, action] + width / roots[run, action]
            best = last_highest(bounds)
            gust = 0.9 + np.int64(draw(step * runs + run, 1) >> word(11)) * (0.2 * 2.0**-53)
            visits[run, best] += 1
            roots[run, best] = math.sqrt(visits[run, best])
            values[run, best] += (reach[best] * gust * gust - values[run, best]) / visits[run, best]
    return values


def ucb():
    steps = 2_560_000
    for runs, peer, goal in (1, rival("ucb_one"), 5), (256, rival("ucb_many"), 6):
        cores = min(runs, CORES)
        work = f"`throw ucb`, {runs} run{'s' * (runs > 1)}"
        bounds = cores * steps / on_all_cores(only_bounds, 90, steps)
        yield row(work, "only 90 square roots and divisions", bounds, peer, goal)
        each = runs // cores
        kept = cores * steps / on_all_cores(bare_ucb, each, steps // each)
        yield row("the same", "a loop that keeps its roots, and records nothing", kept, peer, goal)
    large = 20_000 / on_all_cores(only_bounds, 10_000, 20_000)
    yield row("`throw ucb`, 10,000 actions, against 300,000", "only the roots and divisions", large, 300_000, 1)


# Gymnasium


def play_and_keep(env, steps):
    """With a seed for each reset, which is what makes a run repeatable."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps)
    observations = np.zeros((steps, *env.observation_space.shape))
    rewards, terminated, truncated = np.zeros((3, steps))
    env.reset(seed=0)
    for step, action in enumerate(actions):
        observations[step], rewards[step], terminated[step], truncated[step], _ = outcome = env.step(action)
        if outcome[2] or outcome[3]:
            env.reset(seed=step)


def gym():
    steps = 50_000
    kept = {}
    for name in "CartPole-v1", "FrozenLake-v1":
        usual = median_of(lambda: seconds(play, gymnasium.make(name), steps))  # noqa: B023
        unchecked = gymnasium.make(name, disable_env_checker=True)
        kept[name] = median_of(lambda: seconds(play_and_keep, unchecked, steps)) / steps  # noqa: B023
        yield row(f"`gym:{name}`", "a loop that seeds resets and fills arrays", 1 / kept[name], steps / usual, 0.85)
    learning = 1 / rate(f"cartpole {USUAL_PPO} --threads 1", 1, 409_600, 3)
    peer = rival("stable_baselines_ppo", DEEP_RIVALS)
    yield row(
        "PPO on `gym:CartPole-v1`", "that loop and rlsim's learner", 1 / (kept["CartPole-v1"] + learning), peer, 4
    )


if __name__ == "__main__":
    print(machine())
    with scratch():
        heads = "Work", "The bare work", "Allows", "Ratio", "Goal"
        table(heads, (one for part in (cartpole, ucb, gym) for one in part()))
