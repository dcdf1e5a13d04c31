"""Reading, grouping and editing queries and cases that have earlier turns."""

import csv
import io
import json

import pytest
import yaml

from optimizer.base.digest import digest
from optimizer.base.errors import InputError
from optimizer.queries.audit import audit
from optimizer.queries.cases import load_cases
from optimizer.queries.edit import add_drafts, read_for_editing, save_edits
from optimizer.queries.export import export
from optimizer.queries.grouping import already_used
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import EditRow, Query
from optimizer.queries.split import split_queries
from tests.support.talk import BOOKS, FOLLOW_UPS, LUNCH, turns

ASKED, OFFERED = (turn["content"] for turn in BOOKS)
LAST = {"role": "user", "content": "go ahead"}
TRANSCRIPT = f"User: {ASKED}\nAssistant: {OFFERED}"
ONE_LINE = TRANSCRIPT.replace("\n", " ")
PLAIN = {"query": "paint the fence", "should_trigger": False}


def row(**fields):
    return [{"should_trigger": True, **fields}, PLAIN]


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def said(queries):
    return [(query.text, [turn.model_dump() for turn in query.history]) for query in queries]


def found(reading):
    return said(query for _, query in reading.found)


SPELLINGS = {
    "history.json": row(query="go ahead", history=BOOKS),
    "prior.json": row(prompt="go ahead", priorTurns=BOOKS),
    "context.json": row(query="go ahead", context=BOOKS),
    "beside.json": row(query="go ahead", messages=BOOKS),
    "again.json": row(query="go ahead", conversation=[*BOOKS, LAST]),
    "messages.json": row(messages=[*BOOKS, LAST]),
    "list.json": row(query=[*BOOKS, LAST]),
    "wrapped.json": row(input={"question": "go ahead", "chat_history": BOOKS}),
    "pairs.json": row(query="go ahead", history=[[ASKED, OFFERED]]),
    "by-speaker.json": row(query="go ahead", history=[{"user": ASKED, "assistant": OFFERED}]),
    "lines.json": row(query="go ahead", history=TRANSCRIPT.split("\n")),
    "sharegpt.json": row(
        conversations=[
            {"from": who, "value": x} for who, x in (("human", ASKED), ("gpt", OFFERED), ("human", "go ahead"))
        ]
    ),
    "parts.json": row(
        query="go ahead",
        history=[
            {"role": "User", "content": [{"type": "text", "text": ASKED}]},
            {"role": "model", "parts": [{"text": OFFERED}]},
        ],
    ),
    "item.json": {"should_trigger": [[*BOOKS, LAST]], "should_not_trigger": [PLAIN["query"]]},
    "only-item.json": {"should_trigger": [*BOOKS, LAST], "should_not_trigger": [PLAIN["query"]]},
    "for-a-list.json": {
        "follow-ups": {"history": BOOKS, "should_trigger": ["go ahead"]},
        "should_not_trigger": [PLAIN["query"]],
    },
    "a.jsonl": "\n".join(map(json.dumps, row(query="go ahead", history=BOOKS))),
    "a.yaml": yaml.safe_dump(row(query="go ahead", history=BOOKS)),
    "a.toml": f'[[queries]]\nquery = "go ahead"\nshould_trigger = true\nhistory = [["{ASKED}", "{OFFERED}"]]\n'
    '[[queries]]\nquery = "paint the fence"\nshould_trigger = false\n',
    **{
        f"{name}.csv": table(
            ("query", "history", "should_trigger"), ("go ahead", cell, 1), ("paint the fence", none, 0)
        )
        for name, cell, none in (
            ("json", json.dumps(BOOKS, indent=12), "[]"),
            ("repr", BOOKS, ""),
            ("text", TRANSCRIPT, "n/a"),
        )
    },
    "messages.csv": table(("messages", "should_trigger"), (json.dumps([*BOOKS, LAST]), 1), ("paint the fence", 0)),
    "table.md": f"| History | Query | Should trigger |\n|-|-|-|\n| {ONE_LINE} | go ahead | yes |\n"
    "| - | paint the fence | no |",
    "sections.md": f"## One\n\n**History:**\n- User: {ASKED}\n- Assistant: {OFFERED}\n\n**Query:** go ahead\n\n"
    "**Should trigger:** yes\n\n## Two\n\n**Query:** paint the fence\n\n**Should trigger:** no\n",
    "items.md": f"- Query: go ahead\n  History:\n  - User: {ASKED}\n  - Assistant: {OFFERED}\n\n  Expected: trigger\n"
    "- Query: paint the fence\n  Expected: no-trigger\n",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_gives_the_same_earlier_turns(read, name):
    reading = read(name, SPELLINGS[name])
    assert found(reading) == [("go ahead", BOOKS), ("paint the fence", [])]
    assert (reading.skipped, reading.notices) == ([], [])


def test_a_query_beside_its_whole_conversation_is_not_asked_twice(read):
    answered = [*BOOKS, *turns("go ahead", "Are you sure?")]
    assert found(read("a.json", row(query="go ahead", messages=answered)))[0] == ("go ahead", BOOKS)
    assert found(read("a.json", row(query="go ahead", history=answered)))[0] == ("go ahead", answered)


LABELLED_TURNS = {
    "exchanges": [
        {"user": ASKED, "assistant": OFFERED, "should_trigger": False},
        {"user": "go ahead", "should_trigger": True},
    ],
    "responses": [
        {"prompt": ASKED, "response": OFFERED, "expected": "no-trigger"},
        {"prompt": "go ahead", "expected": "trigger"},
    ],
    "messages": [BOOKS[0] | {"should_trigger": False}, BOOKS[1], LAST | {"should_trigger": True}],
}


@pytest.mark.parametrize("name", LABELLED_TURNS)
def test_each_labelled_turn_is_a_query_after_the_turns_before_it(read, name):
    reading = read("a.json", [{"id": "books", "turns": LABELLED_TURNS[name]}, PLAIN])
    assert found(reading) == [(ASKED, []), ("go ahead", BOOKS), (PLAIN["query"], [])]
    assert [query.should_trigger for _, query in reading.found] == [False, True, False]
    assert not reading.skipped


def test_a_label_on_the_whole_conversation_is_for_its_last_turn(read):
    reading = read("a.json", row(history=LUNCH, turns=[{"query": ASKED, "reply": OFFERED}, {"query": "go ahead"}]))
    assert found(reading) == [("go ahead", [*LUNCH, *BOOKS]), (PLAIN["query"], [])]


def test_a_labelled_turn_after_no_reply_is_skipped_with_the_reason(read):
    rows = [{"query": ASKED, "should_trigger": False}, {"query": "go ahead", "should_trigger": True}]
    reading = read("a.json", [{"turns": rows}])
    assert found(reading) == [(ASKED, [])]
    assert [(each.row, "no reply" in each.reason) for each in reading.skipped] == [("row 1.turns, row 2", True)]
    assert found(read("b.json", {"conversation": rows})) == [(ASKED, []), ("go ahead", [])]  # It may be a topic.


def test_editing_a_labelled_turn_keeps_what_came_before_the_next(skill, put):
    opened = read_for_editing(skill, put("triggers.json", {"turns": LABELLED_TURNS["exchanges"]}))
    save_edits(skill, opened.path, opened.hash, opened.rows[1:])
    assert said(load_trigger_set(skill).queries) == [("go ahead", BOOKS)]


def test_turns_that_open_a_markdown_item_belong_to_that_item(read):
    items = (
        f"- Query: paint the fence\n  Expected: no-trigger\n- History: {ONE_LINE}\n  Query: go ahead\n  Expected: yes"
    )
    assert found(read("a.md", items)) == [("paint the fence", []), ("go ahead", BOOKS)]


def test_rows_that_name_a_role_or_count_turns_are_no_conversation(read):
    rows = [
        {"role": role, "query": f"ask as {role}", "label": "positive", "turns": 3} for role in ("user", "developer")
    ]
    assert found(read("a.json", rows)) == [("ask as user", []), ("ask as developer", [])]


@pytest.mark.parametrize(
    ("messages", "history", "named"),
    [
        ([{"role": "system", "content": "Be brief."}, LAST], [], "a system message"),
        ([BOOKS[0], {"role": "tool", "content": "42"}, BOOKS[1], LAST], BOOKS, "a tool's result"),
        ([BOOKS[0], {"role": "assistant", "tool_calls": [{"id": "1"}]}, BOOKS[1], LAST], BOOKS, "a tool call"),
        ([*BOOKS, {"role": "user", "content": ["go ahead", {"type": "image"}]}], BOOKS, "an image"),
        ([*BOOKS, LUNCH[1], LAST], turns(ASKED, f"{OFFERED}\n\nShall I order a pizza?"), "were joined"),
        ([*BOOKS, LAST, LUNCH[1]], BOOKS, "the reply after"),
        ([*BOOKS, {"role": "assistant", "content": ""}, LAST], BOOKS, "a turn with no text"),
    ],
)
def test_what_is_joined_or_left_out_is_named(read, messages, history, named):
    reading = read("a.json", row(messages=messages))
    [notice] = reading.notices
    assert found(reading)[0] == ("go ahead", history)
    assert notice.code == "conversation_adjusted"
    assert [named in line and line.startswith("row 1") for line in notice.evidence] == [True]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"history": BOOKS[1:]}, "starts with the assistant"),
        ({"history": BOOKS[:1]}, "no reply between them"),
        ({"history": "we spoke about the books"}, "is not a list of turns"),
        ({"history": [ASKED, OFFERED]}, "is not a list of turns"),
        ({"history": [BOOKS[0], {"role": "narrator", "content": "Later."}]}, "'narrator'"),
        ({"history": turns(ASKED, True)}, "true or false"),
        ({"history": BOOKS, "messages": LUNCH}, "could be in 'history' or 'messages'"),
    ],
)
def test_a_conversation_that_does_not_fit_is_skipped_with_the_reason(read, fields, reason):
    reading = read("a.json", row(query="go ahead", **fields))
    assert found(reading) == [("paint the fence", [])]
    assert [(each.row, reason in each.reason) for each in reading.skipped] == [("row 1", True)]


def test_the_same_words_after_other_turns_are_another_query(skill, put):
    put("a.json", [*FOLLOW_UPS, {"query": "go ahead", "should_trigger": False}, FOLLOW_UPS[0]])
    loaded = load_trigger_set(skill)
    assert said(loaded.queries) == [("go ahead", BOOKS), ("go ahead", LUNCH), ("go ahead", [])]
    assert [(each.code, len(each.evidence)) for each in loaded.notices] == [("duplicates", 1)]
    assert loaded.queries[2].key == digest("go ahead")[:12]
    assert not {"conflicting_labels", "near_duplicates"} & {each.code for each in audit(skill, loaded.queries)}
    put("b.json", [{**FOLLOW_UPS[0], "should_trigger": False}])
    with pytest.raises(InputError, match="after the same earlier turns"):
        load_trigger_set(skill)


def test_a_conversation_is_one_group_on_one_side(skill, put):
    talks = [BOOKS, LUNCH, turns("my tyre is flat", "Ring a garage?"), turns("VAT is due", "Total it up?")]
    rows = [{"query": "go ahead", "history": talk, "should_trigger": talk in talks[::3]} for talk in talks]
    later = {"query": "now mail it to Priya", "history": [*BOOKS, *turns("go ahead", "Done.")], "should_trigger": False}
    put("a.json", [*rows, later, {"query": ASKED, "should_trigger": False}])
    queries = load_trigger_set(skill).queries
    assert [query.group == queries[0].group for query in queries] == [True, False, False, False, True, True]
    assert len({query.group for query in queries}) == 4
    for seed in range(4):
        split = split_queries(queries, seed=seed)
        assert {queries[0] in side for side in (split.train, split.held_out)} == {True, False}
        assert (queries[0] in split.train) == (queries[4] in split.train) != (queries[3] in split.train)
    assert already_used(queries[1:], queries[:1]) == list(queries[4:])


def test_the_audit_finds_a_conversation_that_stated_groups_divide(skill, put):
    put("a.json", [*FOLLOW_UPS, {**FOLLOW_UPS[0], "query": "no, email Priya about her holiday", "group": "other"}])
    assert "conversation_apart" in {each.code for each in audit(skill, load_trigger_set(skill).queries)}


@pytest.mark.parametrize("name", ["history.json", "prior.json", "messages.json", "a.yaml", "text.csv", "item.json"])
def test_earlier_turns_survive_edits_drafts_and_export(skill, put, tmp_path, name):
    opened = read_for_editing(skill, put(name, SPELLINGS[name]))
    reworded = EditRow(id=0, text="do it", should_trigger=False, group="books")
    saved = save_edits(
        skill,
        opened.path,
        opened.hash,
        [reworded, opened.rows[1], EditRow(text="ok", should_trigger=True, history=LUNCH)],
    )
    assert saved.path == opened.path
    add_drafts(skill, [Query(text="do it", should_trigger=True)])
    export(load_trigger_set(skill), tmp_path / "out.json")
    expected = [("do it", []), ("do it", BOOKS), ("ok", LUNCH), ("paint the fence", [])]
    exported = said(load_trigger_set(skill, [tmp_path / "out.json"]).queries)
    assert sorted(exported, key=lambda each: (each[0], len(each[1]))) == expected


def test_an_output_case_has_its_earlier_turns(skill, put):
    system = {"role": "system", "content": "Be brief."}
    rows = [{"prompt": "go ahead", "history": BOOKS}, {"messages": [system, *LUNCH, LAST]}, {"prompt": "go ahead"}]
    loaded = load_cases(skill, [put("evals.json", {"evals": rows})], is_client_setting=lambda path: False)
    assert [(case.prompt, [turn.model_dump() for turn in case.history]) for case in loaded.cases] == [
        ("go ahead", history) for history in (BOOKS, LUNCH, [])
    ]
    assert len({case.hash for case in loaded.cases}) == 3
    assert [each.evidence for each in loaded.notices] == [("case 2: a system message was left out",)]
