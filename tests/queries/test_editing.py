import json

import pytest

from optimizer.base.errors import InputError
from optimizer.queries.edit import ChangedOnDisk, add_drafts, read_for_editing, save_edits
from optimizer.queries.export import export
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import EditRow, Query

ROWS = [
    {"id": 1, "prompt": "one", "should_trigger": True, "group": "a", "notes": {"by": "Ada"}},
    {"id": 2, "prompt": "two", "should_trigger": False, "group": "b", "expected_skill": "receipts"},
    {"id": 3, "prompt": "an output case", "assertions": ["x"]},
    {"id": 4, "prompt": "four", "should_trigger": True, "group": "c", "labelled_by": "model", "reviewed": False},
]


def edit(skill, file, change):
    opened = read_for_editing(skill, file)
    return save_edits(skill, opened.path, opened.hash, change(list(opened.rows)))


def changed(row, **fields):
    return row.model_copy(update=fields)


def labels(skill):
    return {query.text: query.should_trigger for query in load_trigger_set(skill).queries}


def test_every_edit_in_place_keeps_unknown_fields(skill, put):
    file = put("t.json", {"owner": "finance", "cases": [*ROWS, {"prompt": "gone", "should_trigger": True}]})
    saved = edit(
        skill,
        file,
        lambda rows: [
            changed(rows[0], text="uno", group="z"),
            changed(rows[1], should_trigger=True),
            changed(rows[2], unreviewed=False),
            EditRow(text=" new ", should_trigger=False),
        ],
    )
    assert (saved.path, saved.added) == (file, 1)
    assert "t.json keeps what your edits replaced, in `former_expected_skill`" in saved.notice.message
    assert saved.hash == read_for_editing(skill, file).hash
    assert json.loads(file.read_text()) == {
        "owner": "finance",
        "cases": [
            {**ROWS[0], "prompt": "uno", "group": "z"},
            {**ROWS[1], "should_trigger": True, "expected_skill": skill.name, "former_expected_skill": "receipts"},
            ROWS[2],
            {**ROWS[3], "reviewed": True},
            {"prompt": "new", "should_trigger": False},
        ],
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.json", json.dumps(ROWS, indent=4) + "\n"),
        ("t.json", "\ufeff[\r\n\t" + ",\r\n\t".join(map(json.dumps, ROWS)) + "\r\n]\r\n"),
        ("t.jsonl", "".join(json.dumps(row) + "\n" for row in ROWS)),
    ],
)
def test_an_edit_changes_no_other_byte(skill, put, name, text):
    file = put(name, text)
    edit(skill, file, lambda rows: [changed(rows[0], text="uno"), *rows[1:]])
    assert file.read_bytes().decode() == text.replace('"one"', '"uno"')


def test_a_file_that_changed_on_disk_is_not_overwritten(skill, put):
    opened = read_for_editing(skill, put("t.json", ROWS))
    file = put("t.json", ROWS[:2])
    with pytest.raises(ChangedOnDisk):
        save_edits(skill, file, opened.hash, opened.rows[:1])
    assert json.loads(file.read_text()) == ROWS[:2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.toml", 'positive = [{q = "one", group = "a", why = "because"}]\nnegative = [{q = "two", group = "b"}]\n'),
        ("t.json", json.dumps({"query": ["one", "two"], "should_trigger": [True, False], "why": ["because", ""]})),
    ],
)
def test_a_file_that_cannot_be_written_back_is_replaced_not_changed(skill, put, name, text):
    file = put(name, text)
    opened = read_for_editing(skill, file)
    assert (opened.in_place, [notice.code for notice in opened.notices]) == (False, ["needs_copy"])
    saved = edit(skill, file, lambda rows: [changed(rows[0], should_trigger=False), rows[1]])
    assert saved.notice.code == "saved_as_new_file"
    assert file.read_text() == text
    assert json.loads(saved.path.read_text())["queries"][0]["why"] == "because"
    assert labels(skill) == {"one": False, "two": False}

    again = edit(skill, file, lambda rows: rows[:1])
    assert (again.path, again.notice) == (saved.path, None)
    assert labels(skill) == {"one": False}
    assert "edits_elsewhere" in [notice.code for notice in load_trigger_set(skill, [file]).notices]

    assert "replaced_file_changed" not in [notice.code for notice in load_trigger_set(skill).notices]
    put(name, text + "\n")
    [changed_since] = read_for_editing(skill, file).notices
    assert changed_since in load_trigger_set(skill).notices
    assert "delete" not in changed_since.next_step
    copy = json.loads(saved.path.read_text())
    copy["replaces"]["hash"] = changed_since.next_step.split("`")[-2]
    put(saved.path.name, copy)
    assert [notice.code for notice in read_for_editing(skill, file).notices] == ["is_a_copy"]


def test_saving_no_change_writes_nothing(skill, put):
    file = put("t.csv", "query,label\none,yes\n")
    assert edit(skill, file, lambda rows: rows).path == file
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    "fields", [{"id": 9}, {"id": -1}, {"id": 1}, {"text": " "}, {"text": "a\0"}, {"group": "none"}]
)
def test_bad_edits_save_nothing(skill, put, fields):
    file = put("t.json", ROWS)
    with pytest.raises(InputError):
        edit(skill, file, lambda rows: [changed(rows[0], **fields), *rows[1:]])
    assert json.loads(file.read_text()) == ROWS
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("own_file", [False, True])
def test_drafts_are_marked_and_overwrite_nothing(skill, put, own_file):
    file = put("t.json", ROWS[:2])
    drafts = [Query(text=text, should_trigger=False, group="d", unreviewed=True) for text in ("one", "fresh", "fresh")]
    saved = add_drafts(skill, drafts, file if own_file else None)
    assert saved.added == 1
    assert json.loads(file.read_text())[:2] == ROWS[:2]
    assert json.loads(saved.path.read_text())[-1].items() >= {"labelled_by": "model", "reviewed": False}.items()
    found = [(query.text, query.should_trigger, query.unreviewed) for query in load_trigger_set(skill).queries]
    assert sorted(found) == [("fresh", False, True), ("one", True, False), ("two", False, False)]
    assert add_drafts(skill, drafts, file if own_file else None).added == 0


def test_an_export_reads_back_the_same(skill, put, tmp_path):
    put("files/in.csv", "a\n")
    source = put("t.json", [{**ROWS[0], "split": "val", "files": ["files/in.csv"]}, *ROWS[1:]])
    found = load_trigger_set(skill)
    export(found, tmp_path / "clean.json")
    assert load_trigger_set(skill, [tmp_path / "clean.json"]).queries == found.queries
    rows = json.loads((tmp_path / "clean.json").read_text())
    assert [(row["query"], row["should_trigger"]) for row in rows] == [("one", True), ("two", False), ("four", True)]
    with pytest.raises(InputError, match="new file"):
        export(found, source)


def test_a_draft_that_repeats_a_query_in_another_case_is_not_added(skill, put):
    put("t.json", [{"query": "sum it", "should_trigger": True, "group": "a"}])
    drafts = {"Sum  it": False, "scan it": True, "SCAN IT": False}
    assert add_drafts(skill, [Query(text=text, should_trigger=label) for text, label in drafts.items()]).added == 1
