import os
from dataclasses import replace

import pytest
import yaml

from optimizer.base.documents import RunDocument
from optimizer.base.workspace import Workspace
from optimizer.skills.copy import copy_skill, staged_text
from optimizer.skills.read import load_skill
from optimizer.skills.trees import hash_tree, list_tree
from optimizer.trials.journal import Journal
from optimizer.trials.session import Session
from tests.support.frontmatters import SOUND, TRAPS, skill_file, write_skill

ACTING = """description: Use when sorting mail.
allowed-tools:
  - Bash
when_to_use: On request.
hooks:
  Stop: [{command: touch x}]
context: fork
paths: ["*.eml"]"""
FILES = {
    "evals/triggers.json": "[]",
    "references/guide.md": "Guide",
    "agents/openai.yaml": "policy: {}",
    "scripts/data.txt": "",
    "tool.py": "",
    "runner": "#!/bin/sh",
    ".mcp.json": "{}",
    "inner/SKILL.md": "",
}


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def front_of(text):
    return yaml.safe_load(text.split("---\n")[1])


def test_a_defused_copy_keeps_what_decides_the_listing_and_nothing_that_acts(tmp_path):
    text = skill_file(ACTING) + "Now: !`touch a`\n```!\ntouch b\n```\nWow!`c` stays.\n"
    copy_skill(load_skill(write_skill(tmp_path, text.encode(), files=FILES)), tmp_path / "out", defuse=True)
    staged = (tmp_path / "out/SKILL.md").read_text()
    assert front_of(staged) == {
        "name": "demo",
        "description": "Use when sorting mail.",
        "when_to_use": "On request.",
        "paths": ["*.eml"],
    }
    assert "touch" not in staged and "!`" not in staged and "stays" in staged
    assert names(tmp_path / "out") == {"SKILL.md", "references/guide.md", "agents/openai.yaml"}


@pytest.mark.parametrize(
    "front",
    [
        "{name: demo, hooks: {Stop: x}, description: Use it}",
        "name: demo\ndescription: Use it\n<<: {hooks: {Stop: x}}",
        "name: demo\nhooks: &a {Stop: x}\nmetadata: *a\ndescription: Use it",
        "name: demo\nhooks: a\ndescription: Use it\n'hooks': b",
        "  name: demo\n  hooks: a\n  description: Use it",
    ],
)
def test_hooks_are_dropped_however_they_are_written(tmp_path, front):
    skill = load_skill(write_skill(tmp_path, f"---\n{front}\n---\n".encode()))
    staged = front_of(staged_text(skill, defuse=True))
    assert "hooks" not in staged and staged["description"] == "Use it"


def test_a_command_behind_dashes_does_not_become_the_body(tmp_path):
    staged = staged_text(load_skill(write_skill(tmp_path, "description: Use it --- !`date`")), defuse=True)
    assert "!`" not in staged.split("---", 2)[2]


def test_a_full_copy_keeps_all_but_the_labels(tmp_path):
    file = write_skill(tmp_path, ACTING, files=FILES)
    (file.parent / "runner").chmod(0o555)
    copy_skill(load_skill(file), tmp_path / "out", defuse=False)
    assert names(tmp_path / "out") == {"SKILL.md", *FILES} - {"evals/triggers.json"}
    assert os.access(tmp_path / "out/runner", os.X_OK)


def test_the_original_is_staged_byte_for_byte_with_its_flaws(tmp_path):
    for lines, *_ in (SOUND | TRAPS).values():
        text = "\ufeff\r\n" + skill_file(lines).replace("\n", "\r\n") + "Converted twice\r\r\n"
        assert staged_text(load_skill(write_skill(tmp_path, text.encode())), defuse=False) == text


@pytest.mark.parametrize("lines", ["description: Use when: old", "description: &a Old\nlicense: *a"])
def test_the_copy_is_made_from_the_value_and_not_from_the_file(tmp_path, lines):
    file = write_skill(tmp_path, lines)
    candidate = replace(load_skill(file), description="Use when: new #1", body="New body\n")
    file.write_text("Edited during the run")
    copy_skill(candidate, tmp_path / "out" / "demo", defuse=True)
    staged = load_skill(tmp_path / "out" / "demo")
    assert staged.hash == candidate.hash
    assert front_of(staged.file.read_text())["description"] == "Use when: new #1"


def test_links_are_followed_inside_the_folder_only(tmp_path):
    folder = write_skill(tmp_path, files={"docs/a.md": "A", "evals/labels.json": "[]"}).parent
    (tmp_path / "private.txt").write_text("private")
    links = {
        "same.md": "docs/a.md",
        "more": "docs",
        "out.txt": "../private.txt",
        "up": "..",
        "docs/cycle": "..",
        "self": "self",
        "dangling": "nowhere",
        "labels.json": "evals/labels.json",
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    copy_skill(load_skill(folder), tmp_path / "out", defuse=False)
    assert names(tmp_path / "out") == {"SKILL.md", "docs/a.md", "more/a.md", "same.md"}
    assert not any(path.is_symlink() for path in (tmp_path / "out").rglob("*"))


def test_a_trigger_set_kept_outside_evals_is_withheld(tmp_path):
    skill = load_skill(write_skill(tmp_path, files={"queries.csv": "", "data.csv": ""}))
    copy_skill(skill, tmp_path / "out", defuse=True, withheld=[skill.folder / "queries.csv"])
    assert names(tmp_path / "out") == {"SKILL.md", "data.csv"}


def test_a_workspace_inside_the_skill_is_neither_staged_nor_hashed(tmp_path):
    before = load_skill(write_skill(tmp_path))
    Journal(before.folder / "stopped", "eval", fresh=False).record("key", "offline", "trigger", Session())
    Workspace(before.folder / "finished").store(RunDocument(kind="eval"))
    skill = load_skill(before.folder)
    copy_skill(skill, tmp_path / "out", defuse=False)
    assert names(tmp_path / "out") == {"SKILL.md"}
    assert skill.hash == before.hash


def test_a_trees_list_and_hash_leave_dependencies_out_and_do_not_depend_on_its_place(tmp_path):
    source = write_skill(tmp_path / "one", files={"b/c.txt": "c", "node_modules/x.js": ""}).parent
    assert [path.as_posix() for path in list_tree(source)] == ["SKILL.md", "b/c.txt"]
    assert hash_tree(source) == hash_tree(write_skill(tmp_path / "two", files={"b/c.txt": "c"}).parent)
