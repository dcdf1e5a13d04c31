"""The manual's examples run, its links lead somewhere, and its generated page is current."""

import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import typer.main

import optimizer
from optimizer.base.settings import declared
from optimizer.cli.app import build_app
from optimizer.jobs.table import JOBS
from tests.support.sessions import StoredSession

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/write_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "run scripts/write_reference.py"


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_the_readme_links_to_every_page():
    readme, *manual = PAGES
    assert set(manual) <= {file for file, _ in links(readme)}


@pytest.mark.slow
def test_the_python_example_runs(capsys):
    skill = shutil.copytree(ROOT / "trigger_sets/csv-cleanup", Path("trigger_sets/csv-cleanup"))
    before = (skill / "SKILL.md").read_bytes()
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out.splitlines()[-1].startswith("draft ")
    assert (skill / "SKILL.md").read_bytes() == before


def test_every_exported_name_is_documented():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in optimizer.__all__ if getattr(optimizer, name).__name__ not in page] == []


def test_the_manual_lists_the_keys_of_a_settings_file():
    table = "".join(re.findall(r"^\|.*", (ROOT / "docs/settings.md").read_text(), re.MULTILINE))
    keys = {name for job in JOBS.values() for name, each in declared(job.settings_model).items() if each.file}
    assert set(re.findall(r"`([\w-]+)`", table)) == {key.replace("_", "-") for key in keys}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    return [
        shlex.split(line.rstrip("& "), comments=True)[1:] for line in lines if line.startswith("optimize-description ")
    ]


@pytest.fixture
def examples():
    shutil.copytree(ROOT / "trigger_sets", "skills", ignore=shutil.ignore_patterns("*-workspace"))
    shutil.copytree("skills/csv-cleanup", "my-skill")


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_every_flag_in_an_example_exists(page):
    known = typer.main.get_command(build_app()).commands
    for words in commands(page):
        flags = {flag for parameter in known.get(words[0], known["optimize"]).params for flag in parameter.opts}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags, words


@pytest.mark.slow
def test_the_readmes_commands_run_with_no_key_and_give_its_result(cli, examples):
    needs_more = ("inspect", "quality", "serve")
    shutil.copytree("my-skill", Path.home() / ".claude/skills/csv-cleanup")
    printed = []
    for words in (words for words in commands(ROOT / "README.md") if words[0] not in needs_more):
        ran = cli(*(next(Path().glob("my-skill-workspace/runs/*")) if word == "RUN_DIR" else word for word in words))
        assert ran.code == 0, (words, ran.err)
        printed += ran.out.splitlines()
    # The first result in the README is a local model's, and the second is the offline one.
    assert set(blocks(ROOT / "README.md", "text")[1].splitlines()) <= set(printed)


@pytest.mark.slow
def test_the_settings_example_is_used(cli, examples):
    Path("optimize-description.toml").write_text(blocks(ROOT / "docs/settings.md", "toml")[0])
    result = cli("eval", "skills/csv-cleanup", "--client", "offline", "--json").json
    assert (len(result["neighbours"]), result["gates"][0]["minimum"]) == (5, 0.8)


@pytest.mark.slow
def test_the_guides_commands_give_its_output(cli, monkeypatch):
    shutil.copytree(ROOT / "trigger_sets/csv-cleanup", "clone/trigger_sets/csv-cleanup")
    guide, printed, codes = (ROOT / "docs/guide.md").read_text(), "", []
    (_, setting_up), *steps = re.findall(r"```(sh|text)\n(.*?)```", guide, re.DOTALL)
    os.chdir(subprocess.check_output(["sh", "-ec", f"{setting_up}pwd"], cwd="clone", text=True).strip())
    session = StoredSession(Path.cwd()).asks(re.search(r'^  "(.*)"$', guide, re.MULTILINE)[1])
    session.lists(**{"csv-cleanup": "Helps with data files."}).says().invokes("csv-cleanup").save()
    monkeypatch.setattr("sys.stdin", io.StringIO("a\n"))

    def without_times(text):
        return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "", text)

    for language, block in steps:
        if language == "text":
            parts = [without_times(line).rstrip(" …") for line in block.splitlines()]
            assert re.search(".*".join(map(re.escape, parts)), without_times(printed), re.DOTALL), (block, printed)
            continue
        for line in block.splitlines():
            run_dir = next(Path().glob(".claude/skills/*-workspace/runs/*optimize*"), None)
            ran = cli(*(run_dir if word == "RUN_DIR" else word for word in shlex.split(line)[1:]))
            printed, codes = ran.err + ran.out, [*codes, ran.code]
    assert codes == [0] * (len(codes) - 1) + [1]
