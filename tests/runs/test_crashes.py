"""Faults, on real processes."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import RLSIM, ROOT, assert_all_deflated, assert_same, cli, cli_json, datasets
from zoo import Sleepy, Treadmill

import rlsim

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and resource limits")

ENDLESS = "run throw ucb --steps 1e12 --keep summary --seed 0 -o a.h5"


@contextlib.contextmanager
def running(line, *more):
    """A command that has committed some steps to a.h5."""
    with subprocess.Popen([RLSIM, *shlex.split(line), *more], stderr=subprocess.PIPE, text=True) as process:
        try:
            while not (Path("a.h5").exists() and rlsim.open("a.h5").steps):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


@pytest.mark.long
@posix
def test_kills_in_every_phase():
    done = subprocess.run([sys.executable, ROOT / "tests/runs/kills.py", "10"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "All 10 kills" in done.stdout


@posix
def test_every_command_reads_a_killed_file_as_it_is():
    with running("run cartpole pg --steps 30M --seed 0 -o a.h5"):
        pass
    before = Path("a.h5").read_bytes()
    assert cli_json("info a.h5")["status"] == "killed"
    for line in (
        "replay a.h5",
        "explain a.h5 --step 5",
        "verify a.h5",
        "diff a.h5 a.h5",
        "fork a.h5 --at 9 --steps 20 -o b.h5",
    ):
        cli(line)
    assert Path("a.h5").read_bytes() == before
    with pytest.raises(OSError):
        datasets("a.h5", "steps")
    steps = rlsim.open("a.h5").steps
    cli("recover a.h5")
    assert_same("a.h5", rlsim.run("cartpole", "pg", steps=steps, seed=0))
    assert sorted(path.name for path in Path().glob("*.h5*")) == ["a.h5", "b.h5"]


@posix
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_closes_the_file_and_says_how_to_go_on(number):
    with running(ENDLESS) as process:
        process.send_signal(signal.Signals[number])
        assert process.wait(60) == 130
        assert process.stderr.read().splitlines()[-1].endswith("run: rlsim resume a.h5")
    stopped = rlsim.open("a.h5")
    assert stopped.status == "closed"
    total = stopped.steps + 1000
    assert_same(rlsim.resume(stopped, steps=total), rlsim.run("throw", "ucb", steps=total, keep="summary", seed=0))


@pytest.mark.parametrize("runs", [1, 3])
def test_a_plugin_that_turns_slow_still_commits(runs):
    seen = []

    def note(commit):
        seen.append(commit.steps)
        if commit.steps > 3001:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        rlsim.run(Sleepy, "random", runs=runs, threads=2, interpret=True, on_commit=note)
    assert seen[-1] < 3001 + 50  # its slow steps take 20 ms each, so this is under a second of them


@posix
@pytest.mark.parametrize("limit", [500_000, 3_000_000, 11_000_000, 26_000_000])
def test_running_out_of_room_leaves_an_ordinary_resumable_file(limit):
    import resource

    words = [RLSIM, *["run", "cartpole", "random", "--steps", "20k", "--runs", "100", "--seed", "0", "-o", "a.h5"]]
    whole = rlsim.run("cartpole", "random", steps=20_000, runs=100, seed=0)
    done = subprocess.run(
        words,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert done.returncode == 1, done.stderr
    assert "no room" in done.stderr and "rlsim resume a.h5" in done.stderr
    assert_all_deflated("a.h5")
    assert len(datasets("a.h5", "steps")["steps/reward"]) == rlsim.open("a.h5").steps
    assert rlsim.open("a.h5").steps * 100 * 18 > limit / 2 - 4e6  # what fitted is kept
    assert_same(rlsim.resume("a.h5"), whole)


def test_a_live_file_can_be_read_but_not_written():
    with running(ENDLESS) as process:
        assert cli_json("info a.h5")["status"] == "live"
        counts = [rlsim.open("a.h5").summary().steps for _ in range(30)]
        assert counts == sorted(counts)
        for line in (f"{ENDLESS} --force", "resume a.h5", "recover a.h5"):
            assert "being written" in cli(line, status=2).stderr
        assert process.poll() is None


def test_the_writers_own_process_can_read(monkeypatch):
    monkeypatch.setattr("rlsim.runs.recorder._COMMIT_ANYWHERE", 0)
    glimpses = []

    def look(commit):
        live = rlsim.open("a.h5")
        assert (live.status, live.steps) == ("live", commit.steps)
        glimpses.append((live, live.transitions(1).next_observation))
        with pytest.raises(rlsim.InputError, match="being written"):
            rlsim.run("cartpole", "random", steps=5, out="a.h5", force=True)

    final = rlsim.run("cartpole", "random", steps=5000, runs=2, seed=0, out="a.h5", on_commit=look)
    assert final.status == "closed" and len(glimpses) > 3
    for live, seen in glimpses:
        assert np.array_equal(seen, final.transitions(1).next_observation[: live.steps])
        assert np.array_equal(seen, live.transitions(1).next_observation)


def test_a_handle_notices_that_its_file_was_replaced():
    old = rlsim.run("cartpole", "random", steps=50, seed=0, out="a.h5")
    rlsim.run("cartpole", "random", steps=50, seed=1, out="a.h5", force=True)
    with pytest.raises(rlsim.InputError, match="replaced"):
        old["reward"]


def test_without_locks_it_still_records(monkeypatch, caplog):
    def unsupported(*arguments, **options):
        raise NotImplementedError

    monkeypatch.setattr("filelock.FileLock.acquire", unsupported)
    assert rlsim.run("cartpole", "random", steps=50).steps == 50
    assert "no locks" in caplog.text


@posix
def test_a_live_file_that_is_renamed_is_followed():
    Path("elsewhere").mkdir()
    with running(ENDLESS) as process:
        Path("a.h5").rename("elsewhere/b.h5")
        assert cli_json("info elsewhere/b.h5")["status"] == "live"
        for line in "recover elsewhere/b.h5", "resume elsewhere/b.h5", "run bandit eg -o elsewhere/b.h5 --force":
            assert "being written" in cli(line, status=2).stderr
        process.terminate()
        assert process.wait(60) == 130
        assert process.stderr.read().endswith("elsewhere/b.h5\n")
    assert rlsim.open("elsewhere/b.h5").status == "closed"
    assert [path.name for path in Path().rglob("*h5*")] == ["b.h5"]


@posix
def test_a_renamed_run_ends_under_its_new_name():
    def rename(commit):
        if not commit.steps:
            Path("a.h5").rename("b.h5")

    recording = rlsim.run("cartpole", "random", steps=5000, out="a.h5", on_commit=rename)
    assert recording.path.name == "b.h5" and rlsim.verify(recording).steps == 5000


@posix
def test_a_run_stops_when_its_file_is_deleted():
    with running(ENDLESS) as process:
        Path("a.h5").unlink()
        assert process.wait(60) == 1
        assert "a.h5 was deleted" in process.stderr.read()
    assert not list(Path().iterdir())


@posix
def test_a_hangup_is_ignored_under_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        run = rlsim.run("cartpole", "random", steps=5000, on_commit=lambda commit: signal.raise_signal(signal.SIGHUP))
    finally:
        signal.signal(signal.SIGHUP, before)
    assert run.complete


@posix
@pytest.mark.parametrize(("redirection", "status"), [(">&-", 0), ("2>&-", 0), ("2>/dev/full", 0), (">/dev/full", 1)])
def test_a_closed_or_full_stream_costs_no_run(redirection, status):
    line = f"{shlex.quote(RLSIM)} run cartpole random --steps 100 -o a.h5 {redirection}"
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr and "Exception" not in done.stderr
    assert ("written to stdout: No space" in done.stderr) == bool(status)
    assert rlsim.verify("a.h5").steps == 100


def test_an_episode_that_never_ends_stops_with_the_remedy():
    with pytest.raises(rlsim.RunError, match="has not ended after.*no time limit.*`steps=`"):
        rlsim.run(Treadmill, "random", episodes=1, runs=100, keep="summary", out="a.h5")
    stopped = rlsim.open("a.h5")
    assert stopped.status == "closed"
    assert rlsim.resume(stopped, steps=stopped.steps + 5, plugins=Treadmill).complete
