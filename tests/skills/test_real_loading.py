"""What the bare clients list and load: the ground for lint's rules on loads that fail in silence."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from optimizer.clients.registry import facts_of
from tests.support.frontmatters import write_skill
from tests.support.harness import all_harnesses
from tests.support.places import git
from tests.support.scripted.script import LoadSkill, turns
from tests.support.scripted.server import ScriptedServer
from tests.support.silent_failures import (
    APPROVALS,
    BODIES,
    GRANTS,
    fill_skills_folder,
    write_hiding_skills,
    write_loading_skill,
    write_odd_plugins,
)

pytestmark = pytest.mark.real_client

HARNESSES = {name: harness for name, harness in all_harnesses().items() if harness.binary}


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def project(tmp_path):
    (tmp_path / "shop").mkdir()
    git(tmp_path / "shop", "init", "--quiet")
    return tmp_path / "shop"


def last_request(harness, server, project, *arguments):
    subprocess.run(
        [*harness.bare_command, *arguments],
        input=b"Sort the mail",
        cwd=project,
        env={**os.environ, **harness.bare_variables, "PWD": str(project)},
        capture_output=True,
        timeout=600,
        check=True,
    )
    return [request for request in server.requests if request.tools][-1]


@pytest.mark.parametrize("client", HARNESSES)
def test_a_client_misses_just_the_skills_that_lint_expects_it_to(client, server, project, tmp_path, monkeypatch):
    harness, arguments = HARNESSES[client], []
    harness.connect(server.url, monkeypatch)
    folder = project / harness.project_skills
    missed = fill_skills_folder(folder, tmp_path / "store") | write_hiding_skills(folder)
    traps = facts_of(client).traps
    for name in (*traps.bundled_skills, *traps.reserved_names):
        write_skill(folder, name=name)
    if traps.own_manifests:
        missed |= write_odd_plugins(tmp_path / "plugins", traps.own_manifests[0], tmp_path / "store")
        write_skill(tmp_path / "plugins/usual/skills", 'description: Use when asked.\npaths: "*.eml"', "plugged-paths")
        missed["plugged-paths"] = set()
        for plugin in (tmp_path / "plugins").iterdir():
            with contextlib.suppress(subprocess.CalledProcessError):  # A client may refuse a broken manifest here.
                arguments += harness.install_plugin(plugin, Path.home())

    listing = last_request(harness, server, project, *arguments).listing

    listed = {name.rpartition(":")[2] for name in listing}
    assert missed.keys() - listed == {name for name, clients in missed.items() if client in clients}
    if traps.bundled_skills:
        replaced = {name: listing[name] == "Use when sorting mail." for name in listed - missed.keys()}
        assert replaced == dict.fromkeys(traps.bundled_skills, True) | dict.fromkeys(traps.reserved_names, False)


def test_claude_code_loads_just_the_skills_that_lint_expects_it_to(server, project, monkeypatch):
    harness = HARNESSES["claude-code"]
    harness.connect(server.url, monkeypatch)
    write_loading_skill(project.parent, project.name).unlink()
    (project / "count.sh").chmod(0o755)

    def fails(cases, *arguments):
        names = [f"case-{number}" for number in range(len(cases))]
        for name, (fields, body) in zip(names, cases, strict=True):
            write_loading_skill(project / harness.project_skills, name, fields, body)
        server.script = turns([LoadSkill(name) for name in names])
        sent = last_request(harness, server, project, *arguments).text
        return [f"The body of {name}." not in sent for name in names]

    cases = [(fields, "") for fields in APPROVALS] + [("", body) for body in BODIES]
    assert fails(cases) == [*APPROVALS.values(), *BODIES.values()]
    # A grant lasts for the rest of the turn, so each has a session of its own.
    for grant, command, refused in GRANTS:
        assert fails([(f"allowed-tools: {grant}", f"!`{command}`")], "--allowedTools", "Skill") == [refused], command
