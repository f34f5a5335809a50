import html
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import assert_same, cli, needs

import rlsim
from rlsim.cli import cli as commands
from rlsim.render.reports import figures

PLUGINS = Path(__file__).with_name("plugins.py")


def kinds(page):
    return re.findall('data-kind="(\\w+)"', page.content.decode())


def test_the_report_in_a_browser(made, visit):
    cli("report -o page.html", made("pg").path, made("random").path)
    page = visit("page.html")
    page.click(".ranking a:text-is('pg')")
    assert all(line in page.inner_text("body") for line in made("pg").summary().lines)
    assert "time_limit=500" in page.inner_text(".settings >> nth=0")
    assert {"learning", "weights"} <= {one.get_attribute("data-kind") for one in page.locator("figure").all()}
    assert "episode 299," in page.inner_text(".clip header >> nth=1")
    page.click("button:text-is('first')")
    page.wait_for_selector(".clip header:has-text('episode 0,')")
    page.wait_for_selector(".status:has-text('after step')")  # choosing an episode plays it
    page.fill("#scrubber", "3")
    page.keyboard.press("ArrowRight")
    assert page.locator(".status").all_inner_texts() == ["step 4", "step 4"]


def test_a_phone_in_dark_mode(made, visit):
    rlsim.report(made("throw"), out="page.html")
    page = visit("page.html", viewport={"width": 340, "height": 700}, color_scheme="dark")

    def brightness(selector, name):
        colour = page.locator(selector).first.evaluate("(node, name) => getComputedStyle(node)[name]", name)
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert brightness("body", "backgroundColor") < 40 and brightness("figure svg path", "fill") < 40
    assert brightness("figure text", "fill") > 200 and brightness(".clip text", "fill") > 200


def test_text_stays_text(visit):
    recording = rlsim.run("wordy", "random", plugins=PLUGINS, steps=99, interpret=True, out="a&b.h5")
    framed = rlsim.report(recording, label="</svg><b>$x^$", out="page.html")._repr_html_()
    page = visit("page.html")
    assert not page.locator("b").count() and "note=</script><b>bold</b>" in page.inner_text(".settings")
    assert "</svg><b>$x^$" in page.text_content("figure >> nth=0")
    Path("notebook.html").write_text(f"<meta charset=utf-8>{recording._repr_html_()}{framed}", encoding="utf-8")
    page = visit("notebook.html", ready="iframe")
    assert not page.locator("b").count() and recording.summary().lines[0] in page.inner_text("div")
    assert page.locator("img").evaluate("image => image.naturalWidth") > 500
    assert page.frame_locator("iframe").locator(".status").inner_text() == "step 0"


def forked_twice():
    parent = rlsim.run("bandit", "eg", means=[0.1, 1 / 3, 0.2], steps=300, runs=2, out="parent.h5")
    child = rlsim.fork(parent, at=200, epsilon=0.5, steps=400, out="child.h5")
    return rlsim.fork(child, at=0, action=2, drift=0.1, out="it's.h5")


def inherited():
    source = rlsim.run("bandit", "eg", epsilon=0.7, steps=100, out="source.h5")
    return rlsim.run("bandit", "eg", epsilon=0.1, start_from=source, at=50, steps=200, keep="summary", out="it's.h5")


def forked_episodes():
    parent = rlsim.run("walk", "random", plugins=PLUGINS, interpret=True, limit=4, episodes=5, out="parent.h5")
    return rlsim.fork(parent, at=6, action=[-0.25], out="it's.h5")


def from_gymnasium():
    needs(module="gymnasium")
    return rlsim.run("gym:FrozenLake-v1", "eg", is_slippery=False, episodes=3, interpret=True, out="it's.h5")


@pytest.mark.parametrize("make", [forked_twice, inherited, forked_episodes, from_gymnasium])
def test_the_commands_reproduce_the_recording(make):
    recording = make()
    page = rlsim.report(recording).content.decode()
    shutil.copy(Path(__file__).with_name("plugins.py"), ".")  # the page names the file, but not its folder
    for line in html.unescape(re.search('<pre class="commands">(.*?)</pre>', page, re.DOTALL)[1]).splitlines():
        done = CliRunner().invoke(commands, shlex.split(line)[1:])
        assert done.exit_code == 0, (line, done.output)
    assert_same(recording, "it's-again.h5")


def test_another_programs_loop():
    needs(module="gymnasium")
    import gymnasium

    with rlsim.gymnasium.Record(gymnasium.make("Blackjack-v1"), "theirs.h5") as env:
        for seed in range(5):
            env.reset(seed=seed)
            env.step(0)
    page = rlsim.report("theirs.h5")
    assert kinds(page) == ["learning", "visits", "trajectory"] and b"no command reproduces it" in page.content
    assert b"data-clips" in page.content and b"Left out" not in page.content


def test_a_live_recording():
    pages = []
    rlsim.run(
        "bandit", "eg", steps=500, out="live.h5", on_commit=lambda _: pages or pages.append(rlsim.report("live.h5"))
    )
    assert b"still being written" in pages[0].content


def test_what_would_take_long_to_simulate_is_left_out(made, monkeypatch):
    assert kinds(rlsim.report(made("summary"))) == ["values", "visits", "rewards", "learning", "regret", "optimal"]
    monkeypatch.setattr(figures, "MOST_SIMULATED", 0)
    page = rlsim.report(made("summary"))
    assert "rewards" not in kinds(page) and b"The later episodes of" in page.content
    assert b"The plot rewards, whose steps were not kept" in page.content


def test_a_recording_with_no_steps():
    needs(module="gymnasium")
    import gymnasium

    rlsim.gymnasium.Record(gymnasium.make("CartPole-v1"), "empty.h5").close()
    assert b"No steps have been recorded" in rlsim.report("empty.h5").content
    assert "No steps have been recorded" in rlsim.open("empty.h5")._repr_html_()
    with pytest.raises(rlsim.InputError, match="no steps yet"):
        rlsim.plot("learning", "empty.h5")


def test_a_sweep_s_report_leads_with_the_answer(visit):
    rlsim.sweep(
        "bandit",
        "eg",
        means=[[0.0, 0.5, 1.0]],
        epsilon=[0.9, 0.05, 0.5, 0.3, 0.7],
        runs=8,
        steps=400,
        seed=0,
        out="cells",
    )
    cli("report cells")
    page, compared = visit("report.html"), rlsim.compare("cells")
    names = [entry.name for entry in compared.entries]
    assert page.inner_text("h1") == "Which epsilon is best on bandit?" and page.inner_text(".verdict").startswith(
        names[0]
    )
    assert (
        page.locator(".ranking a").all_inner_texts()
        == page.locator("summary").all_inner_texts()
        == names
        != sorted(names, reverse=True)
    )
    verdicts = page.locator(".ranking td:last-child").all_inner_texts()[1:]
    assert verdicts == ["worse" if pair.apart else "cannot tell" for pair in compared.pairs[:4]]
    assert page.locator("figure").first.get_attribute("data-kind") == "sweep"
    page.click(f".ranking a:text-is('{names[4]}')")
    last = page.locator("details[open]")
    colour = last.locator(".swatch").evaluate("node => getComputedStyle(node).color")
    strokes = "nodes => nodes.map(node => getComputedStyle(node).stroke)"
    for figure in (
        last.locator("[data-kind=values]"),
        page.locator("[data-kind=regret]"),
        page.locator("[data-kind=sweep]"),
    ):
        assert colour in figure.locator("path").evaluate_all(strokes)
    last.locator("text=Watch its episodes").click()
    page.wait_for_selector(f".clip h3:text-is('{names[4]}')", state="attached")


def test_a_paired_difference_is_stated_where_the_intervals_overlap(visit):
    low, high = (rlsim.run("bandit", "eg", offset=offset, runs=10, steps=500, seed=0) for offset in (0, 0.1))
    rlsim.report(low, high, title="Does <it> help?", out="page.html")
    page, (first, second) = visit("page.html"), rlsim.compare(low, high).entries
    assert first.final.low < second.final.high and page.inner_text("h1") == "Does <it> help?"
    assert page.inner_text(".verdict").startswith("offset=0.1 is better than offset=0, by 0.1")


def test_a_bandit_s_report_names_the_best_action_and_the_choice(visit):
    recording = rlsim.run("slots", "eg", seed=0)
    rlsim.report(recording, out="page.html")
    page, rows = visit("page.html"), rlsim.plot("values", recording).data
    best, choice = (max(rows, key=lambda row: row[key])["name"] for key in ("true_mean", "visits"))
    first, second = page.locator(".verdict").all_inner_texts()
    assert best != choice and f"truly best pair of machines is {best}" in first and f"chose {choice}" in first
    assert second.startswith(f"The data cannot tell {choice} from {best}")
    assert {best, choice} <= set(page.locator("[data-kind=values] text").all_text_contents())


def test_a_recording_without_episodes_stays_out_of_the_shared_curve(made):
    short = rlsim.run("cartpole", "random", steps=5, seed=0)
    chart = rlsim.plot("learning", made("pg"), short, label=["long", "short"])
    assert {row["label"] for row in chart.data} == {"long"} and "no episode has ended: short" in chart.axes[
        0
    ].get_title("left").replace("\n", " ")


@pytest.mark.parametrize("width", [340, 700, 1200])
def test_labels_are_whole_and_legible(made, visit, width, recwarn, caplog):
    labels = [
        "方策勾配法で学習した倒立振子の長い名前、二行目まで続く",
        "a baseline that pushes at random, with_a_name_" + "x" * 40,
    ]
    rlsim.report(made("pg"), made("random"), label=labels, out="page.html")
    page = visit("page.html", viewport={"width": width, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
    texts = page.locator("figure text:visible").evaluate_all(
        """nodes => nodes.map(node => {
            const [own, frame] = [node, node.ownerSVGElement].map(one => one.getBoundingClientRect());
            const { a, b } = node.getScreenCTM();
            const size = parseFloat(getComputedStyle(node).fontSize) * Math.hypot(a, b);
            return [node.textContent, size, own.left > frame.left - 4 && own.right < frame.right + 4];
        })"""
    )
    assert min(size for _, size, _ in texts) >= 11 and [text for text, _, inside in texts if not inside] == []
    assert all(label.replace(" ", "") in "".join(text for text, _, _ in texts).replace(" ", "") for label in labels)
    assert (
        page.evaluate("document.documentElement.scrollWidth") == width
        and not recwarn.list
        and "font" not in caplog.text
    )


def test_the_player_leaves_the_page_its_keys(made, visit):
    rlsim.report(made("pg"), out="page.html")
    page = visit("page.html")
    page.locator("#player").scroll_into_view_if_needed()
    before = page.inner_text(".status")
    page.evaluate("addEventListener('keydown', event => window.taken ||= event.defaultPrevented)")
    for key in "End", "Space", "Home", "ArrowRight":
        page.keyboard.press(key)
    assert page.inner_text(".status") == before and page.evaluate("window.taken") is False
    page.click(".clip svg")
    page.keyboard.press("End")
    assert page.inner_text(".status").startswith("after step")


def test_worker_processes_draw_the_same_page(monkeypatch):
    files = [rlsim.run("bandit", "eg", arms=3, epsilon=epsilon, steps=20, seed=0) for epsilon in (0.1, 0.5)]
    here = rlsim.report(files).content
    monkeypatch.setattr("rlsim.render.reports.illustrations._RECORDINGS_A_WORKER", 1)
    monkeypatch.setattr("rlsim.engine.workers.default_threads", lambda: 2)
    monkeypatch.setattr(figures.Figures, "own", None)  # so that this process cannot draw them
    undated = [re.sub(rb"<dc:date>.*?<", b"<", page) for page in (here, rlsim.report(files).content)]
    assert undated[0] == undated[1]
