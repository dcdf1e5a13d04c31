"""A trial gives the model what the user's own client gives it, shown on each real agent CLI."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from optimizer.queries.model import Message
from optimizer.trials.assembly import assemble
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.harness import all_harnesses
from tests.support.ledger import NAME, write_skill
from tests.support.places import PLUGIN, commit_all, write_files, write_plugin
from tests.support.scripted.script import LoadSkill, Say, WriteFile, turns

PATIENCE = 600
QUERY = "Sum up the accounts"
RULE = "Round every total to whole euros."
CROWD = {f"office-job-{number:02}": f"Handles office job {number}. " * 36 for number in range(48)}

pytestmark = [
    pytest.mark.real_client,
    pytest.mark.parametrize("harness", [pytest.param(h, id=name) for name, h in all_harnesses().items() if h.binary]),
]


@pytest.fixture(autouse=True)
def connected(harness, server, monkeypatch):
    harness.connect(server.url, monkeypatch)


def first_turn(server):
    request = next(request for request in server.requests if request.tools)
    server.requests.clear()
    return request


def instructions_in(request):
    """The lines of the project's instructions that reached the model, in order."""
    return re.findall(r"Rule \d: [^.]+\.", request.text)


def test_the_listing_and_instructions_equal_those_of_the_bare_client(harness, server, cli, tmp_path):
    project = write_files(tmp_path / "shop", {"app.py": "print(1)\n"})
    write_files(project, {name: f"Rule {at}: {RULE}\n" for at, name in enumerate(harness.instruction_files)})
    skill = write_skill(project / harness.project_skills)
    write_skill(project / harness.project_skills, "invoice-mailer", "Send invoices by mail.")
    commit_all(project)
    flags, arguments = ["--project", project], []
    if harness.plugin_manifest:
        plugin = write_plugin(tmp_path / PLUGIN, CROWD, manifest=harness.plugin_manifest)
        arguments = harness.install_plugin(plugin, Path.home())
        flags += ["--catalog", plugin]
    subprocess.run(
        [*harness.bare_command, *arguments],
        input=QUERY.encode(),
        cwd=project,
        env={**os.environ, **harness.bare_variables, "PWD": str(project)},
        capture_output=True,
        timeout=PATIENCE,
        check=True,
    )
    bare = first_turn(server)

    settings = SetupSettings(project=project, catalog=flags[3:])
    setup, _ = assemble(skill, settings, [harness.name])
    run_session(harness.open(), setup, Request(QUERY, timeout=PATIENCE))
    trial = first_turn(server)

    assert {NAME, "invoice-mailer"} <= bare.listing.keys()
    assert bool(harness.plugin_manifest) == any("office-job" in name for name in bare.listing)
    in_order = list if harness.keeps_order else sorted
    assert in_order(trial.listing) == in_order(bare.listing)
    for name, shown in bare.listing.items():
        short, long = sorted((shown, trial.listing[name]), key=len)
        assert long.startswith(short)
        assert len(long) - len(short) <= harness.listing_slack
    assert instructions_in(trial) == instructions_in(bare) != []
    [seen] = cli("inspect", skill.folder, *flags, *harness.flags, "--timeout", PATIENCE, "--json").json["results"]
    assert seen["shown"] == bare.listing[NAME]
    assert seen["listing"]["skills"] == len(bare.listing)
    assert seen["listing"]["name_only"] == sum(not shown for shown in bare.listing.values())


def test_earlier_turns_reach_the_model_in_order_and_cost_no_request(harness, server, tmp_path):
    texts = ["Look at the books", "Which quarter?", "The third one", "Shall I write the report?", "yes please"]
    history = tuple(Message(role=("user", "assistant")[at % 2], content=text) for at, text in enumerate(texts[:-1]))
    server.script = lambda request: Say("Done.") if request.results else LoadSkill(NAME)
    request = Request(texts[-1], until=NAME, history=history, window=Window.of(None), timeout=PATIENCE)

    session = run_session(harness.open(), Setup((write_skill(tmp_path),)), request)

    assert session.load_turns == {NAME: 1}
    first = server.requests[0]
    places = [first.text.index(text) for text in texts]
    assert places == sorted(places)
    assert NAME in first.listing
    assert len(server.requests) <= 2


def test_a_session_that_begins_with_a_write_is_stopped_there(harness, server, tmp_path):
    server.script = turns(WriteFile("report.md", "Totals"), WriteFile("again.md", "Totals"), LoadSkill(NAME))
    request = Request(QUERY, until=NAME, window=Window.of(None), timeout=PATIENCE)

    session = run_session(harness.open(), Setup((write_skill(tmp_path),)), request)

    assert session.outcome(NAME) == "not_triggered"
    assert [action.kind for action in session.actions] == ["write"]
    assert len(server.requests) <= 2


def test_two_trials_share_most_of_a_request(harness, server, tmp_path):
    """A provider caches the tools, then the system prompt, then the messages, as far as they are unchanged."""
    client, setup, prompts = harness.open(), Setup((write_skill(tmp_path),)), []
    for query in (QUERY, "Tell me a joke"):
        run_session(client, setup, Request(query, timeout=PATIENCE))
        body = first_turn(server).body
        for item in body.get("input", ()):
            item.pop("id", None)  # Codex's own, and no part of the prompt.
        parts = ("tools", "instructions", "system", "systemInstruction", "messages", "input", "contents")
        prompts.append(json.dumps([body[part] for part in parts if part in body]))
    shared = os.path.commonprefix(prompts)  # noqa: RUF071 (these are not paths)
    assert len(shared) / len(prompts[0]) >= harness.least_shared
