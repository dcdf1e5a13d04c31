"""Whole searches on real clients, against the scripted server."""

from pathlib import Path

import pytest

from tests.support.drafted import drafting_writer, is_drafting, is_labelling
from tests.support.harnesses import anthropic, claude_code, codex
from tests.support.scripted.script import Say, loads_when
from tests.support.scripted.server import ScriptedServer
from tests.support.topics import covering, on_topic, rows, write_json

pytestmark = pytest.mark.real_client

NAME = "ledger-report"
DRAFTS = {
    "my apple harvest totals look off": True,
    "which apple crates shipped late in March?": True,
    "reconcile cider sales against apple deliveries": True,
    "rename this git branch": False,
    "draft an email to the landlord": False,
    "why is my dockerfile slow to build": False,
}


def with_writer(trigger, description):
    draft = drafting_writer([{"query": q, "should_trigger": label, "group": q} for q, label in DRAFTS.items()])

    def script(request):
        if is_drafting(request.query) or is_labelling(request.query):
            return Say(draft(request.query))
        return Say(description) if "Write a better description" in request.text else trigger(request)

    return script


def writer_requests(server):
    return [request.text for request in server.requests if "Write a better description" in request.text]


def test_a_bare_skill_reaches_a_verdict_on_claude_code_and_no_held_out_query_reaches_the_writer(
    cli, make_skill, monkeypatch
):
    trigger = loads_when(NAME, lambda request: "apple" in request.query and "apple" in request.listing[NAME])
    with ScriptedServer(with_writer(trigger, covering("apple"))) as server:
        claude_code.HARNESS.connect(server.url, monkeypatch)
        monkeypatch.setattr("optimizer.trials.choice.default_client", lambda: "claude-code")
        skill = make_skill()
        assert (cli(skill).code, server.requests, (skill / "evals").exists()) == (2, [], False)
        result = cli(skill, "--yes", "--runs", 1, "--json").json
    assert (result["verdict"], result["description"]) == ("likely", covering("apple"))
    assert "model-labelled, unreviewed" in (Path(result["run_dir"]) / "report.html").read_text()
    prompts = writer_requests(server)
    assert len(prompts) == 3  # One for each strategy of the first round.
    assert all(query in prompt for query in result["split"]["train"] for prompt in prompts)
    assert not any(query in prompt for query in result["split"]["held_out"] for prompt in prompts)


def test_the_api_writer_sees_train_queries_alone_in_every_round(cli, make_skill, monkeypatch):
    with ScriptedServer(with_writer(loads_when(NAME, lambda _: False), covering("pear"))) as server:
        anthropic.HARNESS.connect(server.url, monkeypatch)
        split = cli(make_skill(queries=DRAFTS), *anthropic.HARNESS.flags, "--runs", 1, "--json").json["split"]
    prompts = writer_requests(server)
    assert len(prompts) == 4
    assert all(query in prompt for query in split["train"] for prompt in prompts)
    assert not any(query in prompt for query in split["held_out"] for prompt in prompts)


def test_a_candidate_that_helps_one_client_and_hurts_the_other_is_refused(cli, make_skill, monkeypatch, tmp_path):
    def wanted(request):
        """Claude's model goes by the topic, and Codex's only by a topic that comes first."""
        shown = request.listing[NAME]
        return on_topic(request.query, shown) if request.protocol == "messages" else shown.startswith("Daisy")

    queries = rows(["apple"], ["onyx"], "train") + rows(["daisy"], ["ruby"], "held_out")
    skill = make_skill(description="Daisy batches are its work.", queries=queries)
    own = write_json(tmp_path / "own.json", [covering("apple", "daisy")])
    script = loads_when(NAME, lambda request: wanted(request) and any(t in request.query for t in ("apple", "daisy")))
    with ScriptedServer(script) as server:
        for harness in (claude_code.HARNESS, codex.HARNESS):
            harness.connect(server.url, monkeypatch)
        options = [f"--client-option=codex:{key}={value}" for key, value in codex.HARNESS.options.items()]
        flags = ["--client", claude_code.HARNESS.spec, "--client", codex.HARNESS.spec, *options]
        result = cli(skill, *flags, "--candidates", own, "--schedule", "full", "--runs", 1, "--json").json
    original, candidate = result["candidates"]
    assert (result["verdict"], candidate["status"]) == ("kept", "hurts_client")
    assert [scores["held_out"] for scores in original["clients"].values()] == [0.5, 1]
    assert [scores["held_out"] for scores in candidate["clients"].values()] == [1, 0.5]


def test_a_winner_that_the_client_cuts_is_reported(cli, make_skill, monkeypatch, tmp_path):
    queries = rows(["apple"], ["onyx"], "train") + rows(["daisy"], ["ruby"], "held_out")
    own = write_json(tmp_path / "own.json", [covering("apple", "daisy") + " It is thorough." * 50])
    skill = make_skill(description=covering("apple"), queries=queries)
    for number in range(40):
        make_skill(f"filler-{number}", "Fills the listing. " * 50, parent=tmp_path / "catalog")
    flags = ["--catalog", tmp_path / "catalog", "--candidates", own, "--runs", 1, "--json"]
    with ScriptedServer(loads_when(NAME, lambda request: on_topic(request.query, request.listing[NAME]))) as server:
        codex.HARNESS.connect(server.url, monkeypatch)
        result = cli(skill, *codex.HARNESS.flags, *flags).json
    assert (result["verdict"], result["results"][0]["listing"]["status"]) == ("likely", "full")
    assert "winner_cut" in [notice["code"] for notice in result["notices"]]


def test_a_candidate_that_claude_code_would_list_by_name_alone_gets_no_trial(cli, make_skill, monkeypatch, tmp_path):
    """Unseen, this one would win: with no description the skill no longer takes the near miss."""
    queries = rows(["apple"], ["onyx"], "train") + rows(["daisy"], ["ruby"], "held_out")
    skill = make_skill(description=covering("ruby"), queries=queries)
    own = write_json(tmp_path / "own.json", [covering("ruby") + " It is thorough." * 60])
    with ScriptedServer(loads_when(NAME, lambda request: on_topic(request.query, request.listing[NAME]))) as server:
        claude_code.HARNESS.connect(server.url, monkeypatch)
        needed = cli("inspect", skill, *claude_code.HARNESS.flags, "--json").json["results"][0]["listing"]["chars"]
        flags = ["--client-option", f"listing_budget={needed + 100}", "--candidates", own, "--runs", 1, "--json"]
        result = cli(skill, *claude_code.HARNESS.flags, *flags).json
    assert (result["verdict"], result["spend"]["trials"]) == ("kept", 1 + 4)
    assert "would not show it" in result["candidates"][1]["refusal"]


def test_a_winner_that_crowds_out_a_neighbour_is_reported(cli, make_skill, monkeypatch, tmp_path):
    queries = rows(["apple"], ["onyx"], "train") + rows(["daisy"], ["ruby"], "held_out")
    skill = make_skill(description=covering("apple"), queries=queries)
    own = write_json(tmp_path / "own.json", [covering("apple", "daisy") + " It is thorough." * 20])
    neighbour = make_skill("zinc-works", "Fills the listing. " * 40, parent=tmp_path / "catalog")
    flags = [*claude_code.HARNESS.flags, "--catalog", neighbour.parent, "--json"]
    with ScriptedServer(loads_when(NAME, lambda request: on_topic(request.query, request.listing[NAME]))) as server:
        claude_code.HARNESS.connect(server.url, monkeypatch)
        needed = cli("inspect", skill, *flags).json["results"][0]["listing"]["chars"]
        budget = f"--client-option=listing_budget={needed + 100}"
        result = cli(skill, *flags, budget, "--candidates", own, "--runs", 1).json
    (notice,) = (notice for notice in result["notices"] if notice["code"] == "neighbour_cut")
    assert (result["verdict"], "zinc-works" in notice["message"]) == ("likely", True)


def test_a_batch_on_claude_code_measures_a_line_for_claude_md_where_no_wording_helps(
    cli, make_skill, monkeypatch, tmp_path
):
    def obeys(request):
        return "even if the task looks simple" in request.text and DRAFTS.get(request.query.strip(), True)

    labels = DRAFTS | {"how many apple trees bore fruit": True}
    make_skill(queries=labels, parent=tmp_path / "skills")
    (make_skill("broken", parent=tmp_path / "skills") / "SKILL.md").write_text("---\nname: [\n")
    with ScriptedServer(with_writer(loads_when(NAME, obeys), covering("pear"))) as server:
        claude_code.HARNESS.connect(server.url, monkeypatch)
        flags = "--runs", 1, "--drafts", 0, "--iterations", 2, "--json"
        batch = cli(tmp_path / "skills", *claude_code.HARNESS.flags, *flags).json
    [run] = batch["runs"]
    assert sorted(row["status"] for row in batch["skills"]) == ["done", "failed"]
    assert (run["verdict"], run["remedy"]["verdict"], [*run["remedy"]["files"].values()]) == (
        "kept",
        "likely",
        ["CLAUDE.md"],
    )
    assert len(run["results"][0]["before"]["queries"]) == len(labels)
