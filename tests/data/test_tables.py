from pathlib import Path

import numpy as np
import pandas
import pytest
from support import assert_same, cli

import rlsim
from rlsim import InputError

CLEAN = "age,plan,offer,paid,chance\n31,basic,mail,0,0.5\n1234.5,pro plus,call,2.25,0.125\n-4,basic,call,1,1\n"
COLUMNS = {"action": "offer", "reward": "paid", "probability": "chance", "context": "age,plan"}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
AS_SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and points": CLEAN.replace(",", ";"),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "from Excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "padded": CLEAN.replace(",", " , ").replace("age", " AGE").replace("offer", "Offer"),
    "empty rows": CLEAN.replace("\n31", "\n\n,,,,\n  \n31") + ",,,,\n\n",
    "a title": 'Offers, by week\n"Printed on\nMonday",,,,\n\n' + CLEAN,
    "a line break in a cell": CLEAN.replace("pro plus", '"pro\nplus"'),
    "other spellings": CLEAN.replace("-4", "−4").replace("mail,0,", "mail,FALSE,").replace("0.125", "1.25E-1"),
    "an index": pandas.DataFrame([line.split(",") for line in CLEAN.splitlines()[1:]]).to_csv(
        header=CLEAN.partition("\n")[0].split(",")
    ),
}


def imported(text, **options):
    Path("log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return rlsim.import_log("log.csv", **COLUMNS | {"out": "log.h5", "force": True} | options)


def assert_is_the_clean_log(log):
    steps = log.transitions()
    assert [one.name for one in log.problem.observations.elements] == ["age", "plan=basic", "plan=pro plus"]
    assert steps.observation.tolist() == [[31, 1, 0], [1234.5, 0, 1], [-4, 1, 0]]
    assert [log.problem.actions.label(action) for action in steps.action] == ["mail", "call", "call"]
    assert (steps.reward.tolist(), steps.probability.tolist()) == ([0, 2.25, 1], [0.5, 0.125, 1])


@pytest.mark.parametrize("how", AS_SAVED)
def test_a_table_as_people_save_it(how):
    assert_is_the_clean_log(imported(AS_SAVED[how]))


def test_parquet_and_data_frames():
    Path("log.csv").write_text(CLEAN)
    frame = pandas.read_csv("log.csv").astype({"plan": "category"}).set_axis([7, 3, 5])
    frame.to_parquet("log.parquet")
    for given in frame, "log.parquet", frame.to_dict("list"):
        assert_is_the_clean_log(rlsim.import_log(given, **COLUMNS | {"context": "*"}, out="log.h5", force=True))
    with pytest.raises(InputError, match="row 2 of the table, the column 'paid'"):
        rlsim.import_log(frame.assign(paid=[0, None, 1]), **COLUMNS, out="other.h5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.25", ""), "row 3 .*'paid' is empty"),
        ("Title\n\n" + CLEAN.replace("\n-4", "\n \n\n-4").replace(",1,1", ",n/a,1"), "row 8 .*'paid' holds 'n/a'"),
        (CLEAN.replace("2.25", "inf"), "row 3 .*'paid' holds 'inf'"),
        (CLEAN.replace("0.125", "0"), "row 3 .*'chance' holds 0. .*cannot be"),
        (CLEAN.replace("0.125", "12.5"), "row 3 .*'chance' holds 12.5. .*percentage"),
        (CLEAN.replace("0.125", "12.5%"), "row 3 .*'chance' holds '12.5%'"),
        (CLEAN.replace("mail", ""), "row 2 .*'offer' is empty"),
        (CLEAN.replace("mail", "Call"), "both 'Call' and 'call'"),
        (CLEAN.replace("31", "$31").replace("-4", "$4"), "row 2 .*'age' holds '.31'"),
        (CLEAN.replace("1234.5", '"1,234"'), "row 3 .*'age' holds '1,234'"),
        (SEMICOLONS.replace("1234,5", "1.234"), "row 3 .*'age' holds '1.234'"),
        ("age;plan;offer;paid;chance\n1.234;a;b;1;1\n", "row 2 .*'age' holds '1.234'.*thousands"),
        (CLEAN + "5,basic\n", "Row 5 .*has 2 cells"),
        (CLEAN.replace("plan", "Age"), "no column 'plan'"),
        (CLEAN.replace("\n", ",1\n").replace("chance,1", "chance,PAID"), "more than one column called 'paid'"),
        (CLEAN.replace("basic", "básico").encode("latin-1"), "not UTF-8"),
        (CLEAN.partition("\n")[0], "no rows"),
        ("", "is empty"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(InputError, match=message):
        imported(text)
    assert [path.name for path in Path().iterdir()] == ["log.csv"]


def test_the_decimal_mark_can_be_given():
    assert imported("age;plan;offer;paid;chance\n1;a;b;1,234;1\n", decimal=",")["reward"].item() == 1.234


def test_a_column_of_ids_is_refused_by_name():
    frame = pandas.DataFrame({"age": 1, "plan": [f"u{row}" for row in range(3000)], "offer": 1, "paid": 1, "chance": 1})
    with pytest.raises(InputError, match="'plan' has 3,000 categories"):
        rlsim.import_log(frame, **COLUMNS, out="log.h5")


def test_many_blocks_with_late_categories_and_episodes(monkeypatch):
    monkeypatch.setattr("rlsim.tables.sources._BLOCK_BYTES", 2000)
    monkeypatch.setattr("rlsim.storage.format._CHUNK_BYTES", 5000)
    random = np.random.default_rng(0)
    visit = np.sort(random.integers(300, size=3000))
    frame = pandas.DataFrame({"visit": visit, "age": random.normal(size=3000) + 1e9, "paid": random.random(3000)})
    frame = frame.assign(plan=np.where(visit > 290, "a", "b"), offer=9 - visit // 100, chance=0.5, left=visit % 2)
    log = imported(frame.to_csv(), episode="visit", terminated="left")
    steps, episodes, groups = log.transitions(), log.episodes(), frame.groupby("visit")
    assert np.array_equal(steps.observation, np.column_stack([frame["age"], visit > 290, visit <= 290]))
    assert np.array_equal(steps.action, frame["offer"]) and np.array_equal(steps.reward, frame["paid"])
    assert np.array_equal(episodes["length"], groups.size()) and np.allclose(
        episodes["total_reward"], groups["paid"].sum()
    )
    assert np.array_equal(episodes["terminated"], groups["left"].last())
    assert np.array_equal(np.flatnonzero(steps.terminated | steps.truncated), episodes["length"].cumsum() - 1)
    with pytest.raises(InputError, match="row 3,002 .*goes back to the episode '0'"):
        imported(pandas.concat([frame, frame[:1]]).to_csv(), episode="visit")


def test_every_reading_command_takes_an_imported_log():
    Path("log.csv").write_text(CLEAN + CLEAN.partition("\n")[2] * 20)
    cli("import log.csv --action offer --reward paid --probability chance --context 'a*,plan' -o log.h5")
    log = rlsim.open("log.h5")
    assert "Imported from log.csv: 63 steps" in cli("info log.h5").stdout
    assert rlsim.diff(log, log).identical and rlsim.compare(log).entries[0].runs == 1
    assert b"call" in rlsim.report(log).content and rlsim.replay(log).content
    assert all(rlsim.plot(kind, log).data for kind in ("learning", "visits", "values"))
    assert pandas.read_csv(rlsim.export(log, "out.csv"))["action_label"].tolist()[:3] == ["mail", "call", "call"]
    with pytest.raises(InputError, match="imported from log.csv, so rlsim cannot simulate"):
        rlsim.verify(log)


def test_a_minari_dataset_comes_back_as_it_went(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    for name in "Taxi-v4", "Blackjack-v1", "Pendulum-v1":
        played = rlsim.run(f"gym:{name}", "random", episodes=3, seed=0, interpret=True)
        rlsim.export(played, minari=f"{name[:4]}-v0")
        ours = rlsim.import_log(minari=f"{name[:4]}-v0", out=f"{name}.h5").transitions(flat=True)
        for field in "observation", "action", "probability", "reward", "next_observation", "terminated", "allowed":
            assert np.array_equal(getattr(ours, field), getattr(played.transitions(flat=True), field)), field
    with pytest.raises(InputError, match="Did you mean 'Taxi-v0'"):
        rlsim.import_log(minari="Taxi-v1", out="a.h5")


def test_a_recording_keeps_its_table_and_names_no_path(tmp_path):
    (tmp_path / "private").mkdir()
    table = tmp_path / "private" / "offers.csv"
    table.write_text("age;plan;pay_a;pay_b\n1;x;0,5;2\n2;y;3;1\n")
    options = {"rewards": "pay_*", "order": "file", "seed": 0}
    short, whole = (
        rlsim.run(f"table:{table}", "linucb", steps=steps, out=f"{steps}.h5", **options) for steps in (9, 30)
    )
    table.unlink()
    assert b"private" not in short.path.read_bytes() and whole.problem.actions.labels == ("a", "b")
    assert np.array_equal(whole["reward"][:, 0], np.array([[0.5, 2], [3, 1]])[np.arange(30) % 2, whole["action"][:, 0]])
    assert_same(rlsim.resume("9.h5", steps=30), whole)
    assert rlsim.verify(rlsim.fork("30.h5", at=10, alpha=0, out="fork.h5").path)
    with pytest.raises(InputError, match="Start a new run"):
        rlsim.fork("30.h5", at=10, context="age", out="other.h5")
