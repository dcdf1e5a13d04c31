"""A committed project, and a way to see what an agent finds in its copy."""

import shutil

import pytest

from tests.support.agent import loads_when
from tests.support.places import commit_all, write_files
from tests.support.project import LABELLED, QUERIES, SKILL


@pytest.fixture
def shop(tmp_path, make_skill):
    """A committed project, with the skill under test and its labels in it."""
    root = tmp_path / "shop"
    write_files(root, {"till.py": "total = 1\n", "old.py": "gone = 1\n", "src/tax.py": "rate = 19\n"})
    write_files(root, {".gitignore": "*.log\n", "AGENTS.md": "Be brief.\n"})
    make_skill("diff-reviewer", "Reviews changes.", queries=QUERIES, parent=root / ".agents/skills")
    return commit_all(root)


@pytest.fixture
def trial(cli, agent, tmp_path, shop):
    """Run `eval` in a project. Returns the result, with a copy of what the agent found as its `folder`."""

    def run(project=shop, *flags, skill=shop / SKILL, code=0):
        folder = tmp_path / f"seen-{len(agent.requests)}"

        def script(request):
            if request["query"] == LABELLED:
                shutil.copytree(request["cwd"], folder, symlinks=True)
            return loads_when(lambda query, skill: query == LABELLED)(request)

        agent.script = script
        flags = (*flags, "--client", agent.spec, "--runs", 1, "--jobs", 1, "--workspace", f"{folder}-results", "--json")
        ran = cli("eval", skill, "--project", project, *flags)
        assert ran.code == code, ran.out + ran.err
        ran.folder = folder
        return ran

    return run
