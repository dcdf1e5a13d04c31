"""Every shape holds the same two queries, and must give them with the same labels."""

import io
import json

import pytest

from optimizer.base.errors import InputError

YES, NO = "sum the ledger, by month", "what's a café bill?"
EXPECTED = {(YES, True), (NO, False)}
ROWS = [{"query": YES, "should_trigger": True}, {"query": NO, "should_trigger": False}]
CSV = f'query,should_trigger\n"{YES}",true\n{NO},false\n'


def labelled(reading):
    return {(query.text, query.should_trigger) for _, query in reading.found}


def rows(text, label, yes, no, **more):
    return [{text: YES, label: yes, **more}, {text: NO, label: no, **more}]


def workbook(**sheets):
    import openpyxl

    book = openpyxl.Workbook()
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


VALUES = {
    "nested rows": {"suite": {"version": 2, "testCases": ROWS}},
    "by column": {"queries": [YES, NO], "labels": [1, 0]},
    "by column and index": {"query": {"0": YES, "1": NO}, "should_trigger": {"0": True, "1": False}},
    "a query as each row's key": [{YES: "yes"}, {NO: "no"}],
    "compound key": rows("request_text", "should_trigger", True, False),
    "quiet list": {"must_fire": [YES], "must_stay_silent": [NO]},
    "routes inside the skill": rows("query", "should_trigger", True, False, expected_route="by-month"),
    "remarked routes": rows("query", "expected", "`receipts`+`ledger-report` (in turn)", "`receipts` (a scan)"),
    "negatives of a skill with no positive": [
        *rows("query", "should_trigger", True, False, skill="ledger-report"),
        {"query": "add these up", "should_trigger": False, "skill": "receipts"},
    ],
    "skill ruled out": rows("prompt", "expect", {"skill": "ledger-report"}, {"not_skill": "ledger-report"}),
    "anti-examples": {"trigger_examples": [YES], "anti_examples": [NO]},
    "rows by id": {"a1": ROWS[0], "a2": ROWS[1]},
    "header with a task": {"task": "check the triggers", "cases": ROWS},
    "under fixtures": {"fixtures": ROWS},
    "camel case": rows("userPrompt", "shouldTrigger", "Yes", "No"),
    "glued capitals": rows("QUERY", "SHOULDTRIGGER", 1, 0),
    "question mark": rows("User request", "Should trigger?", "✅", "❌"),
    "negated key": rows("query", "should_not_trigger", False, True),
    "contraction": rows("query", "shouldn't fire", "false", "true"),
    "words": rows("q", "expect", "trigger", "no-trigger"),
    "participles": rows("q", "expected", "triggered", "not triggered"),
    "trigger or skip": rows("prompt", "expected", "activate", "skip"),
    "bare verb": rows("prompt", "trigger", True, False),
    "positive": rows("text", "label", "positive", "negative"),
    "category": rows("prompt", "type", "should_trigger", "should_not_trigger"),
    "near miss": rows("prompt", "category", "positive", "near-miss"),
    "tags": rows("prompt", "tags", ["smoke", "should-trigger"], ["should-not-trigger"]),
    "category beside a label": rows("query", "should_trigger", True, False, category="negative"),
    "results beside a label": rows("query", "should_trigger", True, False, triggers=1, runs=3),
    "expected skill": rows("question", "expected_skill", "ledger-report", None),
    "another skill": rows("question", "expected_skill", "books:ledger-report", "receipts"),
    "several skills": rows("question", "expected_skills", ["receipts", "ledger-report"], []),
    "skill column": rows("prompt", "skill", "ledger-report", "none"),
    "expect names": rows("prompt", "expect", "ledger-report", "NONE"),
    "skill under test": rows("query", "should_trigger", True, False, expected_skill="ledger-report"),
    "renamed skill": rows("query", "should_trigger", True, False, expected_skill="old-name"),
    "providers beside rows": {"providers": ["any"], "prompts": ROWS},
    "a route among vars": [{"vars": row} for row in rows("query", "expected_skill", "ledger-report", None)],
    "wrapped": [
        {"vars": {"prompt": YES}, "metadata": {"should_trigger": True}},
        {"vars": {"prompt": NO}, "metadata": {"should_trigger": False}},
    ],
    "messages": [{"messages": [{"role": "user", "content": t}], "should_trigger": label} for t, label in EXPECTED],
    "golden": [
        {"input": YES, "expect": {"must_mention": ["total"]}},
        {"input": NO, "expect": {"skill_should_not_match": True}},
    ],
    "expected result": rows("input", "expected", {"triggered": True}, {"triggered": False}),
    "label and remark": rows("prompt", "expected_behavior", "Should trigger (direct)", "Should NOT trigger - food"),
    "route of another kind": rows("query", "should_trigger", True, False, route="/api/sum", target="prod"),
    "header with spaces": {"Made by": "me", "Last run": "May", "cases": ROWS},
    "numbered": {"should_trigger": {"p1": YES}, "should_not_trigger": {"n1": NO}},
    "two lists": {"should_trigger": [YES], "should_not_trigger": [{"prompt": NO}]},
    "triggers and anti": {"triggers": [YES], "anti_triggers": [NO]},
    "lists by topic": {"positive": {"direct": [YES]}, "negative": {"other finance": [NO]}},
    "lists beside keywords": {
        "should_fire": [YES],
        "near_misses": [NO],
        "negative_patterns": ["not a query"],
        "distractors": ["receipts"],
    },
    "for another skill": {"should_trigger": [YES], "should_trigger_other_skill": [NO]},
    "named lists": [{"name": "should trigger", "prompts": [YES]}, {"name": "should not trigger", "prompts": [NO]}],
    "label on a list": [
        {"should_trigger": True, "tags": ["two words"], "queries": [YES]},
        {"should_trigger": False, "queries": [NO]},
    ],
    "query to label": dict(EXPECTED),
    "query to skill": {YES: "ledger-report", NO: None},
    "pairs": [[YES, True], [NO, False]],
    "skill to queries": {"ledger-report": [YES], "receipts": [NO]},
    "skill to lists": {"receipts": {"positive": [NO, "x y"]}, "ledger-report": {"positive": [YES], "negative": [NO]}},
    "list of skills": {
        "skills": [
            {"name": "receipts", "positive": [NO], "negative": [YES]},
            {"name": "ledger-report", "positive": [YES], "negative": [NO]},
        ]
    },
    "skill on each row": [
        *rows("query", "should_trigger", True, False, skill="ledger-report"),
        *rows("query", "should_trigger", False, True, skill="receipts"),
    ],
}

TEXTS = {
    "comments.json": f'// note\n[{json.dumps(ROWS[0])}, /* "x", */\n{{"query": "{NO}", "should_trigger": False,}},]',
    "five.json5": f"[{{query: '{YES}', should_trigger: true}}, {{query: \"{NO}\", should_trigger: false}}]",
    "lines.jsonl": "\n\n# note\n".join(map(json.dumps, ROWS)),
    "python.json": f'{{"cases": [ # note\n{json.dumps(ROWS[0])}, {{"query": "{NO}", "label": False, "x": None}}]}}',
    "commas.jsonl": "".join(json.dumps(row)[:-1] + ",}\n" for row in ROWS) + "// end",
    "pasted.json": f"```json\n{json.dumps(ROWS)}\n```\n",
    "lines.json": "\n".join(map(json.dumps, ROWS)),
    "rows.yaml": f"- query: {YES}\n  should_trigger: yes\n- query: >\n    {NO}\n  should_trigger: no\n",
    "documents.yaml": f"---\nquery: {YES}\nshould_trigger: true\n---\nquery: {NO}\nshould_trigger: false\n",
    "rows.toml": f'should_trigger = ["{YES}"]\nshould_not_trigger = ["{NO}"]\n',
    "bom.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "wide.csv": CSV.encode("utf-16"),
    "unmarked.csv": CSV.encode("utf-16-be"),
    "windows.csv": CSV.encode("cp1252"),
    "german.csv": f"sep=;\nLedger checks;;\n\n;;\nID;Prompt;Should trigger\n1;{YES};WAHR\n;;\n2;{NO};FALSCH\n",
    "joined.csv": f'query,label\n# note, with a comma\n"{YES}", 1\nquery,label\n{NO}, 0\n',
    "bare.csv": f'"{YES}",true\n{NO},false\n',
    "columns.csv": f'Should trigger,Should not trigger\n"{YES}",\n,{NO}\n',
    "remarked.csv": f'# query,should_trigger\n"{YES}",1\n{NO},0\n',
    "parts.csv": f'Query,Notes\nShould trigger,\n"{YES}",a\nShould not trigger,\n{NO},b\n',
    "fields.md": f'## Should trigger\n1. **Prompt:** "{YES}"\n   **Why:** a b\n## B\n- Query: {NO}\n- Should fire: no',
    "struck.md": f"## Should trigger\n- {YES} <!-- new -->\n- ~~old one~~\n## Should not trigger\n- {NO}\n",
    "tabs.tsv": f"label\tquery\n1\t{YES}\n0\t{NO}\n",
    "tabs.txt": f"query\tshould_trigger\n{YES}\tTRUE\n{NO}\tFALSE\n",
    "sections.txt": f"# a comment\nShould trigger:\n{YES}\n\n# Should not trigger\n- {NO}\n",
    "headings.md": f"# Checks\n## Should trigger (1)\n1. “{YES}”\n   - a note\n## Should NOT trigger\n* {NO}\n",
    "remarks.md": f'### Positive\n- [ ] "{YES}" — direct\n### Negative\n- "{NO}" Use receipts.\n## Notes\n- Run it.\n',
    "captions.md": f'**Should trigger:**\n- `{YES}`\n\nShould not trigger:\n- *"{NO}"* (receipts)\n',
    "nested.md": f"- Should trigger\n  - {YES}\n- Shouldn't trigger\n  - {NO}\n",
    "inline.md": f'- ✅ "{YES}"\n- {NO} → should not trigger\n',
    "quotes.md": f'## Queries that should trigger ledger-report\n> "{YES}"\n\n## Near misses\n"{NO}"\n',
    "table.md": f'| # | Query | Expected |\n|---|---|---|\n| 1 | "{YES}" | **trigger** |\n| 2 | {NO} | no trigger |\n',
    "tables.md": f"## Should trigger\n| Prompt | Why |\n|-|-|\n| {YES} | a |\n\n## No-fire\n| Prompt |\n|-|\n| {NO} |",
    "tight.md": f"Should trigger:\n- {YES}\nShould not trigger:\n- {NO}\n",
    "label-first.md": f"- Expected: trigger\n  Prompt: {YES}\n- Expected: no trigger\n  Prompt: {NO}\n",
    "cases.md": f'## 1\n**Input:**\n> "{YES}"\n\n**Should trigger:** Yes\n\n**Why:**\n- It sums\n'
    f"## 2\n**Query:** {NO}\n**Expected activation:** no\n",
    "cells.md": f'| Prompt | Expect |\n|-|-|\n| "{YES}" *(in a repo)* | FIRE |\n| *{NO}* | NO |\n',
    "by-skill.md": f"# Checks\n## ledger-report\n- {YES}\n## receipts\n- {NO}\n",
    "legend.md": f"## Scoring\n- **Should load**: two of three\n## Should fire\n- {YES}\n## Should skip\n- {NO}\n",
    "spaced.csv": f'label, query, notes\n1, "{YES}", a b\n0, {NO}, c d\n',
    "loose.csv": f'query,label,notes\n"{YES}",1,a\n{NO}, 0,b\n',
    "subheaded.txt": f"Should trigger:\nDirect:\n{YES}\nMust not:\n{NO}\n",
    "answers.csv": f'prompt,__expected\n"{YES}",true\n{NO},false\n',
    "default.json": json.dumps({"scenarios": [{"prompt": YES}, {"prompt": NO, "expect_activation": False}]}),
    "japanese.md": f"## トリガーしてほしい例（1件）\n\n- 「{YES}」\n\n## 発火しないケース\n\n- 「{NO}」\n",
    "fenced.md": f"Our set:\n```json\n{json.dumps(ROWS)}\n```\n",
}


@pytest.mark.parametrize("shape", VALUES)
def test_json_shapes(read, shape):
    assert labelled(read("set.json", VALUES[shape])) == EXPECTED


@pytest.mark.parametrize("name", TEXTS)
def test_formats(read, name):
    assert labelled(read(name, TEXTS[name])) == EXPECTED


def test_workbooks(read):
    titled = workbook(
        Notes=[["Written in May"]], Data=[["Checks"], [], [None, "Query", "Label"], [None, YES, True], [None, NO, 0]]
    )
    assert labelled(read("one.xlsx", titled)) == EXPECTED
    assert (
        labelled(read("two.xlsx", workbook(should_trigger=[["Query"], [YES]], should_not_trigger=[[NO]]))) == EXPECTED
    )


@pytest.mark.parametrize(
    "text",
    [
        '"Q3 totals" needs a summary',
        "fix #12 // now, ]",
        "no: the ledger",
        "rate it (positive)",
        "a — b",
        "**all** of it",
    ],
)
def test_a_query_is_kept_as_typed(read, text):
    assert labelled(read("a.md", f"## Should trigger\n- {text}\n- x y\n")) == {(text, True), ("x y", True)}
    assert labelled(read("a.tsv", f"query\tlabel\n{text}\t1\n")) == {(text, True)}
    assert labelled(read("a.json", f'{{"should_trigger": [{json.dumps(text)},],}}')) == {(text, True)}


AMBIGUOUS = [
    ("a.json", rows("query", "should_trigger", True, "maybe"), "row 2: 'maybe' under 'should_trigger' is not a label"),
    ("a.json", rows("query", "should_trigger", 2, 0), "row 1: '2' under"),
    ("a.json", rows("query", "expected", "trigger", "tirgger"), "row 2: 'tirgger'"),
    ("a.json", rows("query", "should_trigger", True, False, expected="trigger"), "row 2: its labels disagree"),
    ("a.json", {"should_trigger": ROWS}, "should_trigger, row 2: its labels disagree"),
    ("a.json", rows("query", "should_trigger", True, False, prompt="other"), "row 1: the query could be in"),
    ("a.json", rows("frage", "should_trigger", True, False), "row 1: it has a label, but no query among 'frage'"),
    ("a.json", rows("query", "should_trigger", True, False, expected_skill="none"), "row 1: it should trigger, but"),
    ("a.json", rows("query", "expected_skill", "whichever one fits it best", None), "row 1: 'whichever"),
    ("a.json", rows("query", "should_trigger", True, False, split="smoke"), "row 1: the split 'smoke'"),
    ("a.json", {"pdf-tools": VALUES["two lists"], "doc-tools": VALUES["two lists"]}, "may be other skills"),
    ("a.json", {"skills": {"pdf": VALUES["two lists"], "doc": VALUES["two lists"]}}, "none for ledger-report"),
    ("a.json", '{"should_trigger": ["a b"], "should_trigger": ["c d"]}', "'should_trigger' twice"),
    ("a.json", '{"should_trigger": ["a \\ud800"]}', "half a surrogate"),
    ("a.json", '[\n// note\n{"query": "a" "should_trigger": true}]', "line 3: this is not valid JSON"),
    ("a.json", '[ // note\n{"query": “a b”}]', "line 2: this is not valid JSON (Unexpected '“')"),
    ("a.json", '[\n"never closed,\n\n]', "line 2: this is not valid JSON (Unterminated string)"),
    ("a.yaml", "should_trigger:\n  - fix this: the ledger\n", "put quotation marks round a query with a colon"),
    ("a.yaml", "- query:\xa0a b\n  should_trigger: true\n", "Line 1 has a no-break space"),
    ("a.yaml", "should_trigger:\n\t- a b\n", "line 2: the YAML is broken: a tab stands where YAML needs spaces"),
    ("a.toml", '[[queries]]\nquery =\xa0"a b"\n', "Line 2 has a no-break space"),
    ("a.yaml", "should_trigger:\n  - 1.10\n", "row 1: the query is 1.1, which is not text"),
    ("a.yaml", "a: 1\n---\nb: 1\nb: 2\n", "line 4"),
    ("a.csv", f"should_trigger,query\ntrue,{YES}\n", "line 2: the row has 3 cells"),
    ("a.csv", f"should_trigger,query,notes\ntrue,{YES}\n", "line 2: the query may go on after 'sum the ledger'"),
    ("a.csv", "query,should_trigger,notes\nsum it, no,true\n", "line 2: the query may go on after 'sum it'"),
    ("a.csv", 'query,label\nok,1\n"never closed,1\nnext,0\n', "line 3: a quotation mark"),
    ("a.csv", "query,label,label\na b,1,0\n", "line 2: two columns named 'label'"),
    ("a.csv", "query,label\nсчёт за месяц,1\n".encode("cp1251"), "line 2: this is not UTF-8"),
    ("a.csv", "Satz,Should trigger\na b,yes\n", "line 2: it has a label, but no query among 'Satz'"),
    ("a.json", {"should_trigger": [["a b", "why"]]}, "row 1: it has a label, but no query among 'a b'"),
    ("a.xlsx", "not a workbook", "not a readable workbook"),
]


@pytest.mark.parametrize(("name", "content", "cause"), AMBIGUOUS, ids=[cause for *_, cause in AMBIGUOUS])
def test_what_could_be_misread_is_refused(read, name, content, cause):
    with pytest.raises(InputError) as raised:
        read(name, content)
    assert name in raised.value.message
    assert cause in str(raised.value)
    assert raised.value.next_step


@pytest.mark.parametrize(
    "cases",
    [
        rows("prompt", "expected_output", "A table", "A refusal"),
        rows("prompt", "type", "positive", "negative", assertions=["It is polite"]),
        rows("input", "expected", "yes", "no", assertions=["One word"]),
        rows("input", "expected", "Paris", "Should not use pandas"),
        rows("input", "expect", {"should_match": ["a total"]}, {"should_not_match": ["an error"]}),
        rows("query", "skills", ["ledger-report"], ["ledger-report"], expected_behavior=["Reads the file"]),
        {"positive": [{"prompt": YES, "assertions": ["a"]}], "negative": [{"prompt": NO, "assertions": ["b"]}]},
    ],
)
def test_output_cases_are_not_labelled_queries(read, cases):
    assert read("evals.json", cases).found == []


def test_skipped_rows_are_named_with_their_reason(read):
    extra = [
        {"query": "no label here"},
        {"query": " ", "should_trigger": True},
        {"query": "off", "should_trigger": True, "enabled": False},
    ]
    source = read("a.json", {"queries": ROWS + extra}).source
    assert (source.positives, source.negatives, source.shape) == (1, 1, "JSON, labelled rows")
    assert {skipped.row: skipped.reason for skipped in source.skipped} == {
        "queries, row 3": "it has no label",
        "queries, row 4": "its query is empty",
        "queries, row 5": "`enabled` turns it off",
    }


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("a.json", {**VALUES["two lists"], "edge_cases": ["is this one?"]}, "unlabelled_list"),
        ("a.json", {"easy": VALUES["two lists"], "tricky": VALUES["two lists"]}, "parts_merged"),
        ("a.md", "# Should trigger\n- a b\n\nThese go to receipts instead.\n\n- c d\n", "unlabelled_list"),
        ("a.md", "# Should trigger\n- a b\n## Counter-examples\n- c d\n", "unlabelled_list"),
        ("a.md", "# Should trigger\n- a b\n\n**Not these**\n\n- c d\n", "unlabelled_list"),
        ("a.md", "# Should trigger\n- a b\n## Keyword matches\n- c d\n", "unlabelled_list"),
        ("a.md", "# Should not trigger\n- Scan this. (a job for receipts)\n", "remark_kept"),
        ("a.json", rows("query", "wunsch", "an", "aus", skill="ledger-report"), "skill_as_label"),
        ("a.txt", "Should trigger:\na b\nNot these:\nc d\n", "unlabelled_list"),
        (
            "a.md",
            "# Should fire\n|Query|\n|-|\n|a b|\n\nLeave these alone.\n\n|Query|\n|-|\n|c d|\n",
            "unlabelled_list",
        ),
        ("a.json", VALUES["renamed skill"], "other_skill_named"),
        ("a.yaml", "should_trigger:\n  - close issue #12\n  - sum it  # a remark\n", "cut_at_comment"),
    ],
)
def test_a_doubtful_reading_is_said(read, name, content, code):
    assert [notice.code for notice in read(name, content).notices] == [code]


def test_groups_sides_and_routes_are_kept(read):
    content = {
        "should_trigger": {"train": [{"text": "a b", "family": 7, "paraphrases": ["b a"]}], "val": ["c d"]},
        "should_not_trigger": [{"text": "e f", "split": "Held-out", "near_miss_of": "receipts", "reviewed": False}],
    }
    found = [(q.text, q.group, q.side, q.expected_skill, q.unreviewed) for _, q in read("a.json", content).found]
    assert found == [
        ("a b", "7", "train", None, False),
        ("b a", "7", "train", None, False),
        ("c d", "", "held_out", None, False),
        ("e f", "", "held_out", "receipts", True),
    ]


@pytest.mark.parametrize("groups", [{"sums": ROWS}, [{"name": "sums", "queries": ROWS}]])
def test_a_list_of_groups(read, groups):
    assert [query.group for _, query in read("a.json", {"groups": groups}).found] == ["sums", "sums"]


def test_a_file_that_lists_this_skills_negatives_has_no_others(read):
    other = {"query": "scan this", "expected_skill": "receipts"}
    content = rows("query", "expected_skill", "ledger-report", "receipts")
    assert ("scan this", False) in labelled(read("a.json", [*content, other]))
    content[1]["expected_not_skills"] = ["ledger-report"]
    assert labelled(read("a.json", [*content, other])) == EXPECTED


def test_ids_before_every_item_are_dropped(read):
    assert labelled(read("a.md", "# Should fire\n- T1: a b\n- **Casual:** c d\n")) == {("a b", True), ("c d", True)}
    assert ("Q3: a b", True) in labelled(read("a.md", "# Should fire\n- Q3: a b\n- c d\n"))


def test_a_list_of_skills_is_no_list_of_queries(read):
    content = rows("satz", "expected_skill", "ledger-report", "receipts", should_not_trigger=["pdf-tools"])
    assert read("a.json", content).found == []
    assert ("pdf-tools", False) in labelled(read("a.json", {"positive": [YES], "negative": ["pdf-tools"]}))


def test_a_near_miss_under_an_unknown_key_is_named(read):
    reading = read("a.json", {"cases": ROWS, "near_misses": [{"satz": "a b"}]})
    assert (labelled(reading), [row.row for row in reading.skipped]) == (EXPECTED, ["near_misses, row 1"])


def test_two_columns_with_no_header_are_passed_over_beside_a_surer_set(discovered):
    queries, said = discovered({"a.json": ROWS, "stock.csv": "apples,1\npears,0\n"})
    assert set(queries) == EXPECTED
    assert "stock.csv: its labels may not be about triggering" in said


def test_a_cross_beside_an_empty_expected_skill_is_not_taken_for_a_negative(read):
    reading = read("a.csv", "query,trigger,expected_skill\nsum it,x,\nbake,,other\nwalk,,\n")
    assert labelled(reading) == {("bake", False), ("walk", False)}
    assert [row.reason for row in reading.skipped] == ["the x under 'trigger' could mean yes or no"]
