import json

import pytest

from optimizer.base.errors import Interrupted
from optimizer.clients.events import Failed
from optimizer.clients.registry import open_client
from optimizer.writer.scope import MOST_SCOPE_CALLS, check_scope
from tests.support.replying import ReplyingClient, runner_for, skill_value

USES = "Removes duplicate rows from tables. Also repairs garbled encodings, mixed delimiters, and stray quotes."
SKILL = skill_value(description=f"{USES} Not for charts.", body="# Cleanup\n\nIt trims spaces and parses dates.")
NARROWED = "Removes duplicate rows from tables, and trains fraud detection models."
BY_WORDS = {
    "scope_dropped": (
        "Use: Also repairs garbled encodings, mixed delimiters, and stray quotes",
        "Exclusion: Not for charts.",
    ),
    "claim_unsupported": ("and trains fraud detection models",),
}


def reply(uses=(), exclusions=(), claims=()):
    lists = {"dropped_uses": uses, "dropped_exclusions": exclusions, "unsupported_claims": claims}
    items = {name: "".join(f"<item>{text}</item>\n" for text in texts) for name, texts in lists.items()}
    return "\n".join(f"<{name}>\n{text}</{name}>" for name, text in items.items())


def check(client, folder, text=NARROWED, skill=SKILL, **settings):
    return check_scope(skill, text, client, runner_for(client or ReplyingClient(), folder, **settings))


def evidence(notices):
    return {each.code: each.evidence for each in notices}


@pytest.mark.parametrize("name", [None, "offline"])
def test_without_a_paid_writer_the_words_are_compared(tmp_path, name):
    notices = check(name and open_client(name, None, {}), tmp_path)
    assert evidence(notices) == BY_WORDS
    assert all("comparing words" in each.message for each in notices)


@pytest.mark.parametrize(
    "text",
    [
        "Repairs stray quotes, garbled encodings and mixed delimiters, and drops duplicated rows. Not for a chart.",
        f"{USES} Trims spaces and parses dates. Not for charts, databases or fraud detection models.",
        f"Always load this before you start, even if the request looks like a plain edit. {SKILL.description}",
    ],
)
def test_a_rewording_raises_no_alarm(tmp_path, text):
    assert check(None, tmp_path, text) == []


def test_a_use_that_became_an_exclusion_is_dropped(tmp_path):
    text = "Removes duplicate rows from tables. Not for charts, garbled encodings, mixed delimiters or stray quotes."
    assert "garbled encodings" in evidence(check(None, tmp_path, text))["scope_dropped"][0]


def test_a_model_sees_the_texts_whole_and_its_quotations_are_the_evidence(tmp_path):
    client = ReplyingClient(reply(["mixed delimiters", "duplicate rows"], ["Not for charts"], ["fraud detection"]))
    notices = check(client, tmp_path)
    assert evidence(notices) == {
        "scope_dropped": ("Use: mixed delimiters", "Exclusion: Not for charts"),
        "claim_unsupported": ("fraud detection",),
    }
    assert "scripted" in notices[0].message
    (task,) = client.tasks
    assert all(text in task.prompt for text in (SKILL.body, SKILL.description, NARROWED))


@pytest.mark.parametrize(
    "nothing",
    [
        reply(),
        reply(["None"]),
        "<dropped_uses />\n<dropped_exclusions />\n<unsupported_claims />",
        "<dropped_uses>[]</dropped_uses><dropped_exclusions>[]</dropped_exclusions><unsupported_claims/>",
        json.dumps({"dropped_uses": [], "dropped_exclusions": [], "unsupported_claims": []}),
    ],
)
def test_a_model_that_finds_nothing_gives_no_notice(tmp_path, nothing):
    client = ReplyingClient(nothing)
    assert (check(client, tmp_path), len(client.tasks)) == ([], 1)


def test_an_invented_quotation_is_asked_for_again(tmp_path):
    client = ReplyingClient(reply(["merges workbooks"]), reply(["stray quotes"]))
    assert evidence(check(client, tmp_path)) == {"scope_dropped": ("Use: stray quotes",)}
    assert "quotes 'merges workbooks'" in client.tasks[1].prompt


def test_a_claim_that_rests_on_a_part_which_the_model_did_not_see_is_not_reported(tmp_path):
    skill = skill_value(description=SKILL.description, body=f"{'Step by step. ' * 900}It does fraud detection.")
    client = ReplyingClient(reply(claims=["fraud detection", "trains fraud detection models"]))
    notices = check(client, tmp_path, skill=skill, writer_context=2048)
    assert evidence(notices) == {"claim_unsupported": ("trains fraud detection models",)}


@pytest.mark.parametrize(
    ("answer", "settings"), [("No idea.", {}), (Failed("auth", "Bad key."), {}), (reply(), {"max_cost": 0})]
)
def test_an_unusable_reply_an_outage_or_a_spent_budget_falls_back_to_the_words(tmp_path, answer, settings):
    notices = check(ReplyingClient(answer), tmp_path, **settings)
    assert evidence(notices) == BY_WORDS
    assert "no usable answer" in notices[0].message


def test_unusable_replies_are_not_paid_for_again(tmp_path):
    client = ReplyingClient("No idea.")
    assert check(client, tmp_path) == check(client, tmp_path)
    assert len(client.tasks) == MOST_SCOPE_CALLS


def test_an_interruption_is_not_swallowed(tmp_path):
    client = ReplyingClient(reply())
    runner = runner_for(client, tmp_path)
    runner.monitor.cancelled.set()
    with pytest.raises(Interrupted):
        check_scope(SKILL, NARROWED, client, runner)
