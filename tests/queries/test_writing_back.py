"""Edits are saved in the file that they were made to, in its own form."""

import codecs
import difflib
import io
import json
from dataclasses import replace

import pytest

from optimizer.base.errors import InputError
from optimizer.queries.edit import NeedsCopy, add_drafts, queries_in, read_for_editing, save_edits
from optimizer.queries.export import export
from optimizer.queries.formats.files import Parsed
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import EditRow, Message, Query
from tests.support.talk import BOOKS, LUNCH


def save(skill, file, changes=None, added=()):
    """Save in place. `changes` maps a query's text to its new fields, or to None to remove it."""
    opened, changes = read_for_editing(skill, file), changes or {}
    assert changes.keys() <= {row.text for row in opened.rows}
    rows = [
        row.model_copy(update=changes.get(row.text, {})) for row in opened.rows if changes.get(row.text, 1) is not None
    ]
    return save_edits(skill, file, opened.hash, [*rows, *added], may_copy=False)


def said(messages):
    return tuple(Message(**each) for each in messages)


# Each file before and after "sum it" is relabelled, "add up" is reworded, "go home" is removed and a positive is added.
FILES = {
    "words.json": (
        """{"note": 1.50, "cases": [
  {"id": 1, "q": "sum it",  "expect": "fire"},
  {"id": 2, "q": "add up",  "expect": "fire"}, // the commonest
  {"id": 3, "q": "bake it", "expect": "no-fire"},
  {"id": 4, "q": "go home", "expect": "no-fire"}
]}""",
        """{"note": 1.50, "cases": [
  {"id": 1, "q": "sum it",  "expect": "no-fire"},
  {"id": 2, "q": "total, \\"all\\": é",  "expect": "fire"}, // the commonest
  {"id": 3, "q": "bake it", "expect": "no-fire"},
  {"q": "a new one", "expect": "fire"}
]}""",
    ),
    "lists.json": (
        '{"should_trigger": ["sum it", "add up"], "should_not_trigger": ["bake it", "go home"]}\n',
        '{"should_trigger": ["total, \\"all\\": é", "a new one"], "should_not_trigger": ["bake it", "sum it"]}\n',
    ),
    "routes.jsonl": (
        """{"prompt":"sum it","expected_skill":"OWN"}
{"prompt":"add up","expected_skill":"OWN"}

{"prompt":"go home","expected_skill":""}
{"prompt":"bake it","expected_skill":"oven"}
""",
        """{"prompt":"sum it","expected_skill":""}
{"prompt":"total, \\"all\\": é","expected_skill":"OWN"}

{"prompt":"bake it","expected_skill":"oven"}
{"prompt":"a new one","expected_skill":"OWN"}
""",
    ),
    "skills.yaml": (
        """# Every skill's queries.
skills:
  - name: other-skill
    positive: [sum it up, go away]
    negative: [add these]
  - name: OWN
    positive:
    - prompt: sum it  # from a ticket
      why: |
        It is short.
    - prompt: 'add up'
    # Near misses follow.
    negative:
      - bake it
      - go home
""",
        """# Every skill's queries.
skills:
  - name: other-skill
    positive: [sum it up, go away]
    negative: [add these]
  - name: OWN
    positive:
    - prompt: 'total, "all": é'
    - prompt: 'a new one'
    # Near misses follow.
    negative:
      - bake it
      - prompt: sum it  # from a ticket
        why: |
          It is short.
""",
    ),
    "documents.yaml": (
        "q: sum it\nlabel: yes\n---\nq: >\n  add\n  up\nlabel: yes\n---\n{q: go home, label: no}\n---\n"
        "q: bake it\nlabel: no\n",
        'q: sum it\nlabel: no\n---\nq: >\n  total, "all": é\nlabel: yes\n---\n---\nq: bake it\nlabel: no\n'
        "---\nq: a new one\nlabel: yes\n",
    ),
    "sheet.csv": (
        'Our queries\n\nid;Query;Label;Note\n1;sum it;YES;"two\nlines"\n2;add up;YES\n# old\n'
        '3;"bake it";NO;\n4;go home;NO;\n',
        'Our queries\n\nid;Query;Label;Note\n1;sum it;NO;"two\nlines"\n2;"total, ""all"": é";YES\n'
        '# old\n3;"bake it";NO;\n'
        ";a new one;YES;\n",
    ),
    "bare.tsv": (
        "sum it\t1\nadd up\t1\nbake it\t0\ngo home\t0",
        'sum it\t0\ntotal, "all": é\t1\nbake it\t0\na new one\t1',
    ),
    "list.md": (
        '## Should trigger\n\n1. "sum it" (terse)\n2. "add up"\n\n## Should not trigger\n\n- bake it\n'
        "- go\n  home\n\nThe end.\n",
        '## Should trigger\n\n2. "total, "all": é"\n3. "a new one"\n\n## Should not trigger\n\n'
        '- bake it\n- "sum it" (terse)\n\n'
        "The end.\n",
    ),
    "table.md": (
        "| Query | Label |\n|---|---|\n| sum it | yes |\n| `add up` | yes |\n| bake it | no |\n| go home | no |\n",
        '| Query | Label |\n|---|---|\n| sum it | no |\n| `total, "all": é` | yes |\n| bake it | no |\n'
        "| a new one | yes |\n",
    ),
}
EDITS = {"sum it": {"should_trigger": False}, "add up": {"text": 'total, "all": é'}, "go home": None}
NEW = EditRow(text="a new one", should_trigger=True)
SAVED_AS = {
    "plain": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: codecs.BOM_UTF16_BE + text.replace("\n", "\r").encode("utf-16-be"),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", FILES)
def test_edits_change_only_their_own_bytes(skill, put, name, saved_as):
    before, after = (SAVED_AS[saved_as](text.replace("OWN", skill.name)) for text in FILES[name])
    file = put(name, before)
    assert read_for_editing(skill, file).in_place
    save(skill, file, EDITS, [NEW])
    assert file.read_bytes() == after


@pytest.mark.parametrize("name", ["words.json", "lists.json", "routes.jsonl", "skills.yaml", "sheet.csv"])
def test_drafts_and_real_requests_join_any_form_with_all_their_fields(skill, put, name):
    file = put(name, FILES[name][0].replace("OWN", skill.name))
    before = queries_in(skill, file)
    new = [
        Query(text="no", should_trigger=False, group="near-miss", expected_skill="mail", history=said(LUNCH)),
        Query(text="- tally: it", should_trigger=True, real=True, side="held_out"),
        Query(text="drafted", should_trigger=False, unreviewed=True, group="negative"),
    ]
    assert add_drafts(skill, new, file).path == file
    found = {query.text: query for query in queries_in(skill, file)}
    for query in (*before, *new):
        expected_skill = query.expected_skill or found[query.text].expected_skill
        assert found[query.text] == query.model_copy(update={"expected_skill": expected_skill})
    save(skill, file, {"- tally: it": {"should_trigger": False}, "drafted": {"unreviewed": False}})
    assert [(q.text, q.unreviewed) for q in queries_in(skill, file) if q.real or q.unreviewed] == [
        ("- tally: it", False)
    ]


def test_a_spreadsheet_keeps_its_code_page_and_its_line_breaks_inside_cells(skill, put):
    text = 'query,label\r\n"café\nau lait, s\'il vous plaît",no\r\nsum it,yes\r\n'
    file = put("t.csv", text.encode("cp1252"))
    save(skill, file, {"sum it": {"text": "résumé"}})
    assert file.read_bytes() == text.replace("sum it", "résumé").encode("cp1252")
    for text in ("合計", "=cmd|' /C calc'!A0"):
        with pytest.raises(NeedsCopy):
            save(skill, file, {"résumé": {"text": text}})


@pytest.mark.parametrize(
    "fields",
    [
        {"should_trigger": False, "expected_skill": "receipts"},
        {"expected_skill": ["receipts", "mail"]},
        {"expected": {"expected_skill": "receipts", "forbidden_skills": ["OWN", "mail"]}, "type": "near-miss"},
        {"should_trigger": False, "near_miss_of": "receipts"},
    ],
)
def test_relabelling_back_restores_the_file_even_after_a_save(skill, put, fields):
    rows = [{"query": "scan it", **fields}, {"query": "sum it", "expected_skill": "OWN"}]
    file = put("t.json", json.dumps(rows, indent=2).replace("OWN", skill.name))
    original = file.read_bytes()
    save(skill, file, {"scan it": {"should_trigger": True}})
    row = read_for_editing(skill, file).rows[0]
    assert (row.should_trigger, row.expected_skill) == (True, "receipts")
    save(skill, file, {"scan it": {"should_trigger": False}})
    assert file.read_bytes() == original


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "query,label,expected_skill\r\nscan it,no,mail\r\nbake it,no,oven\r\nsum it,yes,OWN\r\n"),
        ("t.csv", "query;type;note\nscan it;near-miss;a\nbake it;negative;b\nsum it;positive;c\nfry it;negative;d\n"),
        ("t.csv", "Prompt;Should trigger\nscan it;FALSCH\nbake it;FALSCH\nsum it;WAHR\n"),
        ("t.md", "## Should trigger\n\n- sum it\n\n## Should NOT trigger\n\n- scan it\n- bake it\n\n## Notes\n"),
        ("t.txt", "Should trigger:\nsum it\n\nShould not trigger:\nscan it\nbake it\n"),
        ("t.yaml", "- {q: scan it, label: False}  # 🙂 é\n- {q: bake it, label: FALSE}\n"),
        ("t.md", "Query | Expected\n--|--\nscan it | ❌ No — mail\nbake it | ❌ No (oven)\nsum it | ✅ Yes (core)\n"),
    ],
)
def test_rows_that_are_relabelled_and_back_one_by_one_leave_no_trace(skill, put, name, text):
    file = put(name, text.replace("OWN", skill.name).encode())
    original = file.read_bytes()
    for query, label in (("scan it", True), ("bake it", True), ("scan it", False), ("bake it", False)):
        before = file.read_text()
        said = save(skill, file, {query: {"should_trigger": label}}).notice
        assert said or "former_" in before or "former_" not in file.read_text()
        assert label or not said
    assert file.read_bytes() == original


def test_a_remark_stays_with_its_own_row(skill, put):
    file = put("t.md", "| Query | Expected |\n|--|--|\n| sum it | Yes (core) |\n| bake it | No — cooking |\n")
    save(skill, file, {"sum it": {"should_trigger": False}}, [NEW])
    rows = ["| sum it | No (core) |", "| bake it | No — cooking |", "| a new one | Yes |"]
    assert file.read_text().splitlines()[2:] == rows
    for name, remark in (("t.yaml", "# why"), ("t.json", "/* why */")):
        file = put(name, f'{{"positive": [\n  "add up",\n  "sum it" {remark}\n], "negative": [\n  "bake it",\n]}}\n')
        save(skill, file, {"sum it": {"should_trigger": False}})
        assert f'  "bake it",\n  "sum it", {remark}\n' in file.read_text()


def test_the_expected_skill_is_set_changed_and_cleared_under_either_label(skill, put):
    file = put("t.yaml", "- {query: scan it, should_trigger: false}\n")
    steps = [
        ({"expected_skill": "mail", "should_trigger": True}, "true, former_expected_skill: mail"),
        ({"should_trigger": False, "expected_skill": " post "}, "false, expected_skill: post"),
        ({"expected_skill": "None"}, "false, expected_skill: null"),
        ({"expected_skill": ""}, "false"),
    ]
    for fields, written in steps:
        save(skill, file, {"scan it": fields})
        assert file.read_text() == f"- {{query: scan it, should_trigger: {written}}}\n"
    for name in (skill.name, "one, two", "what is this?"):
        with pytest.raises(InputError, match="not the name of another skill"):
            save(skill, file, {"scan it": {"expected_skill": name}})


def test_earlier_turns_are_edited_without_losing_what_a_trial_is_not_given(skill, put):
    talk = [{"role": "system", "content": "Be brief."}, *BOOKS, {"role": "user", "content": "go ahead"}]
    file = put("t.json", [{"messages": talk, "should_trigger": True}])
    save(skill, file, {"go ahead": {"history": said(LUNCH)}})
    reworded = [talk[0], *LUNCH, talk[-1]]
    assert json.loads(file.read_text()) == [{"messages": reworded, "should_trigger": True}]
    save(skill, file, {"go ahead": {"history": said([*LUNCH, *BOOKS])}})
    [row] = json.loads(file.read_text())
    assert (row["messages"], row["former_messages"]) == ([*LUNCH, *BOOKS, talk[-1]], reworded)
    with pytest.raises(InputError, match="needs a text and a reply"):
        save(skill, file, {"go ahead": {"history": said(LUNCH[:1])}})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", "positive:\n- sum it  # mine\n"),
        ("t.yaml", "positive: [sum it]\nnegative:\n"),
        ("t.json", '{\n  "should_trigger": {"train": ["sum it"]}\n}\n'),
        ("t.jsonl", '{"query": "sum it", "should_trigger": true}\n'),
        ("t.json", '[{"input": "sum it", "expected": {"triggered": true}}]'),
        ("t.json", '[{"messages": [{"role": "user", "content": "sum it"}], "should_trigger": true}]'),
        ("t.json", '{"first": {"query": "sum it", "should_trigger": true}}'),
    ],
)
def test_a_list_may_be_missing_or_become_empty(skill, put, name, text):
    file = put(name, text)
    save(skill, file, {"sum it": {"should_trigger": False}})
    save(skill, file, added=[NEW])
    assert {q.text: q.should_trigger for q in queries_in(skill, file)} == {"sum it": False, "a new one": True}
    assert ("# mine" in file.read_text()) == ("# mine" in text)
    save(skill, file, {"sum it": None, "a new one": None})
    save(skill, file, added=[NEW])
    assert [query.text for query in queries_in(skill, file)] == ["a new one"]


def test_a_new_row_gets_a_heading_where_none_has_its_label_and_joins_only_the_group_that_it_names(skill, put):
    file = put("t.md", "## Should not trigger\n\n- bake it\n")
    save(skill, file, added=[NEW])
    assert file.read_text() == "## Should not trigger\n\n- bake it\n\n## Should trigger\n\n- a new one\n"
    file = put("t.yaml", "groups:\n  sums: [{q: sum it, label: yes}]\n  adds: [{q: add up, label: yes}]\n")
    save(skill, file, added=[NEW, EditRow(text="add more", should_trigger=True, group="adds")])
    groups = {query.text: query.group for query in queries_in(skill, file)}
    assert groups == {"sum it": "sums", "a new one": "", "add up": "adds", "add more": "adds"}


@pytest.mark.parametrize("group", ["near-miss", "negative"])
def test_a_group_may_be_named_like_a_label(skill, put, tmp_path, group):
    file = put("t.csv", "query,group\nsum it,positive\nbake it,negative\n")
    save(skill, file, {"sum it": {"group": group}})
    assert [(q.should_trigger, q.group) for q in queries_in(skill, file)] == [(True, group), (False, "")]
    export(load_trigger_set(skill, grouped=False), tmp_path / "all.json")
    assert [query.group for query in queries_in(skill, tmp_path / "all.json")] == [group, ""]


def test_a_copy_is_announced_with_what_it_lacks_and_drafts_never_make_one(skill, put):
    file = put("t.md", "## Should trigger\n\n- sum it\n- ~~struck out~~\n")
    with pytest.raises(NeedsCopy, match=r"t\.md\.edited\.json.*Keep t\.md.*its other rows \(1\)"):
        save(skill, file, {"sum it": {"group": "sums"}})
    saved = add_drafts(skill, [Query(text="add up", should_trigger=True, unreviewed=True)], file)
    assert sorted(file.parent.iterdir()) == [saved.path, file]
    assert saved.path.name == "drafted-queries.json"


def test_a_review_keeps_the_expected_skill_and_says_when_it_makes_a_copy(cli, skill, put, monkeypatch):
    file = put("a.yaml", "- q: scan it  # mine\n  should_trigger: false\n  expected_skill: mail\n  reviewed: false\n")
    put("b.toml", '[[cases]]\nquery = "sum it"\nshould_trigger = true\nreviewed = false\n')
    monkeypatch.setattr("sys.stdin", io.StringIO("f\na\n"))
    ran = cli("queries", skill.folder, "--review")
    assert "Keep b.toml" in " ".join(ran.err.split())
    assert "# mine" in file.read_text()
    assert [(row.should_trigger, row.expected_skill) for row in read_for_editing(skill, file).rows] == [(True, "mail")]


@pytest.mark.slow
def test_each_public_shape_is_saved_in_place_with_a_small_diff(shared_data, skill, put):
    index = [each for each in json.loads((shared_data / "formats/index.json").read_text()) if each["kind"] == "trigger"]
    assert len(index) >= 31
    for entry in index:
        parsed = Parsed.of(shared_data / "formats" / entry["file"])
        names = [parsed.document["skills"][0]["name"]] if "per skill" in entry["shape"] else entry.get("routes", ())
        named = replace(skill, name=next((name for name in names if name != "(none)"), skill.name))
        file = put(entry["file"], parsed.data)
        first, *_, last = read_for_editing(named, file).rows
        save(
            named, file, {first.text: {"should_trigger": not first.should_trigger}, last.text: {"text": "a: b"}}, [NEW]
        )
        diff = difflib.unified_diff(parsed.data.decode().splitlines(), file.read_text().splitlines(), n=0)
        assert sum(line.startswith("-") for line in diff) <= 8, entry["file"]
        save(named, file, {"a: b": None})
