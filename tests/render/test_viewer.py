import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support import cli, needs

import rlsim
from rlsim.render.clip import Clip

PLUGINS = Path(__file__).with_name("plugins.py")


def own(environment, **options):
    return rlsim.run(environment, "random", plugins=PLUGINS, interpret=True, seed=0, **options)


def beside(page, name):
    """The value beside a name, in the first clip."""
    return page.locator(f".groups tr:has(th:text-is('{name}')) td").first.inner_text()


def statuses(page):
    return page.locator(".status").all_inner_texts()


def test_stepping_and_scrubbing_show_the_recorded_steps(made, visit):
    recording = made("pg")
    cli("replay --run 1 --episode best -o page.html", recording.path)
    page, episode = visit("page.html"), recording.episode("best", 1)
    actions = [
        (lambda: None, 0),
        (lambda: page.keyboard.press("ArrowLeft"), 0),
        (lambda: page.keyboard.press("ArrowRight"), 1),
        (lambda: page.keyboard.press("Shift+ArrowRight"), 11),
        (lambda: page.click("#back"), 10),
        (lambda: page.fill("#scrubber", "30"), 30),
        (lambda: page.keyboard.press("ArrowRight"), 31),
        (lambda: page.click("#forward"), 32),
    ]
    for act, index in actions:
        act()
        assert statuses(page) == [f"step {episode.steps[index]:,}"]
        assert beside(page, "angle") == f"{episode.observation[index, 2]:.5g} rad"
        assert beside(page, "push") == ["left", "right"][episode.action[index]]
        assert (beside(page, "reward"), beside(page, "return")) == ("1", str(index + 1))
        assert page.locator(".taken td").nth(1).inner_text() == f"{episode.probability[index]:.4g}"
    page.keyboard.press("End")
    assert statuses(page)[0].startswith(f"after step {episode.steps[-1]:,}, t")
    assert beside(page, "angle") == f"{episode.next_observation[-1, 2]:.5g} rad"


def test_playing_follows_the_clock_and_the_speed(made, visit):
    rlsim.replay(made("throw"), steps=slice(0, 50), out="page.html")  # four steps a second
    page = visit("page.html")
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    picture = page.inner_html(".clip svg")
    page.click("#play")
    page.clock.run_for(1100)
    assert statuses(page) == ["step 4"] and page.inner_html(".clip svg") != picture
    page.keyboard.press("Space")
    page.clock.run_for(1000)
    assert statuses(page) == ["step 4"] and page.inner_text("#play") == "Play"
    page.select_option("#speed", "4")
    page.click("#play")
    page.clock.run_for(1000)
    assert statuses(page) == ["step 20"] and page.inner_text("#play") == "Pause"
    page.clock.run_for(3000)
    assert statuses(page) == ["step 49"] and page.inner_text("#play") == "Play"
    assert f"{made('throw').column('reward', 0)[49]:,.4g} m" in page.text_content(".clip svg")
    assert "bound" in page.inner_text(".choices")


def test_two_recordings_play_side_by_side(made, visit):
    rlsim.replay(made("pg"), made("random"), out="page.html")
    page, short = visit("page.html"), made("random").episode()
    left, right = (one.bounding_box() for one in page.locator(".clip svg").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]
    assert page.locator("h3").all_inner_texts() == ["pg", "random"]
    page.fill("#scrubber", str(len(short) + 5))
    ongoing = made("pg").episode().steps[len(short) + 5]
    assert statuses(page) == [f"step {ongoing:,}", f"after step {short.steps[-1]:,}, terminated"]


@pytest.mark.parametrize("name", ["pg", "throw", "slots", "summary", "rocket"])
def test_the_gif_and_the_page_show_the_same_picture(made, visit, name):
    steps = slice(100, 108)
    rlsim.replay(made(name), steps=steps, out="page.html")
    gif = Image.open(io.BytesIO(rlsim.replay(made(name), steps=steps, out="clip.gif").content))
    frames = [np.array(frame.convert("RGB"), float)[32:] for frame in ImageSequence.Iterator(gif)]
    page = visit("page.html")
    page.keyboard.press("End")
    page.evaluate("document.querySelector('.clip svg').style = 'width: 480px; max-height: none; border: 0'")
    shot = Image.open(io.BytesIO(page.locator(".clip svg").screenshot())).convert("RGB").resize(frames[0].shape[1::-1])

    def coarse(pixels):
        return np.array(Image.fromarray(np.uint8(pixels)).reduce(16), float)

    assert len(frames) >= 8 and np.any(frames[0] != frames[-1])
    assert np.abs(coarse(shot) - coarse(frames[-1])).mean() < 0.25 * (255 - coarse(shot)).mean()


def test_without_draw_the_observations_are_plotted(visit):
    rlsim.replay(own("walk", episodes=2), out="page.html")
    page = visit("page.html")
    cursor = page.locator(".clip circle").first.get_attribute("cx")
    page.keyboard.press("ArrowRight")
    assert "place (km)" in page.text_content(".clip svg")
    assert float(page.locator(".clip circle").first.get_attribute("cx")) > float(cursor)


def test_a_missing_plugin_costs_only_the_picture(visit):
    path = own("stateful", episodes=2).path
    assert "--plugin" in cli("replay -o page.html", path).stderr
    page = visit("page.html")
    assert "place (km)" in page.text_content(".clip svg") and beside(page, "density") == "0.5"


def test_draw_gets_the_state_across_episodes_and_at_their_end():
    clip = Clip.select(own("stateful", episodes=4, runs=2), "", 1, None, slice(4, 18))
    texts = [scene.shapes[0].text for scene in clip.scenes(clip.frames(1))]
    assert texts == [f"{age} True" for age in [4, 5, 6, *range(7), *range(7)]]


def test_gymnasium_environments_show_their_own_frames():
    needs(module="pygame")
    recording = rlsim.run("gym:FrozenLake-v1", "random", episodes=3, seed=0, interpret=True)
    clip, episode = Clip.select(recording, "", 0, "last", None), recording.episode()
    lake = pytest.importorskip("gymnasium").make("FrozenLake-v1", render_mode="rgb_array").unwrapped
    lake.reset()
    lake.s, lake.lastaction = int(episode.next_observation[-1]), int(episode.action[-1])
    assert np.array_equal(list(clip.scenes(clip.frames(1)))[-1].shapes[0].pixels, lake.render())


def test_text_stays_text(visit):
    rlsim.replay(own("wordy", steps=3), label="</title><b>label", out="page.html")
    page = visit("page.html")
    assert page.title() == page.inner_text("h1") == "</title><b>label" and not page.locator("b").count()
    assert page.locator(".clip text").all_text_contents() == ["</script><b>bold</b>", "$x^$"]
    assert "</script><b>bold</b>" in page.inner_text(".choices")


def test_large_pictures_are_thinned_and_the_return_is_not(visit):
    recording = own("static", episodes=1, limit=61)
    assert len(rlsim.replay(recording, out="page.html").content) < 5_000_000
    page = visit("page.html")
    page.keyboard.press("End")
    assert "of its 62 frames" in page.inner_text(".clip header")
    assert beside(page, "return") == f"{recording.episode().total_reward:.5g}"


def test_refusals_leave_no_file(made):
    for recording, options, message in [
        (own("broken", episodes=1), {"out": "out/a.gif"}, r"environment broken .*mauve.*plugins\.py, line"),
        (made("pg"), {"out": "out/a.mp4"}, "must end in .html or .gif"),
        (made("pg"), {"out": "out/a.html", "episode": 301}, "no episode 301"),
        (made("pg"), {"out": "out/a.html", "steps": slice(0, 20_001)}, "At most 20,000 steps"),
    ]:
        with pytest.raises(rlsim.InputError, match=message):
            rlsim.replay(recording, **options)
    assert not list(Path("out").iterdir())


def test_two_recordings_as_json(made):
    found = json.loads(cli("replay --steps 0:3 --json", made("pg").path, made("random").path).stdout)
    assert [one["action"] for one in found] == [
        made(name).column("action", 0)[:3].tolist() for name in ("pg", "random")
    ]


def test_a_window_inside_episodes_shows_their_whole_returns_and_their_ends(made, visit):
    episode = made("random").episode(3)
    rlsim.replay(made("random"), steps=slice(episode.steps[-3], episode.steps[-1] + 4), out="page.html")
    page = visit("page.html")
    assert beside(page, "return") == str(len(episode) - 2)
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    assert statuses(page) == [f"after step {episode.steps[-1]:,}, terminated"]
    assert (beside(page, "return"), beside(page, "angle")) == (
        str(len(episode)),
        f"{episode.next_observation[-1, 2]:.5g} rad",
    )
    assert page.locator(".clip polyline[style*='--red']").count()
    page.keyboard.press("ArrowRight")
    assert beside(page, "return") == "1"
    page.keyboard.press("Home")
    page.click("#play")
    page.wait_for_selector(".status:has-text('after step'):has-text('terminated')")  # playing does not skip it


def test_the_deciding_column_tells_the_rows_apart(visit):
    rlsim.replay(rlsim.run("throw", "ucb", steps=200_000, seed=0), out="page.html")
    page = visit("page.html")
    bounds = page.locator(".choices td:nth-child(3)")
    assert page.locator(".choices th").nth(2).inner_text() == "bound" and len(set(bounds.all_inner_texts())) == 6
    box = bounds.first.bounding_box()
    assert box["x"] + box["width"] < page.viewport_size["width"]


def test_exploring_is_said(made, visit):
    recording = made("bandit")
    step = 200 + int(np.argmax(recording.column("probability", 0)[200:] < 0.5))
    rlsim.replay(recording, steps=slice(step - 1, step + 1), out="page.html")
    page = visit("page.html")
    assert page.inner_text(".note") == ""
    page.keyboard.press("End")
    assert (
        page.inner_text(".note")
        == f"Explored: its greedy action was {rlsim.explain(recording, step).probabilities.argmax()}."
    )


def test_a_fork_is_marked(visit):
    parent = rlsim.run("cartpole", "pg", steps=200, seed=0, out="parent.h5")
    action = int(parent["action"][105, 0])
    fork = rlsim.fork(parent, at=105, gravity=20, action=action, out="fork.h5")
    rlsim.replay(fork, parent, steps=slice(100, 120), out="page.html")
    page = visit("page.html")
    assert page.inner_text("h3") == "gravity=20 from step 105" and statuses(page)[0] == "step 100, before the fork"
    assert page.locator(".mark").all_inner_texts() == [
        f"Forked at step 105: gravity 9.8 → 20, the action {['left', 'right'][action]} is forced",
        "First differs at step 106, in its observation",
    ]
    page.click(".pins .fork")
    first = page.locator(".clip").first
    assert statuses(page)[0] == "step 105" and beside(page, "chosen by") == "the fork"
    assert (
        "probability" not in first.locator(".groups").inner_text() and "Forced" in first.locator(".note").inner_text()
    )


@pytest.mark.parametrize(("name", "width"), [("pg", 340), ("pg", 1000), ("slots", 340), ("rocket", 900)])
def test_nothing_jumps_or_breaks_between_frames(made, visit, name, width):
    rlsim.replay(made(name), steps=slice(0, 60), out="page.html")
    page = visit("page.html", viewport={"width": width, "height": 800})
    layouts = page.evaluate(
        """Array.from({ length: 70 }, () => {
            document.getElementById("forward").click();
            const heights = [...document.querySelectorAll(".readout td")].map(node => node.offsetHeight);
            const top = document.querySelector(".choices")?.offsetTop;
            return [top, document.body.offsetHeight, Math.max(...heights) < 30];
        })"""
    )
    assert {tuple(one) for one in layouts} == {(*layouts[0][:2], True)}
