"""A workspace stays out of `git status`, and the user's own files stay in it."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cases import QUERIES, ideal
from tests.support.drafted import drafted_reply


@pytest.fixture
def skill(make_skill, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    return make_skill(queries=QUERIES)


def untracked(repository):
    command = ["git", "ls-files", "--others", "--exclude-standard"]
    return set(subprocess.run(command, cwd=repository, capture_output=True, text=True, check=True).stdout.splitlines())


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (("eval", "--runs", 1), 0),
        (("eval", "--max-trials", 3), 4),
        (("optimize", "--max-trials", 3, "--writer", "offline"), 4),
        (("queries", "--draft", 4, "--for-confirm"), 0),
    ],
    ids=("finished", "stopped", "stopped search", "drafts"),
)
def test_a_run_adds_nothing_to_git_status(cli, agent, skill, tmp_path, words, code):
    agent.script = lambda request: {"text": drafted_reply(8)} if request["task"] == "complete" else ideal(request)
    before = untracked(tmp_path)
    assert cli(words[0], skill, "--client", agent.spec, *words[1:]).code == code
    assert len(list((tmp_path / "ledger-report-workspace").iterdir())) > 1
    assert untracked(tmp_path) == before


def test_a_released_workspace_is_hidden_when_it_is_next_written_to(cli, skill, tmp_path):
    before, released = untracked(tmp_path), Path(__file__).parents[1] / "stored/v1/skills/ledger-report-workspace"
    shutil.copytree(released, tmp_path / released.name)
    assert cli("eval", skill, "--client", "offline").code == 0
    assert untracked(tmp_path) == before


@pytest.mark.parametrize("own", ["notes.md", "runs/marathon.gpx", "history/rome.md"])
def test_a_folder_with_the_users_own_files_is_not_hidden(cli, skill, tmp_path, own):
    (tmp_path / "mine" / own).parent.mkdir(parents=True)
    (tmp_path / "mine" / own).write_text("Mine.")
    for _ in range(2):
        assert cli("eval", skill, "--client", "offline", "--workspace", tmp_path / "mine").code == 0
    assert f"mine/{own}" in untracked(tmp_path)
    assert not (tmp_path / "mine/.gitignore").exists()


def test_a_gitignore_that_the_user_emptied_stays_empty(cli, skill, tmp_path):
    cli("eval", skill, "--client", "offline")
    (tmp_path / "ledger-report-workspace/.gitignore").write_text("")
    cli("eval", skill, "--client", "offline")
    assert any(name.startswith("ledger-report-workspace/runs/") for name in untracked(tmp_path))
