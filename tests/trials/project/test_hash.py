"""A project's hash follows all that an agent can see there, and nothing else."""

import json
import os
import shutil

from tests.support.agent import loads_when
from tests.support.places import git, write_files
from tests.support.project import (
    LABELLED,
    SKILL,
    clone,
    commit,
    set_up,
)


def test_the_hash_is_the_same_in_another_clone(shop):
    commit(shop, {".claude/rules/style.md": "Be plain.\n"})
    other = clone(shop, "--depth=1", "--config", "core.autocrlf=true")
    git(other, "switch", "--quiet", "--detach")
    os.utime(other / ".claude/rules/style.md", (1, 1))

    assert set_up(other).project.hash == set_up(shop).project.hash


def test_the_hash_ignores_labels_results_and_the_skills_own_files(shop, make_skill):
    first = set_up(shop).project.hash
    make_skill("diff-reviewer", "A better text.", queries={"another": True}, parent=shop / ".agents/skills")
    write_files(shop, {f"{SKILL}/evals/optimize-description.baseline.json": {}, f"{SKILL}/notes.md": "", "a.log": ""})
    write_files(shop, {f"{SKILL}-workspace/journal.jsonl": json.dumps({"format_version": 1})})
    hashes = [set_up(shop).project.hash]
    for command in (["add", "--all"], ["commit", "--message", "Improve the skill"]):
        git(shop, *command)
        hashes.append(set_up(shop).project.hash)

    assert hashes == [first] * 3


def test_check_is_free_once_its_baseline_is_committed_and_until_the_project_changes(shop, cli, agent):
    agent.script = loads_when(lambda query, skill: query == LABELLED)
    check = ["check", shop / SKILL, "--project", shop, "--client", agent.spec, "--json"]
    cli(*check, "--update-baseline")
    commit(shop)
    shutil.rmtree(shop / f"{SKILL}-workspace")

    assert cli(*check).json["spend"]["trials"] == 0
    write_files(shop, {"till.py": "total = 2\n"})
    assert cli(*check).json["spend"]["trials"] > 0


def test_the_hash_follows_each_change_that_the_agent_can_see(shop):
    commit(shop, {".claude/rules/style.md": "Be plain.\n"})
    steps = [
        lambda: write_files(shop, {"till.py": "total = 2\n"}),
        lambda: write_files(shop, {"till.py": "total = 3\n"}),
        lambda: git(shop, "add", "till.py"),
        lambda: commit(shop),
        lambda: (shop / "old.py").unlink(),
        lambda: git(shop, "rm", "old.py"),
        lambda: commit(shop),
        lambda: write_files(shop, {"new.py": ""}),
        lambda: git(shop, "add", "--intent-to-add", "new.py"),
        lambda: (shop / "till.py").chmod(0o755),
        lambda: write_files(shop, {".claude/rules/style.md": "Be short.\n"}),
    ]
    hashes = {set_up(shop).project.hash}
    for step in steps:
        step()
        hashes.add(set_up(shop).project.hash)

    assert len(hashes) == len(steps) + 1
