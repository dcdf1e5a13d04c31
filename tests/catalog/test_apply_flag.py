"""`--apply` keeps the result that was paid for, whatever stops the write."""

import pytest

from optimizer.base.workspace import Workspace
from tests.support.read_only import make_read_only
from tests.support.shop import TOPICS, covering, rewrite

FLAGS = ("--fix", "--client", "shop", "--apply")


@pytest.fixture
def fixable(client, colliding):
    client.replies = [rewrite(covering(*TOPICS["fruit"]) + " Not for ore.", covering(*TOPICS["metal"]) + " Not food.")]
    return colliding


def files(skills):
    return {folder.name: (folder / "SKILL.md").read_bytes() for folder in skills.iterdir()}


def only_run(skills):
    [run] = skills.with_name("skills-workspace").glob("runs/*")
    return run


@pytest.mark.parametrize("locked", ["fruit", "metal"])
def test_a_read_only_skill_loses_neither_the_verdict_nor_the_report(cli, fixable, monkeypatch, locked):
    originals = files(fixable)
    with monkeypatch.context() as patch:
        make_read_only(fixable / locked, patch)
        ran = cli("catalog", fixable, *FLAGS)
    run = only_run(fixable)
    assert ran.code == 2 and "Permission denied" in ran.err and "optimize-description apply" in ran.err
    assert "likely" in ran.out.lower() and (run / "report.html").is_file()
    assert files(fixable) == originals and not list(fixable.glob("*/.*"))

    assert cli("apply", run, "--json").json["status"] == "applied"
    assert [name for name, text in files(fixable).items() if text == originals[name]] == ["timber"]


def test_a_skill_edited_during_the_run_keeps_the_edit_and_the_result(cli, fixable, make_skill, monkeypatch):
    originals, store = files(fixable), Workspace.store

    def edit_then_store(*arguments, **options):
        make_skill("metal", "Edited in the meantime.", parent=fixable)
        return store(*arguments, **options)

    monkeypatch.setattr(Workspace, "store", edit_then_store)
    ran = cli("catalog", fixable, *FLAGS)
    assert ran.code == 2 and "edited after this run" in ran.err
    assert "likely" in ran.out.lower() and (only_run(fixable) / "report.html").is_file()
    assert [name for name, text in files(fixable).items() if text != originals[name]] == ["metal"]
    assert "Edited in the meantime." in (fixable / "metal" / "SKILL.md").read_text()
