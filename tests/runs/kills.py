"""Kills real writers with SIGKILL at random moments, and checks each file that they leave.

    python tests/runs/kills.py 200

Each kill aims at one phase in turn: creation, streaming, closing, recovery, or a resume. Writers commit every few
milliseconds here, so that many kills land inside a commit. Needs a system that can fork.
"""

import collections
import os
import random
import select
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import assert_same

import rlsim
from rlsim.engine import sizing
from rlsim.runs import recorder

JOBS = [
    {"environment": "cartpole", "policy": "pg", "episodes": 150, "runs": 5},
    {"environment": "throw", "policy": "ucb", "steps": 120_000, "runs": 2},
    {"environment": "cartpole", "policy": "random", "steps": 2500, "runs": 130},
    {"environment": "cartpole", "policy": "random", "steps": 20_000, "runs": 20, "keep": "summary"},
]
PHASES = ["creation", "streaming", "closing", "recovery", "resume"]
CUES = {"creation": (b"b", b"s"), "streaming": (b"s", b"c"), "closing": (b"c", b"e")}
FILE = Path("run.h5")


def watch(work, start, delay):
    """Run `work` in a child, and kill it `delay` seconds after a cue. Returns each cue's time and its last commit."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            recorder._COMMIT_ANYWHERE = recorder._COMMIT_AT_CHUNK_END = 0.002
            sizing._BLOCK_STEPS = 15_000
            os.write(writing, b"b0\n")
            work(lambda commit: os.write(writing, b"%c%d\n" % (b"c" if commit.fraction >= 1 else b"s", commit.steps)))
            os.write(writing, b"e0\n")
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writing)
    times, steps = {}, 0
    with os.fdopen(reading, "rb", buffering=0) as cues:
        while True:
            left = max(0, times[start] + delay - time.monotonic()) if start in times else None
            if not select.select([cues], [], [], left)[0]:
                os.kill(child, signal.SIGKILL)
                break
            if not (line := cues.readline()):
                break
            times.setdefault(line[:1], time.monotonic())
            steps = max(steps, int(line[1:]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL)
    return times, steps


def kill_during(work, start, end, dice):
    """Time the phase once, then kill within it, again if the child was too quick. Returns its last reported commit."""
    before = FILE.read_bytes() if FILE.exists() else None
    times, _ = watch(work, None, 0)
    span, skew = times[end] - times[start], 4 if start == b"c" else 1  # the file itself closes early in that phase
    while True:
        FILE.write_bytes(before) if before else FILE.unlink(missing_ok=True)
        times, steps = watch(work, start, span * dice.random() ** skew)
        if end not in times:
            return steps


def check(whole, reported):
    left = rlsim.open(FILE)
    assert left.steps >= reported, "a committed step was lost"
    assert rlsim.diff(left, whole).difference is None
    assert left.summary().steps == left.lengths.sum()
    assert not left.steps or len(left.episode("last").reward)
    assert rlsim.verify(left)
    assert_same(rlsim.resume(FILE), whole)
    return left.status if left.reader.unclosed else "closed"


def main(kills):
    dice, outcomes = random.Random(0), collections.Counter()
    wholes = [rlsim.run(**job, seed=0, out=f"whole{index}.h5") for index, job in enumerate(JOBS)]
    for kill in range(kills):
        phase, job, whole = PHASES[kill % len(PHASES)], JOBS[kill % len(JOBS)], wholes[kill % len(JOBS)]
        FILE.unlink(missing_ok=True)

        def run(on_commit, job=job):
            rlsim.run(**job, seed=0, out=FILE, on_commit=on_commit)

        reported = kill_during(run, *CUES.get(phase, CUES["streaming"]), dice)
        if phase == "recovery":
            kill_during(lambda _: rlsim.recover(FILE), b"b", b"e", dice)
        if phase == "resume":
            reported = max(reported, kill_during(lambda tell: rlsim.resume(FILE, on_commit=tell), b"b", b"e", dice))
        assert FILE.exists() or phase == "creation"
        outcomes[phase, check(whole, reported) if FILE.exists() else "no file yet"] += 1
    for (phase, outcome), count in sorted(outcomes.items()):
        print(f"{phase:<10} {outcome:<12} {count}")
    print(f"All {kills} kills left a file that reads, verifies and resumes to the uninterrupted result, or no file.")


if __name__ == "__main__":
    folder = tempfile.mkdtemp()
    os.chdir(folder)
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
    shutil.rmtree(folder)
