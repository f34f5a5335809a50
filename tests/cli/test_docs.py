"""The manual's examples run as they are written."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import ROOT

import rlsim
from rlsim.cli import cli as group

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_python_page():
    scope = {}
    for snippet in snippets("docs/python.md", "python"):
        exec(snippet, scope)
    assert scope["longer"].episode_count == 1600


def test_the_commands_page(tmp_path):
    (tmp_path / "page.toml").write_text(snippets("docs/commands.md", "toml")[0])
    for line in [*"".join(snippets("docs/commands.md", "sh")).splitlines(), "rlsim run page.toml --runs 2"]:
        result = CliRunner().invoke(group, shlex.split(line)[1:])
        assert result.exit_code == (" diff " in line), (line, result.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert [name for name in group.list_commands(None) if f"`{name} " not in manual] == []


def test_the_page_on_parts_runs_compiled_and_names_them_all(caplog):
    (snippet,) = snippets("docs/parts.md", "python")
    exec(snippet, {"__name__": "page"})
    assert "interpreted" not in caplog.text
    page = (ROOT / "docs/parts.md").read_text(encoding="utf-8")
    public = [name for name, one in vars(rlsim.parts).items() if callable(one)]
    assert len(public) > 30 and [name for name in public if name not in page] == []


@pytest.mark.long
def test_the_page_on_deep_learners():
    for line in "".join(snippets("docs/deep.md", "sh")).splitlines():
        result = CliRunner().invoke(group, shlex.split(line)[1:])
        assert result.exit_code == 0, (line, result.output)
    exec("".join(snippets("docs/deep.md", "python")), {})


def test_the_page_on_the_textbook(tmp_path):
    (tmp_path / "maze.txt").write_text(snippets("docs/textbook.md", "text")[0])
    for line in "".join(snippets("docs/textbook.md", "sh")).splitlines():
        result = CliRunner().invoke(group, shlex.split(line, comments=True)[1:])
        assert result.exit_code == 0, (line, result.output)


def test_the_page_on_decisions():
    runpy.run_path(str(ROOT / "examples/offers.py"))
    printed = ""
    for line in "".join(snippets("docs/decisions.md", "sh")).splitlines():
        result = CliRunner().invoke(group, shlex.split(line)[1:])
        assert result.exit_code == 0, (line, result.output)
        printed += result.stdout
    start, verdict = snippets("docs/decisions.md", "text")
    assert Path("offers.csv").read_text().startswith(start) and verdict in printed
    exec("".join(snippets("docs/decisions.md", "python")), {})
