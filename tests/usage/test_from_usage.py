"""From a stored request to a query, and on to a fix that the gate holds."""

import io
import json
from pathlib import Path

import pytest

from optimizer.jobs.usage.sensitive import masked, sensitive_parts
from optimizer.queries.model import Query
from optimizer.queries.sample import sample_queries
from optimizer.queries.split import split_queries
from optimizer.skills.read import load_skill
from tests.support import topics
from tests.support.agent import loads_when
from tests.support.sessions import StoredSession

LEDGER = "Builds ledger reports. Use when the user wants a monthly ledger report or account totals."
FITS = "build the monthly ledger report with account totals"
# Made up, and put together here so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0" + "k1L2m3N4o5P6q7R8"
KEY = "sk-ant-api03-" + "Zq8vN3xLw0RtY7uKp2Hs" + "Jd5Fg9Bc4Me6Xa1VoIiE"


@pytest.fixture
def answer(cli, monkeypatch):
    def run(skill, answers, *flags):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{each}\n" for each in answers)))
        ran = cli("queries", skill, "--from-usage", *flags)
        assert ran.code == 0, ran.err
        return ran

    return run


def kept(skill):
    return json.loads((skill / "evals/real-queries.json").read_text())


def all_text(folder):
    return "".join(file.read_text() for file in folder.rglob("*") if file.is_file())


def test_misses_loads_and_near_misses_are_offered_and_only_the_accepted_are_kept(make_skill, answer, tmp_path):
    skill = make_skill("ledger", LEDGER, queries={"sum the books": True})
    StoredSession().asks("open the books").says("Shall I total them?").asks("yes, do it").says().invokes(
        "ledger"
    ).save()
    StoredSession().asks(FITS).says().save()
    StoredSession().asks("what did we spend").loads("ledger").says().save()
    StoredSession().asks("Sum the  books").loads("ledger").says().save()
    StoredSession().asks("print a label for the monthly ledger report").loads("labels").says().save()

    asked = answer(skill, "adsa").err
    assert "4 of 4: should NOT load ledger" in asked
    assert "The agent loaded labels." in asked
    earlier = [{"role": "user", "content": "open the books"}, {"role": "assistant", "content": "Shall I total them?"}]
    assert [(row["query"], row["should_trigger"], row.get("history"), row["real"]) for row in kept(skill)] == [
        ("yes, do it", True, earlier, True),
        ("print a label for the monthly ledger report", False, None, True),
    ]
    assert FITS not in all_text(tmp_path)
    assert "what did we spend" not in all_text(tmp_path)

    again = answer(skill, "fa", "--json")
    assert "1 of 1: should load ledger" in again.err
    assert [(q["text"], q["should_trigger"]) for q in again.json["queries"] if q["real"]][-1] == (
        "what did we spend",
        False,
    )
    assert "no new request to offer" in answer(skill, "").out


def test_with_nobody_to_answer_nothing_is_kept_or_reported_even_with_yes(make_skill, answer, tmp_path):
    skill = make_skill("ledger", LEDGER)
    StoredSession().asks("how did we do").says().invokes("ledger").save()
    for no_answer in ([], ["", "what?"]):
        ran = answer(skill, no_answer, "--yes", "--json")
        assert (ran.json["from_usage"]["offered"], ran.json["queries"]) == (1, [])
        assert "how did we do" not in ran.out + ran.err + all_text(tmp_path)
    StoredSession().asks("what did we spend").loads("ledger").says().save()
    asked = answer(skill, "s").err
    assert ("how did we do" in asked, "what did we spend" in asked) == (True, False)


def test_thanks_before_a_call_by_hand_is_no_miss_but_taking_up_an_offer_is(make_skill, cli):
    skill, expected = make_skill("ledger", LEDGER), []
    courtesies = (
        "Thanks a lot!",
        "OK.",
        "👍",
        "Merci beaucoup",
        "ありがとうございます",
        "好的。谢谢",
        "Спасибо",
        "धन्यवाद",
    )
    passed_over = [*(("Done.", text) for text in courtesies), ("Anything else?", "ok, thanks")]
    offers = ("Shall I total them?", "ok"), ("要合计吗\uff1f", "好的"), ("I could total them.", "yes, do it")
    requests = [*offers, ("Done.", "thanks, now March"), ("Done.", "fix totals"), ("Done.", "合计")]
    for number, (reply, text) in enumerate([*passed_over, *requests]):
        StoredSession().asks(f"open book {number}").says(reply).asks(text).says().invokes("ledger").save()
        expected.append(text if (reply, text) in requests else f"open book {number}")
    StoredSession().asks("hi").says().asks("ok").says().invokes("ledger").save()
    [row] = cli("usage", skill, "--misses", 50, "--json").json["skills"]
    assert sorted(miss["query"] for miss in row["misses"]) == sorted(expected)


def test_a_folder_that_cannot_be_written_gets_a_way_out(make_skill, answer, cli, monkeypatch, tmp_path):
    skill = make_skill("ledger", LEDGER)
    (skill / "evals").write_text("A file is in the way, which stops even root.")
    StoredSession().asks("how did we do").says().invokes("ledger").save()
    monkeypatch.setattr("sys.stdin", io.StringIO("a\n"))
    ran = cli("queries", skill, "--from-usage")
    assert (ran.code, "--queries FILE" in ran.err) == (2, True), ran.err
    assert answer(skill, "a", "--queries", tmp_path / "mine.json", "--json").json["from_usage"]["accepted"] == 1


def test_no_request_is_left_in_a_background_runs_folder(make_skill, cli):
    ran = cli("queries", make_skill(), "--from-usage", "--background")
    assert (ran.code, "Leave out --background" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("set.csv", "query;should_trigger\nsum the books;yes\n"),
        ("set.yaml", "# Ours.\n- query: sum the books\n  should_trigger: true\n"),
        ("lists.yaml", "should_trigger:\n  - sum the books\nshould_not_trigger:\n  - print it\n"),
        ("set.jsonl", '{"query": "sum the books", "should_trigger": true}\n'),
        ("central.csv", "query,expected_skill\nsum the books,ledger\nprint it,labels\n"),
        ("new.json", None),
    ],
)
def test_an_accepted_request_joins_a_named_set_whole_and_is_not_offered_again(make_skill, answer, tmp_path, name, text):
    skill, named = make_skill("ledger", LEDGER), ("--queries", tmp_path / name, "--json")
    if text:
        (tmp_path / name).write_text(text)
    StoredSession().asks("open the books").says("Total them?").asks("yes; do it").says().invokes("ledger").save()
    queries = answer(skill, "a", *named).json["queries"]
    assert [(q["text"], len(q["history"])) for q in queries if q["real"]] == [("yes; do it", 2)]
    assert ("sum the books" in [q["text"] for q in queries]) == bool(text)
    assert answer(skill, "", *named).json["from_usage"]["offered"] == 0


def test_private_parts_are_warned_of_and_can_be_hidden(make_skill, answer, tmp_path):
    skill = make_skill("ledger", LEDGER)
    text = f"send /home/maria/books.csv to maria@shop.test\x1b with {TOKEN}"
    StoredSession().asks(text).says().invokes("ledger").save()
    asked = answer(skill, "ha").err
    for warning in (f"a secret: {TOKEN}", "a personal path: /home/maria", "an email address: maria@shop.test"):
        assert f"Warning: this looks like {warning}" in asked
    assert kept(skill)[0]["query"] == "send ~/books.csv to someone@example.com with REDACTED"
    assert "maria" not in all_text(tmp_path)
    assert "no new request to offer" in answer(skill, "").out


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        (f"use the key {KEY}.", "use the key REDACTED."),
        ("the password is hunter2x, log in", "the password is REDACTED, log in"),
        ("open postgres://app:s3cretpw@db/shop", "open postgres://app:REDACTED@db/shop"),
        (r"read C:\Users\maria\books.xlsx", r"read ~\books.xlsx"),
        ("ssh to 93.184.216.34 now", "ssh to 192.0.2.1 now"),
        ("a\n-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----\nb", "a\nREDACTED\nb"),
        (f"old {TOKEN}, new {TOKEN[:-2]}zz", "old REDACTED, new REDACTED"),
        ("open postgres://app:shopdb@db/shopdb2", "open postgres://app:REDACTED@db/REDACTED2"),
        ("open postgres://app:p%40ss@db.shop.test/a", "open postgres://app:REDACTED@db.shop.test/a"),
        (f"set SHOP_KEY={KEY} and DB_PASSWORD=correcthorse", "set SHOP_KEY=REDACTED and DB_PASSWORD=REDACTED"),
        ("the password for admin is Summer2024!", "the password for admin is REDACTED"),
        ('my password is "correct horse"', 'my password is "REDACTED"'),
        ("mysql -u root -pSummer shop", "mysql -u root -pREDACTED shop"),
        (
            "curl -u admin:Summer -H 'Authorization: Bearer abcdef'",
            "curl -u admin:REDACTED -H 'Authorization: Bearer REDACTED'",
        ),
        (r"read C:\Users\Maria Lopez\books.xlsx", r"read ~\books.xlsx"),
        ("revert 3f786850e387550fdab836ed7e6dc881de23001b and logo@2x.png, with api_key: $SHOP_KEY2", None),
        ("open reports/2024/Q3-Financial_Summary_FINAL_v2-JohnWick.xlsx", None),
        ("clone git@example.org:shop/app and fix src/components/AccountOverview/index.tsx", None),
        ("the token is missing from /usr/home/page, see v1.2.3", None),
    ],
)
def test_what_looks_private(text, hidden):
    assert masked(text, sensitive_parts([text])) == (hidden or text)
    assert not sensitive_parts([hidden or text])


def test_a_real_request_is_sampled_first_and_the_writer_gets_one():
    queries = [Query(text=f"{label} {n}", should_trigger=label) for label in (True, False) for n in range(5)]
    real = Query(text="real", should_trigger=True, real=True)
    for seed in range(12):
        assert real in sample_queries([*queries, real], 2, seed)
        assert real in split_queries([*queries, real], seed=seed).train


def test_of_two_candidates_the_one_that_fixes_a_real_request_wins(make_skill, cli, agent, tmp_path):
    more = topics.rows(["fern", "gorse", "heath"], [], "held_out")
    more[0] |= {"real": True}
    skill = make_skill(
        description=topics.covering("apple", "birch", "cedar", "daisy", "elder"), queries=topics.SET + more
    )
    original = load_skill(skill).description
    texts = [f"{original} Also gorse heath.", f"{original} Also fern, in any season."]
    agent.script = loads_when(lambda query, listed: topics.on_topic(query, listed["description"]))
    file = topics.write_json(tmp_path / "texts.json", texts)
    assert (
        cli("optimize", skill, "--client", agent.spec, "--candidates", file, "--json").json["description"] == texts[1]
    )


def test_a_stored_miss_is_accepted_fixed_by_optimize_and_held_by_check(make_skill, answer, cli, agent):
    """The scripted agent loads the skill where its description has the request's topic, or the word "plant"."""
    old = topics.covering("apple", "birch", "cedar")
    skill = make_skill(description=old, queries=topics.SET, parent=Path.home() / ".claude/skills")
    missed = topics.query("juniper")
    StoredSession().asks(missed).lists(**{"ledger-report": old}).says().invokes("ledger-report").save()
    StoredSession().asks("a private matter, about the juniper batch of work").says().save()
    [miss, *_] = cli("usage", "--json").json["skills"][0]["misses"]
    assert (miss["query"], miss["evidence"], miss["shown"]) == (missed, "invoked_by_hand", "full")
    answer(skill, "aq")

    def decide(query, listed):
        is_plant = not any(topic in query for topic in (*topics.TRAIN_NO, *topics.HELD_NO))
        return topics.on_topic(query, listed["description"]) or (is_plant and "plant" in listed["description"])

    def script(request):
        if request["task"] == "trigger":
            return loads_when(decide)(request)
        # The writer learns of the gap only from the real request.
        text = (
            f"{old} Also any other plant." if f"{missed} [a real request" in request["prompt"].replace('"', "") else old
        )
        return {"text": f"<description>{text}</description>"}

    agent.script = script
    result = cli("optimize", skill, "--client", agent.spec, "--drafts", 0, "--apply", "--json").json
    assert (result["verdict"], result["applied"]) == ("likely", True)
    assert not [request for request in agent.requests if "private matter" in str(request)]

    gate = "check", skill, "--client", agent.spec
    assert cli(*gate, "--update-baseline").code == 0
    assert cli(*gate).code == 0
    assert cli("apply", result["run_dir"], "--undo").code == 0
    failed = cli(*gate)
    assert (failed.code, missed in failed.out) == (1, True)
