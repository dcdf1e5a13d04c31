import io
import json
import os
from pathlib import Path

import pytest

from optimizer.jobs.drafting import STARTER_FILE
from tests.support.drafted import drafted_reply, drafted_rows, drafting_writer, field_of

pytestmark = pytest.mark.slow

OWN = {"total the ledger for March": True, "write a limerick [bold]now[/bold]": False}


@pytest.fixture
def writer(agent):
    write = drafting_writer(drafted_rows(40))
    agent.script = lambda request: {"text": write(request["prompt"]), "usage": {"usd": 0.25}}
    return agent


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_audit_says_what_it_read_and_skipped_and_touches_nothing(cli, make_skill, tmp_path):
    rows = [
        {"query": "use ledger-report on this", "should_trigger": True},
        {"query": "total it [bold]now", "should_trigger": True},
        {"query": "total it [bold]now", "should_trigger": False},
        {"query": "no label here"},
    ]
    skill = make_skill(queries=rows)
    before = snapshot(tmp_path)
    ran = cli("queries", skill)
    assert ran.code == 0
    for part in ("triggers.json", "Skipped", "conflicting_labels", "total it [bold]now", "Next:"):
        assert part in ran.out
    assert cli("queries", skill, "--json").json["spend"] is None
    assert snapshot(tmp_path) == before


def test_drafts_extend_the_set_marked_unreviewed_and_leave_the_users_file(cli, make_skill, writer):
    skill = make_skill(queries=OWN)
    own = snapshot(skill)
    result = cli("queries", skill, "--draft", 6, "--writer", writer.spec, "--json").json
    assert own.items() <= snapshot(skill).items()
    assert [query["unreviewed"] for query in result["queries"]].count(True) == 6 and len(result["queries"]) == 8
    assert (result["spend"]["writer_calls"], result["spend"]["usd"]) == (2, 0.5)
    saved = json.loads((skill / "evals/drafted-queries.json").read_text())
    assert all(row["labelled_by"] == "model" and row["reviewed"] is False and row["group"] for row in saved)

    again = cli("queries", skill, "--draft", 4, "--client", writer.spec)
    assert "Model-labelled and unreviewed: 10 of 12" in again.out and "--review" in again.out
    assert json.loads((skill / "evals/drafted-queries.json").read_text())[:6] == saved


def test_drafts_may_name_the_projects_files_and_take_the_settings_language(cli, make_skill, writer, tmp_path):
    (tmp_path / "shop/books").mkdir(parents=True)
    for name in ("books/march.csv", "credentials", "set.json"):
        (tmp_path / "shop" / name).write_text(json.dumps(drafted_rows(2)))
    Path("optimize-description.toml").write_text('language = "Czech"')
    flags = "--project", tmp_path / "shop", "--queries", tmp_path / "shop/set.json", "--writer", writer.spec
    assert cli("queries", make_skill(), "--draft", 4, *flags).code == 0
    prompt = writer.requests[0]["prompt"]
    assert field_of(prompt, "folder").splitlines()[2:] == ["books/march.csv"] and "in Czech" in prompt


def test_a_named_file_is_made_and_then_extended(cli, make_skill, writer, tmp_path):
    skill, file = make_skill(), tmp_path / "mine.json"
    for total in (4, 8):
        assert cli("queries", skill, "--queries", file, "--draft", 4, "--writer", writer.spec).code == 0
        assert len(json.loads(file.read_text())) == total
    assert not (skill / "evals").exists()


def test_a_dry_run_spends_and_writes_nothing(cli, make_skill, writer, tmp_path):
    skill = make_skill(queries=OWN)
    before = snapshot(tmp_path)
    assert cli("queries", skill, "--draft", 6, "--writer", writer.spec, "--dry-run", "--json").json["max_writer_calls"]
    assert cli("queries", skill, "--export", tmp_path / "out.json", "--dry-run").code == 0
    assert not writer.requests and snapshot(tmp_path) == before


def test_a_client_that_was_picked_automatically_needs_consent(cli, make_skill, monkeypatch):
    monkeypatch.setitem(os.environ, "ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setattr("optimizer.trials.runner.Runner.complete", lambda *_: drafted_reply(4))
    skill = make_skill()
    refused = cli("queries", skill, "--draft", 4)
    assert refused.code == 2 and "--yes" in refused.err and not (skill / "evals").exists()
    assert cli("queries", skill, "--draft", 4, "--yes").code == 0


def test_an_unusable_writer_exits_3_and_writes_no_set(cli, make_skill, agent):
    agent.script = lambda request: {"text": "I would rather not."}
    skill = make_skill()
    ran = cli("queries", skill, "--draft", 6, "--writer", agent.spec, "--json")
    assert ran.code == 3 and "I would rather not." in ran.json["error"]["message"]
    assert not (skill / "evals").exists()


def test_review_accepts_flips_drops_and_leaves_the_rest_unreviewed(cli, make_skill, writer, monkeypatch):
    skill = make_skill(queries=OWN)
    cli("queries", skill, "--draft", 6, "--writer", writer.spec)
    monkeypatch.setattr("sys.stdin", io.StringIO("a\nf\nwhat?\nd\ns\n"))
    ran = cli("queries", skill, "--review", "--json")
    assert ran.json["reviewed"] == {"accepted": 1, "flipped": 1, "dropped": 1}
    found = {query["text"]: (query["should_trigger"], query["unreviewed"]) for query in ran.json["queries"]}
    expected = [(True, False), (True, False), None, (False, True), (True, True), (False, True)]
    assert [found.get(row["query"]) for row in drafted_rows(6)] == expected
    assert OWN.keys() <= found.keys() and not any(text in ran.err for text in OWN)


def test_dropping_every_draft_is_no_error(cli, make_skill, writer, monkeypatch):
    skill = make_skill()
    cli("queries", skill, "--draft", 4, "--writer", writer.spec)
    monkeypatch.setattr("sys.stdin", io.StringIO("d\n" * 4))
    ran = cli("queries", skill, "--review")
    assert ran.code == 0 and "4 dropped" in ran.out


def test_confirmation_drafts_are_fresh_and_stay_out_of_the_set(cli, make_skill, writer):
    skill = make_skill(queries={"please merge our invoices": True, "write a limerick": False})
    arguments = ("queries", skill, "--draft", 6, "--for-confirm", "--writer", writer.spec, "--json")
    first, second = cli(*arguments).json, cli(*arguments).json
    texts = [query["text"] for result in (first, second) for query in result["queries"]]
    assert len(set(texts)) == 12 and "merge our invoices" not in texts
    assert first["drafted"]["path"] != second["drafted"]["path"]
    assert len(cli("queries", skill, "--json").json["queries"]) == 2


def test_export_writes_a_set_that_reads_back_and_never_overwrites(cli, make_skill, tmp_path):
    skill, file = make_skill(queries=OWN), tmp_path / "clean.json"
    assert cli("queries", skill, "--export", file).code == 0
    assert {row["query"]: row["should_trigger"] for row in json.loads(file.read_text())} == OWN
    file.write_text("mine")
    assert cli("queries", skill, "--export", file).code == 2 and file.read_text() == "mine"


def test_with_no_model_the_starter_is_never_measured_and_blocks_no_draft(cli, make_skill, writer):
    skill = make_skill()
    ran = cli("queries", skill, "--draft", 6)
    assert ran.code == 2 and STARTER_FILE in ran.err
    unfilled = cli("eval", skill, "--client", "offline")
    assert unfilled.code == 2 and "No trigger set" in unfilled.err
    assert len(cli("queries", skill, "--draft", 6, "--writer", writer.spec, "--json").json["queries"]) == 6


def test_a_filled_starter_is_read_and_never_rewritten(cli, make_skill):
    skill = make_skill()
    cli("queries", skill, "--draft", 6)
    starter = skill / "evals" / STARTER_FILE
    starter.write_text(filled := starter.read_text().replace('"query": ""', '"query": "total the ledger"', 1))
    assert [query["text"] for query in cli("queries", skill, "--json").json["queries"]] == ["total the ledger"]
    assert "needs a model" in cli("queries", skill, "--draft", 6).err and starter.read_text() == filled
