"""Records the files of one release. Run it under that release, in a new folder named after it, and never again."""

import hashlib
import json
import lzma
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np

import rlsim
from rlsim.gymnasium import Record

KILLED = """
import os, rlsim
rlsim.run("gym:FrozenLake-v1", "eg", steps=1e9, seed=0, out="killed.h5", on_commit=lambda at: at.steps and os._exit(1))
"""


def digests(recording):
    """Of every dataset, as that release reads it."""
    arrays = {path: np.ascontiguousarray(recording.read(path)) for path in recording.reader.datasets}
    return {path: f"{one.shape} {hashlib.sha256(one).hexdigest()[:16]}" for path, one in sorted(arrays.items())}


def record_all():
    def run(name, *plugins, **options):
        return rlsim.run(*plugins, **{"steps": 700, "runs": 2, "seed": 0, "out": f"{name}.h5"} | options)

    run("reinforce", "cartpole", "pg", steps=None, episodes=40, time_limit=30)
    run("ppo", "cartpole", "pg", agent="ppo", hidden=[4], critic_hidden=[4], rollout=64)
    run("sarsa", "cartpole", "eg", agent="sarsa", bins=3)
    run("summary", "slots", "ucb", keep="summary")
    rlsim.fork(run("rocket", "rocket", "pg", rollout=64), at=300, action=[90, 2], max_speed=5, radius=8, out="fork.h5")
    run("from", "rocket", "pg", start_from="rocket.h5", agent="frozen", greedy=True, steps=50)
    Path("rocket.h5").unlink()
    run("taxi", "gym:Taxi-v4", "eg", steps=200)
    run("acrobot", "gym:Acrobot-v1", "pg", agent="ppo", rollout=64, steps=200, runs=1)
    with Record(gymnasium.make("Blackjack-v1"), "loop.h5") as env:
        for seed in range(40):
            env.reset(seed=seed)
            env.step(seed % 2, probability=0.5)
    subprocess.run([sys.executable, "-c", KILLED])


if __name__ == "__main__":
    record_all()
    files = sorted(Path().glob("*.h5"))
    Path("digests.json").write_text(json.dumps({file.stem: digests(rlsim.open(file)) for file in files}, indent=0))
    for file in files:
        Path(f"{file}.xz").write_bytes(lzma.compress(file.read_bytes()))
    for file in [*files, *Path().glob(".*")]:
        file.unlink()
