"""What `usage` counts, and which misses it finds."""

import json
import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from optimizer.jobs.usage import activity
from optimizer.trials.process import guarded_folder
from tests.support.places import write_files
from tests.support.sessions import StoredSession

LEDGER = "Builds ledger reports. Use when the user wants a monthly ledger report or account totals."
FITS = "build the monthly ledger report with account totals"


@pytest.fixture
def ledger(make_skill):
    make_skill("labels", "Prints shipping labels.", parent=Path.home() / ".claude/skills")
    return make_skill("ledger", LEDGER, parent=Path.home() / ".claude/skills")


@pytest.fixture
def usage(cli):
    def run(*arguments):
        ran = cli("usage", *arguments, "--json")
        assert ran.code == 0, ran.err
        return ran.json, {row["name"]: row for row in ran.json["skills"]}

    return run


def counts(row):
    return row["automatic"], row["explicit"]


def misses(row):
    return [(miss["query"], miss["evidence"], miss["shown"]) for miss in row["misses"]]


def test_copies_and_subagents_count_once_and_trials_not_at_all(ledger, usage, cli):
    first = StoredSession().asks("sum it").loads("ledger").says().asks("and March?").loads("ledger", fails=True).save()
    first.fork().runs("model", "opus").invokes("ledger", "again").loads("dataviz").save()
    parent = StoredSession().asks(FITS)
    parent.subagent().asks(FITS).loads("ledger").save()
    parent.says().save()
    with guarded_folder() as folder:
        StoredSession(folder / "project").asks(FITS).loads("ledger").save()

    result, rows = usage()
    assert (counts(rows["ledger"]), counts(rows["labels"]), rows["labels"]["last_used"]) == ((2, 1), (0, 0), None)
    assert (result["requests"], result["conversations"]["claude-code"]) == (4, 3)
    assert (result["other_skills"], result["unread"]) == ({"dataviz": 1}, {})
    assert rows["ledger"]["misses"] == []
    assert rows["labels"]["listing_tokens"] == len("- labels: Prints shipping labels.\n") // 4
    assert "Never used in these conversations, at about 8 tokens in each: labels." in cli("usage").out


@pytest.mark.parametrize(
    ("entry", "shown"),
    [
        ({"ledger": LEDGER}, "full"),
        ({"ledger": LEDGER[:30] + "…"}, "truncated"),
        ({"ledger": "Builds ledger reports."}, "other_text"),
        ({"ledger": ""}, "name_only"),
        ({"labels": "Prints."}, "absent"),
    ],
)
def test_a_call_by_hand_gives_the_request_before_it_and_what_was_shown_then(ledger, usage, entry, shown):
    session = StoredSession().asks("how did we do in March").lists(**entry).says()
    session.invokes("ledger").lists(ledger=LEDGER).says().save()
    _, rows = usage("ledger")
    assert misses(rows["ledger"]) == [("how did we do in March", "invoked_by_hand", shown)]
    assert list(rows) == ["ledger"]


def test_the_clients_own_additions_are_not_the_request(ledger, usage):
    session = StoredSession().asks("<ide_opened_file>a.py</ide_opened_file>how did we do").says()
    session.asks("[Request interrupted by user]").runs("cost").asks("<local-command-stdout>$1</local-command-stdout>")
    session.add("user", "A summary of the conversation", isCompactSummary=True).invokes("ledger").save()
    assert misses(usage()[1]["ledger"]) == [("how did we do", "invoked_by_hand", None)]


def test_a_prompt_typed_while_the_agent_works_is_a_request_and_another_agents_is_not(ledger, usage):
    session = StoredSession().asks("rename this").calls("Bash").queues([{"type": "text", "text": "how did we do"}])
    session.queues("<task-notification>done</task-notification>").queues(FITS, origin={"kind": "peer"}).says()
    session.add("user", FITS, origin={"kind": "channel"}).asks(f"<teammate-message>{FITS}</teammate-message>")
    session.add("content-replacement").invokes("ledger").save()
    result, rows = usage()
    assert (result["requests"], result["unread"]) == (3, {})
    assert misses(rows["ledger"]) == [("how did we do", "invoked_by_hand", None)]


def test_after_a_rewind_the_miss_is_the_request_that_was_replaced(ledger, usage):
    edited = StoredSession().asks("how did we do").says().asks("no, not so").says()
    edited.rewinds("how did we do").invokes("ledger").save()
    undone = StoredSession().asks("hello").says().asks("sum it").loads("ledger").says().rewinds("sum it")
    undone.asks(FITS).says().save()
    compacted = StoredSession().asks("early").says().asks("late").says()
    compacted.add("system", parentUuid=None, logicalParentUuid=compacted.rows[-1]["uuid"]).invokes("ledger").save()
    found = {query: evidence for query, evidence, _ in misses(usage()[1]["ledger"])}
    assert found == {"how did we do": "invoked_by_hand", FITS: "estimate", "late": "invoked_by_hand"}


def test_a_forked_skill_and_a_preloaded_one_are_counted(ledger, usage):
    session = StoredSession().asks("how did we do").says().asks("/ledger March")
    session.add("system", subtype="local_command").rows[-1]["content"] = (
        "<local-command-stdout>9</local-command-stdout>"
    )
    session.asks("/compact").runs("compact").asks("<local-command-stdout>Compacted</local-command-stdout>").save()
    forked = session.subagent().add("user", f"Base directory for this skill: {ledger}", isMeta=True)
    forked.add("user", "<command-message>labels</command-message><command-name>labels</command-name>", isMeta=True)
    forked.save()
    result, rows = usage()
    assert (counts(rows["ledger"]), counts(rows["labels"]), result["other_skills"]) == ((0, 1), (1, 0), {})
    assert misses(rows["ledger"]) == [("how did we do", "invoked_by_hand", None)]


def test_a_load_belongs_to_the_picture_or_the_command_that_led_to_it(ledger, usage):
    StoredSession().asks(FITS).says().asks([{"type": "image"}]).loads("labels").says().save()
    session = StoredSession().asks(f"{FITS} now").says().runs("close-month").add("user", "Close it.", isMeta=True)
    session.loads("labels").says().save()
    editor = "<ide_selection>a</ide_selection>\n<command-name>/labels</command-name>"
    StoredSession().asks(editor).add("user", "Base directory for this skill: /labels", isMeta=True).save()
    result, rows = usage()
    assert {query for query, *_ in misses(rows["ledger"])} == {FITS, f"{FITS} now"}
    assert (counts(rows["labels"]), result["other_skills"]) == ((2, 1), {"close-month": 1})


def test_reading_a_skills_file_is_neither_a_load_nor_a_miss(ledger, usage):
    StoredSession().asks(FITS).calls("Read", file_path=f"{ledger}/SKILL.md").says().asks(f"{FITS} too").says().save()
    row = usage()[1]["ledger"]
    assert (counts(row), misses(row)) == ((0, 0), [])


@pytest.mark.parametrize(
    ("request_", "is_a_miss"),
    [("no, use the Ledger skill", True), ("try /ledger.", True), ("open /ledger/a.csv in the ledger", False)],
)
def test_asking_for_a_skill_by_name_shows_a_miss_too(ledger, usage, request_, is_a_miss):
    StoredSession().asks("how did we do").says().asks(request_).loads("ledger").save()
    row = usage()[1]["ledger"]
    assert (counts(row), misses(row)) == ((1, 0), [("how did we do", "invoked_by_hand", None)] * is_a_miss)


def test_a_skill_for_use_by_hand_has_misses_only_when_it_is_asked_about(ledger, usage):
    file = ledger / "SKILL.md"
    file.write_text(file.read_text().replace("---\n", "---\ndisable-model-invocation: true\n", 1))
    StoredSession().asks("how did we do").says().invokes("ledger").save()
    assert [len(usage(*named)[1]["ledger"]["misses"]) for named in ([], ["ledger"])] == [0, 1]


def test_a_broken_skill_and_a_stale_copy_are_named_as_the_cause(ledger, make_skill, usage, cli):
    broken = write_files(ledger.with_name("taxes"), {"SKILL.md": "No frontmatter."})
    for word in ("taxes", broken):
        ran = cli("usage", word, "--json")
        assert (ran.code, "frontmatter" in ran.err, "lint" in ran.err) == (2, True, True), ran.err
    StoredSession().asks("hello").save()
    assert [each["code"] for each in usage(make_skill("ledger", "Sums ledgers."))[0]["notices"]] == ["copies_differ"]


def test_a_request_that_fits_and_loaded_nothing_is_only_a_suspicion(ledger, usage, cli):
    StoredSession().asks("rename this variable").says().asks(FITS).says().asks(FITS).says().save()
    StoredSession().asks(f"{FITS} now").loads("labels").says().save()
    StoredSession().asks("hello").loads("ledger").says().asks(f"{FITS} again").says().save()
    StoredSession().asks("how did we do").says().invokes("ledger").save()
    row = usage()[1]["ledger"]
    assert misses(row) == [("how did we do", "invoked_by_hand", None), (FITS, "estimate", None)]
    assert "Only a suspicion: nothing loaded, and the offline estimate gives it" in cli("usage").out
    assert usage("--misses", 0)[1]["ledger"] == row | {"misses": []}
    assert "how did we do" not in cli("usage", "--misses", 0).out


def test_a_name_that_the_client_passed_on_as_text_is_a_call_by_hand(ledger, usage):
    StoredSession().asks("how did we do").says().asks("/ledger March").loads("ledger").save()
    row = usage()[1]["ledger"]
    assert (counts(row), misses(row)) == ((0, 1), [("how did we do", "invoked_by_hand", None)])


def test_a_plugins_skill_is_known_by_each_spelling_and_apart_from_its_namesake(ledger, make_skill, tmp_path, usage):
    write_files(tmp_path, {"books/.claude-plugin/plugin.json": {"name": "books"}})
    make_skill("ledger", "Keeps the books.", "Another body.", parent=tmp_path / "books/skills")
    session = (
        StoredSession().asks("a").loads("books:ledger").asks("b").loads("ledger", tmp_path / "books/skills/ledger")
    )
    session.asks("c").loads("ledger").asks("d").loads("other:ledger").save()
    _, rows = usage(tmp_path / "books", ledger)
    assert {name: counts(row) for name, row in rows.items()} == {"books:ledger": (2, 0), "ledger": (1, 0)}


def test_links_and_a_plugins_earlier_versions_are_one_skill(ledger, make_skill, usage):
    plugins, key = Path.home() / ".claude/plugins", "books@shop"
    old, new = (make_skill("audit", parent=plugins / f"cache/shop/books/{n}/skills") for n in ("1.0", "2.0"))
    write_files(new.parents[1], {".claude-plugin/plugin.json": {"name": "books"}})
    write_files(plugins, {"installed_plugins.json": {"plugins": {key: [{"installPath": str(new.parents[1])}]}}})
    write_files(plugins.parent, {"settings.json": {"enabledPlugins": {key: True}}})
    (link := ledger.with_name("sums")).symlink_to(ledger)
    session = StoredSession().asks("a").loads("books:audit", old).invokes("books:audit", folder=new)
    session.asks("b").loads("ledger", ledger).invokes("sums", folder=link).save()
    result, rows = usage()
    assert {name: counts(row) for name, row in rows.items()} == {"audit": (1, 1), "ledger": (1, 1), "labels": (0, 0)}
    assert result["other_skills"] == {}


def test_a_projects_skill_is_suspected_only_in_that_project(make_skill, tmp_path, usage):
    skill = make_skill("ledger", LEDGER, parent=tmp_path / "shop/.claude/skills")
    StoredSession(tmp_path / "shop/src").asks(FITS).says().save()
    StoredSession(tmp_path / "shop-2").asks(f"{FITS} too").says().save()
    result, rows = usage("--project", tmp_path / "shop")
    assert (result["requests"], [miss["query"] for miss in rows["ledger"]["misses"]]) == (1, [FITS])
    assert [miss["query"] for miss in usage(skill)[1]["ledger"]["misses"]] == [FITS]
    os.chdir(tmp_path / "shop")
    result, rows = usage()
    assert (result["requests"], [miss["query"] for miss in rows["ledger"]["misses"]]) == (2, [FITS])


def test_since_and_client_narrow_what_is_read(ledger, usage):
    session = StoredSession().asks("old").loads("ledger")
    session.time = datetime.now(UTC) - timedelta(hours=3)
    session.asks("new").loads("ledger").save()
    periods = {"2026-03-01": 2, "2026-03-04": 1, "yesterday": 1, "7d": 1, "4 hours": 1, "1h": 0}
    assert {since: usage("--since", since)[1]["ledger"]["automatic"] for since in periods} == periods
    result, rows = usage("--client", "codex")
    assert (result["conversations"], counts(rows["ledger"])) == ({"codex": 0}, (0, 0))
    assert [each["code"] for each in result["notices"]] == ["no_conversations"]


def test_what_cannot_be_read_is_passed_over_and_counted(ledger, usage, cli):
    session = StoredSession().asks("half \ud83d \x1b[2J a pair").says().add("new-kind").add("user", 7)
    session.add("user", "no time", timestamp="soon").add("user", "year one", timestamp="0001-01-01T00:00:00Z")
    session.invokes("ledger").save()
    with session.file.open("ab") as file:
        file.write(b'\n[1]\n\xff\xfe\n{"type": "user", "mess')
    before = session.file.read_bytes()
    result, rows = usage()
    assert (result["unread"], counts(rows["ledger"])) == ({"unknown_record": 4, "torn_line": 3}, (0, 1))
    shown = cli("usage").out
    assert "Passed over: 4 unknown records, 3 torn lines." in shown
    assert "\x1b[2J" not in shown
    assert session.file.read_bytes() == before


def test_only_the_latest_requests_are_compared_and_it_says_so(ledger, usage, monkeypatch):
    monkeypatch.setattr(activity, "MOST_RECENT", 2)
    StoredSession().asks("how did we do").says().invokes("ledger").save()
    StoredSession().asks(FITS).says().asks("a").says().asks("b").says().save()
    result, rows = usage()
    assert [miss["evidence"] for miss in rows["ledger"]["misses"]] == ["invoked_by_hand"]
    assert [each["code"] for each in result["notices"]] == ["only_recent_compared"]


def test_rates_are_given_before_and_after_each_change_and_not_as_proof(ledger, usage, cli):
    run = ledger.with_name("ledger-workspace") / "runs/one"
    edit = {"path": str(ledger), "part": "description", "before": LEDGER, "after": "Sums ledgers."}
    write_files(run, {"result.json": {"kind": "optimize", "format_version": 1, "edits": [edit]}})
    StoredSession().asks("how did we do").says().invokes("ledger").save()
    assert cli("apply", run).code == 0
    StoredSession(start=datetime.now(UTC)).asks("how did we do").loads("ledger").asks("thanks").says().save()
    # Codex does not have the skill, so a request made of it must not lower the rate.
    now = {"timestamp": datetime.now(UTC).isoformat()}
    rollout = [("session_meta", {"id": "one"}), ("event_msg", {"type": "user_message", "message": "hello"})]
    lines = "".join(f"{json.dumps(now | {'type': kind, 'payload': payload})}\n" for kind, payload in rollout)
    write_files(Path.home(), {".codex/sessions/rollout-one.jsonl": lines})
    assert usage()[0]["conversations"]["codex"] == 1

    def periods():
        return [(each["change"], each["requests"], *counts(each)) for each in usage()[1]["ledger"]["periods"]]

    assert periods() == [(None, 2, 0, 1), ("applied", 2, 1, 0)]
    assert re.search(r"applied .* 2 +1 +50\.0 +0 +100%\s+This is no proof", cli("usage").out)
    record = json.loads((run / "undo.json").read_text())
    del record["times"]  # As the first release wrote it.
    (run / "undo.json").write_text(json.dumps(record))
    assert periods() == [(None, 2, 0, 1), ("applied", 2, 1, 0)]
    assert cli("apply", run, "--undo").code == 0
    assert [period[0] for period in periods()] == [None, "applied", "undone"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["legder"], "Did you mean ledger?"),
        (["--since", "last spring"], "write a date such as"),
        (["--client", "anthropic"], "no client that stores conversations"),
        (["--project", "nowhere"], "nowhere is not a folder"),
    ],
)
def test_bad_input_gets_the_next_step(ledger, cli, arguments, said):
    ran = cli("usage", *arguments)
    assert (ran.code, said in ran.err) == (2, True), ran.err


def test_a_local_model_ranks_the_suspicions_and_keeps_no_journal(ledger, usage, tiny_model, monkeypatch):
    from optimizer.clients.local.judge import Calibration

    monkeypatch.setattr(Calibration, "log_odds", lambda self, preference: 3.0)
    StoredSession().asks(FITS).says().save()
    before = set(Path.home().rglob("*"))
    result, rows = usage("--client", f"local:{tiny_model}")
    assert (result["estimate"], rows["ledger"]["misses"][0]["score"]) == ("local model's estimate", 0.953)
    assert not [file for file in set(Path.home().rglob("*")) - before if "ledger" in str(file)]


def test_no_other_job_reads_the_stores():
    package = Path(activity.__file__).parents[2]
    readers = {file.name for file in package.rglob("*.py") if "store_reader(" in file.read_text()}
    assert readers == {"registry.py", "activity.py"}
