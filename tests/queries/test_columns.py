"""Comments in tables, named columns, misspelt keys, and files that are mostly unread."""

import json

import pytest

from optimizer.base.errors import InputError
from optimizer.queries.columns import using_columns
from optimizer.queries.edit import read_for_editing, save_edits
from tests.queries.test_shapes import workbook

YES, NO, OWN = "total the March books", "paint the fence", "ledger-report"
BOTH = [(YES, True), (NO, False)]
REMARK = 'prompt, label; "unclosed\tand | more, a, b'


def labelled(reading):
    return [(query.text, query.should_trigger) for _, query in reading.found]


@pytest.mark.parametrize("mark", ["# ", "## ", "// "])
@pytest.mark.parametrize(("name", "gap"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t"), ("a.txt", "\t")])
@pytest.mark.parametrize("table", ["query,label/Y,1/N,0", "Y,yes/N,no", "Should trigger,Should not trigger/Y,N"])
def test_a_comment_may_stand_anywhere_in_a_table(read, name, gap, mark, table):
    if name == "a.txt" and table.startswith("Y"):
        name = "a.tab"
    lines = table.replace(",", gap).replace("Y", YES).replace("N", NO).split("/")
    text = "".join(f"{mark}{REMARK}\n{line}\n" for line in lines) + "#end\n" * ("Should" not in table)
    assert labelled(read(name, text)) == BOTH


def test_a_workbook_and_a_markdown_table_may_have_comments(read):
    lines = [["# Ours", "by me"], [YES, "yes"], ["# The rest"], [NO, "no"]]
    assert labelled(read("a.xlsx", workbook(Data=lines))) == BOTH
    assert labelled(read("a.md", f"|Query|Label|\n|-|-|\n|{YES}|1|\n|# The rest||\n|{NO}|0|\n")) == BOTH


@pytest.mark.parametrize(
    "comment",
    [
        "Each line: prompt<TAB>expected<TAB>by",
        "prompt\texpected\tby",
        "Columns: prompt, skill, by",
        r"query \t expected \t by",
    ],
)
def test_the_header_may_be_in_a_comment(read, comment):
    text = f"# Our requests\n# {comment}\n#   by: who wrote it\n{YES}\t{OWN},receipts\tme\n# rest\n{NO}\tnone\tme\n"
    assert labelled(read("a.tsv", text)) == BOTH


def test_a_line_that_could_be_a_comment_or_a_row_is_reported(read):
    reading = read("a.csv", "query,label\n# old one,maybe\n# of rows?,true\n#12 fails,false\n#general,false\n")
    assert [text for text, _ in labelled(reading)] == ["# of rows?", "#12 fails", "#general"]
    assert [row.row for row in reading.skipped] == ["line 2"]
    assert [(each.code, each.evidence) for each in reading.notices] == [("comment_read", ("# of rows?",))]
    assert labelled(read("a.csv", f"#,query,label\n1,{YES},1\n2,{NO},0\n")) == BOTH


NAMED = {
    "a.csv": (f"Unsere Fälle\nSatz;Prompt;Urteil\n{YES};x;ja\n{NO};y;nein\n", ["query=Satz", "label=Urteil"]),
    "a.json": (
        {"fälle": [{"satz": t, "gut": x, "should_trigger": True} for t, x in BOTH]},
        ["query=Satz", "label=gut"],
    ),
    "a.tsv": (f"7\t{YES}\t{OWN}\n8\t{NO}\tnone\n", ["query=2", "skill=3"]),
    "t.json": ([{"vars": {"a": t, "b": "x", "gut": x}} for t, x in BOTH], ["query=a", "label=gut"]),
}


@pytest.mark.parametrize("name", NAMED)
def test_named_columns_are_read_and_edited(read, skill, name):
    with using_columns(NAMED[name][1]):
        reading = read(name, NAMED[name][0])
        assert labelled(reading) == BOTH
        opened = read_for_editing(skill, reading.parsed.path)
        saved = save_edits(skill, opened.path, opened.hash, opened.rows[:1])
        assert [row.text for row in read_for_editing(skill, saved.path).rows] == [YES]
    assert (reading.parsed.path.read_bytes() == reading.parsed.data) == (saved.path != opened.path)


def test_the_flag_and_the_settings_file_name_columns(cli, skill, put):
    file = put("a.csv", f"Satz,Urteil\n{YES},an sich\n{NO},nie\n")
    refused = cli("queries", skill.folder, "--queries", file)
    assert (refused.code, "'Satz', 'Urteil'" in refused.err, "--column" in refused.err) == (2, True, True)
    put("a.csv", f"Satz,Urteil,group\n{YES},ja,a\n{NO},nein,b\n")
    assert "ROLE=NAME" in cli("queries", skill.folder, "--column", "Satz").err
    flagged = cli("queries", skill.folder, "--column", "query=Satz", "--column", "label=Urteil", "--json")
    (skill.folder / "optimize-description.toml").write_text('[column]\nquery = "Satz"\nlabel = "Urteil"\n')
    for ran in (flagged, cli("queries", skill.folder, "--json")):
        assert [(query["text"], query["should_trigger"]) for query in json.loads(ran.out)["queries"]] == BOTH


def test_output_cases_take_named_columns_and_tables(cases):
    with using_columns(["query=Aufgabe", "assertions=Ziel"]):
        (case,), _ = cases({"a.csv": f"# Ours\nAufgabe,Ziel\n{YES},Has a total\n"}, "a.csv")
    assert (case.prompt, case.assertions[0].text) == (YES, "Has a total")


def test_a_file_with_most_rows_unread_is_refused(read):
    good, bad = {"query": YES, "should_trigger": True}, {"query": NO, "shuold_trigger": False}
    with pytest.raises(
        InputError, match=r"2 of its 3 rows .* row 2: .*`shuold_trigger` may be meant as `should_trigger`"
    ):
        read("a.json", [good, bad, bad])
    others = [{"query": NO, "assertions": ["a"]}, good | {"skip": True}, good | {"query": ""}]
    assert labelled(read("a.json", [good, *others * 2])) == [(YES, True)]


def test_a_key_that_is_nearly_known_gets_a_notice(discovered, cases):
    rows = [{"query": YES, "should_trigger": True, "gruop": "a", "title": "b", "expected_script": "c", "reviewer": "d"}]
    assert discovered({"a.json": rows})[1] == "key_misspelt: row 1: `gruop` may be meant as `group`"
    _, said = cases({"evals.json": {"evals": [{"prompt": YES, "asertions": ["a"]}]}})
    assert said == "key_misspelt: case 1: `asertions` may be meant as `assertions`"
