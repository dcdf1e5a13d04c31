"""The manual's examples run, its links lead somewhere, and its generated page is current."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

import optimizer

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/write_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "run scripts/write_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    assert [link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text) if not (page.parent / link).exists()] == []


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
