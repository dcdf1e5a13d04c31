"""The API agent's file tools stay inside the trial folder."""

from dataclasses import replace

import pytest

from optimizer.clients.api_agent.tools import call
from tests.support.ledger import staged_task


@pytest.fixture
def task(tmp_path):
    task = staged_task(tmp_path, kind="run")
    (tmp_path / "private.txt").write_text("private words")
    (task.folder / "data").mkdir()
    (task.folder / "data/march.csv").write_text("rent,900\nfood,300\n")
    (task.folder / "file-link").symlink_to(tmp_path / "private.txt")
    (task.folder / "folder-link").symlink_to(tmp_path)
    return task


@pytest.mark.parametrize("path", ["../private.txt", "{root}/private.txt", "file-link", "folder-link/private.txt"])
@pytest.mark.parametrize("tool", ["Read", "Write", "Edit"])
def test_no_path_or_link_leads_out(task, tmp_path, tool, path):
    texts = {"content": "x", "old_string": "private", "new_string": "x"}
    result = call(task, tool, {"file_path": path.format(root=tmp_path), **texts})
    assert result.failed
    assert "outside" in result.text
    assert (tmp_path / "private.txt").read_text() == "private words"


def test_searches_see_the_folder_alone_and_do_not_hint_at_the_skill(task):
    assert call(task, "Glob", {"pattern": "**/*.csv"}).text == "data/march.csv"
    assert "SKILL" not in call(task, "Glob", {"pattern": "*"}).text
    assert call(task, "Glob", {"pattern": "../*"}).text == "No files found."
    assert call(task, "Grep", {"pattern": "FOOD"}).text == "data/march.csv:2:food,300"
    assert call(task, "Grep", {"pattern": "private"}).text == "No matches."


def test_real_work_writes_and_edits_and_a_trigger_trial_cannot(task):
    write = {"file_path": "out/report.md", "content": "Total: é\r\n"}
    assert call(replace(task, kind="trigger"), "Write", write).failed
    assert not (task.folder / "out").exists()
    call(task, "Write", write)
    call(task, "Edit", {"file_path": "out/report.md", "old_string": "é", "new_string": "1200"})
    assert (task.folder / "out/report.md").read_bytes() == b"Total: 1200\r\n"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Read", {}),
        ("Read", {"file_path": 3}),
        ("Read", {"file_path": "data"}),
        ("Read", {"file_path": "a\0b"}),
        ("Write", {"file_path": "data", "content": ""}),
        ("Edit", {"file_path": "data/march.csv", "old_string": "00", "new_string": ""}),
        ("Bash", {"command": "ls"}),
    ],
)
def test_a_wrong_call_is_an_error_for_the_model_and_no_crash(task, tool, arguments):
    assert call(task, tool, arguments).failed
