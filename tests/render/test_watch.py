import contextlib
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import RLSIM, cli, cli_json

import rlsim
from rlsim.analysis.progress import Progress
from rlsim.storage.reader import Reader


@contextlib.contextmanager
def running(line):
    with subprocess.Popen([RLSIM, *line.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_page_follows_a_folder_and_keeps_the_reader_s_place(made, visit):
    Path("cells").mkdir()
    shutil.copy(made("random"), "cells/done.h5")
    Path("cells/broken.h5").write_text("no recording")
    with running("report cells --watch -o page.html") as watch:
        while watch.poll() is None and not Path("page.live.js").exists():
            time.sleep(0.1)
        page = visit("page.html", ready="h2:text('Settings')", viewport={"width": 900, "height": 500})
        assert "damaged" in page.inner_text("#progress table")
        heading = page.locator("h2:text('From first to last')")
        heading.evaluate("node => node.scrollIntoView()")
        with running("run cartpole pg --interpret --episodes 9999 -o cells/live.h5") as writer:
            row = page.locator("#progress tr:has(td:text-is('live'))")
            steps = row.locator("td").nth(4).inner_text()
            page.wait_for_function("() => document.querySelectorAll('#progress polyline').length === 2")
            row.locator(f"td:nth-child(5):not(:text-is('{steps}'))").wait_for()
            assert abs(heading.bounding_box()["y"]) < 3
            writer.send_signal(signal.SIGINT)
            page.wait_for_selector(".answer .ranking")
        page.wait_for_selector(".status")
        assert "stopped" in page.inner_text("#progress table") and abs(heading.bounding_box()["y"]) < 3
        page.close()
        watch.send_signal(signal.SIGINT)
        assert watch.wait(60) == 0
    assert sorted(path.name for path in Path().iterdir()) == ["cells", "page.html"]
    assert not visit("page.html").locator("#progress").count()


@pytest.mark.parametrize(
    ("environment", "options"),
    [("cartpole", {}), ("bandit", {"means": [5.0]}), ("bandit", {"means": [5.0], "keep": "summary"})],
)
def test_progress_reads_only_what_is_new(environment, options, monkeypatch):
    first = rlsim.run(environment, "random", steps=20_000, runs=4, seed=0, out="a.h5", **options)
    progress = Progress(Path("a.h5"))
    assert progress.look() and not progress.look()
    early = list(progress.points)
    rlsim.resume(first, steps=40_000)
    rows, read = [], Reader.read

    def spy(reader, table, names, span=None, runs=None):
        rows.extend([span.start] if table.name in ("steps", "episodes") else [])
        return read(reader, table, names, span, runs)

    monkeypatch.setattr(Reader, "read", spy)
    assert progress.look() and progress.points[: len(early)] == early and 39_000 < progress.points[-1][0] <= 40_000
    assert all(row >= (first.episode_count or first.steps) for row in rows)
    mean = sum(value for _, value in progress.points) / len(progress.points)
    assert mean == pytest.approx(5 if options else 22.2, rel=0.05)


def test_a_folder_is_listed_filtered_and_not_stopped_by_damage(made):
    Path("runs/deeper").mkdir(parents=True)
    for epsilon in 0.1, 0.5:
        rlsim.run("bandit", "eg", epsilon=epsilon, steps=100, seed=0, out=f"runs/{epsilon}.h5")
    shutil.copy(made("pg"), "runs/deeper/pg.h5")
    Path("runs/cut.h5").write_bytes(made("pg").path.read_bytes()[:50_000])
    rows = {Path(row["file"]).name: row for row in cli_json("info runs")}
    assert [row["state"] for row in rows.values()] == ["complete", "complete", "damaged", "complete"]
    assert rows["pg.h5"]["result"] == pytest.approx(made("pg").summary().final_return.mean)
    assert rows["0.5.h5"]["result"] == pytest.approx(rlsim.open("runs/0.5.h5")["reward"].mean())
    assert rows["0.5.h5"]["settings"].keys() == {"environment", "policy", "agent", "runs", "epsilon"}
    lines = cli("info runs policy=eg epsilon=.50 seed=0").stdout.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["file", "0.5.h5", "cut.h5"] and "truncated" in lines[2]
    assert "Did you mean 'epsilon'" in cli("info runs epsilom=1", status=2).stderr
