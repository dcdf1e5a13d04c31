"""The Python API, as a program calls it."""

import pytest

import optimizer
from optimizer.jobs.settings import ApplySettings, LintSettings
from tests.support.cases import QUERIES


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_subclass_of_the_settings_runs_the_same_job(make_skill):
    class TeamSettings(optimizer.EvalSettings):
        client: tuple[str, ...] = ("offline",)
        team: str = "accounts"

    settings = TeamSettings(skill=make_skill(queries=QUERIES))
    assert optimizer.plan(settings).job == "eval"
    assert len(optimizer.evaluate(settings).results[0].queries) == len(QUERIES)


def test_the_plan_of_a_job_that_edits_a_skill_writes_nothing(make_skill, tmp_path):
    skill = make_skill(queries=QUERIES)
    (skill / "SKILL.md").write_text("---\nname: ledger-report\ndescription: Use when: asked\n---\n")
    run = tmp_path / "run"
    run.mkdir()
    (run / "result.json").write_text(
        f'{{"format_version": 1, "kind": "optimize", "edits": [{{"path": "{skill.as_posix()}", '
        '"part": "description", "before": "Use when: asked", "after": "Sums ledgers."}]}'
    )
    before = files_under(tmp_path)
    for settings in (ApplySettings(run_dir=run), LintSettings(paths=skill, fix=True)):
        with pytest.raises(optimizer.InputError, match="has no plan"):
            optimizer.plan(settings)
    assert files_under(tmp_path) == before
    assert optimizer.apply(run).status == "applied"
