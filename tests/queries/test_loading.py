"""Finding sets under evals/, and making one set of several files."""

import os

import pytest

from optimizer.base.errors import InputError
from optimizer.queries.load import NoTriggerSet, load_trigger_set, require_both_labels
from tests.support.routes import load_routes


def rows(*texts, label=True, **more):
    return [{"query": text, "should_trigger": label, "group": text, **more} for text in texts]


def texts(trigger_set):
    return [query.text for query in trigger_set.queries]


def evidence(trigger_set, code):
    return [line for notice in trigger_set.notices if notice.code == code for line in notice.evidence]


def test_everything_else_is_passed_over_and_what_is_unusual_is_said(skill, put):
    put("whatever.json", rows("sum it"))
    put("evals.json", {"evals": [{"prompt": "x", "expected_output": "y", "files": ["data/in.csv", "data/bad.json"]}]})
    put("baseline.json", {"format_version": 1, "kind": "baseline", "queries": rows("old")})
    put("confirm.json", rows("fresh"))
    put("data/in.csv", "query,label\nselect 1,true\n")
    put("data/bad.json", '{"should_trigger": ')
    put("files/triggers.json", rows("fixture"))
    put("last-run.json", rows("stale", trigger_rate=1))
    put("README.md", "## Should trigger\n- Requests about ledgers\n")
    put("reviews.csv", "text,label\ngreat food,positive\n")
    put("config.yaml", "a: [")
    put(".hidden.json", rows("hidden"))
    found = load_trigger_set(skill)
    assert texts(found) == ["sum it"]
    reasons = dict(line.removeprefix("evals/").split(": ", 1) for line in evidence(found, "passed_over"))
    assert reasons.pop("config.yaml").startswith("unreadable: line")
    assert reasons == {
        "data/bad.json": "a fixture of evals.json",
        "data/in.csv": "a fixture of evals.json",
        "last-run.json": "the results of a run",
        "reviews.csv": "its labels may not be about triggering",
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [("triggers.json", "[{"), ("x.json", '[{"should_trigger": tru'.encode("utf-16")), ("queries.xls", "old")],
)
def test_a_broken_set_is_never_ignored(skill, put, name, content):
    put("good.json", rows("sum it"))
    put(name, content)
    with pytest.raises(InputError, match=name):
        load_trigger_set(skill)


def test_no_set_says_what_was_there(skill, put):
    with pytest.raises(NoTriggerSet):
        load_trigger_set(skill)
    starter = put("triggers.json", rows(""))
    os.mkfifo(starter.with_name("pipe.json"))
    with pytest.raises(NoTriggerSet, match=r"pipe.json: unreadable.*triggers.json: .*its query is empty"):
        load_trigger_set(skill)


@pytest.mark.parametrize("name", ["missing.json", "evals.json"])
def test_a_named_file_must_hold_queries(skill, put, name):
    file = put("evals.json", [{"prompt": "x", "assertions": ["y"]}]).with_name(name)
    with pytest.raises(InputError, match=name) as raised:
        load_trigger_set(skill, [file])
    assert not isinstance(raised.value, NoTriggerSet)


def test_an_excluded_file_is_not_found(skill, put):
    put("a.json", rows("one"))
    assert texts(load_trigger_set(skill, exclude=[put("b.json", rows("two"))])) == ["one"]


@pytest.mark.parametrize(
    ("first", "second", "sides"),
    [
        ("train_queries.json", "validation_queries.json", ["train", "held_out"]),
        ("ledger-report.train.json", "test.json", ["train", "held_out"]),
        ("dev/set.json", "test/set.json", ["train", "held_out"]),
        ("triggers.json", "held-out.json", [None, "held_out"]),
        ("trigger_tests.json", "test-prompts.json", [None, None]),
        ("model-training.json", "form-validation.json", [None, None]),
    ],
)
def test_file_names_state_a_split(skill, put, first, second, sides):
    files = [put(first, rows("one")), put(second, rows("two"))]
    assert [query.side for query in load_trigger_set(skill, files).queries] == sides
    assert load_trigger_set(skill, files[1:]).queries[0].side is None


def test_file_names_state_labels_and_golden_examples_share_a_folder(skill, put):
    put("should_trigger.txt", "sum the ledger\n")
    put("negatives.json", ["scan a receipt"])
    put("golden/a.yaml", "input: close the books\nexpect:\n  sections: [Totals]\n")
    put("golden/b.yaml", "input: write a poem\nexpect:\n  skill_should_not_match: true\n")
    labels = {query.text: query.should_trigger for query in load_trigger_set(skill).queries}
    assert labels == {"sum the ledger": True, "scan a receipt": False, "close the books": True, "write a poem": False}


def test_duplicates_collapse_and_keep_what_each_states(skill, put):
    put("all.json", rows("one", "two"))
    put("more.json", [*rows(" one ", split="val"), *rows("two", split="val"), *rows("two", split="train")])
    found = load_trigger_set(skill)
    assert [(query.text, query.side) for query in found.queries] == [("one", "held_out"), ("two", "train")]
    assert evidence(found, "duplicates")[0] == "more.json, row 1: one"
    assert evidence(found, "on_both_sides") == ["two"]


def test_a_groups_name_may_differ_in_case(skill, put):
    put("a.json", rows("one", group="Sums") + rows("two", group="sums"))
    assert [query.group for query in load_trigger_set(skill).queries] == ["Sums", "Sums"]


def test_conflicting_labels_are_refused_but_can_be_audited(skill, put):
    put("a.json", rows("one"))
    put("b.json", rows("other", "one", label=False))
    with pytest.raises(InputError, match=r"should-trigger in a.json, row 1, and should-not-trigger in b.json, row 2"):
        load_trigger_set(skill)
    assert texts(load_trigger_set(skill, keep_conflicts=True)) == ["one", "other", "one"]


@pytest.mark.parametrize("twin", ["SUM THE CAFÉ BILL", "sum  the\tcafé\xa0bill", "sum the cafe\u0301 bill"])
def test_labels_conflict_whatever_the_case_and_spacing(skill, put, twin):
    put("a.json", rows("sum the café bill") + rows(twin, label=False))
    with pytest.raises(InputError, match=r"should-trigger in a.json, row 1, and should-not-trigger in a.json, row 2"):
        load_trigger_set(skill)
    assert texts(load_trigger_set(skill, keep_conflicts=True)) == ["sum the café bill", twin]
    with pytest.raises(InputError, match=r"for pdf-tools in .* and for none in"):
        load_routes(put("r.json", {"pdf-tools": ["sum the café bill"], "none": [twin]}))


def test_texts_that_differ_in_a_symbol_may_have_both_labels(skill, put):
    put("a.json", rows("format my C++ code") + rows("format my C# code", label=False))
    assert len(load_trigger_set(skill).queries) == 2


@pytest.mark.parametrize("draft", ["one", "One"])
def test_the_users_row_overrules_a_draft(skill, put, draft):
    put("a.json", rows(draft, label=False, reviewed=False))
    put("b.json", rows("one"))
    (query,) = load_trigger_set(skill).queries
    assert query.should_trigger
    assert not query.unreviewed


def test_one_label_loads_and_is_refused_for_measuring(skill, put):
    put("a.json", [{"query": "one", "expected_skill": "ledger-reports", "group": "g"}])
    with pytest.raises(InputError, match="expects only ledger-reports"):
        require_both_labels(load_trigger_set(skill))
    put("b.json", rows("two"))
    require_both_labels(load_trigger_set(skill))


def test_fixtures_are_found_and_none_leads_out(skill, put, tmp_path):
    data = put("files/in.csv", "a,b\n")
    (tmp_path / "secret").write_text("x")
    data.with_name("link").symlink_to(tmp_path / "secret")
    bad = ["files/link", "../../secret", str(tmp_path / "secret"), "files/gone", "a.json"]
    put("a.json", rows("one", files=["files\\in.csv", *bad]) + rows("two", files="evals/files/in.csv"))
    found = load_trigger_set(skill)
    assert [(q.files, q.files_root) for q in found.queries] == [((data,), data.parents[1]), ((data,), skill.folder)]
    reasons = [line.rpartition("' ")[2] for line in evidence(found, "fixture_left_out")]
    assert reasons == [*["leads out of the folder"] * 3, "is missing", "would show the labels to the agent"]


@pytest.mark.parametrize(
    "content",
    [
        [{"query": "a b", "expected_skill": "pdf-tools"}, {"query": "c d", "expected_skill": ""}],
        {"pdf-tools": ["a b"], "none": ["c d"]},
        {"skills": [{"name": "pdf-tools", "positive": ["a b"], "negative": ["e f", {"q": "c d", "route": "none"}]}]},
    ],
)
def test_routes(put, content):
    routes = [(query.text, query.should_trigger, query.expected_skill) for query in load_routes(put("r.json", content))]
    assert routes == [("a b", True, "pdf-tools"), ("c d", False, "none")]


def test_routes_that_were_skipped_are_reported(put):
    content = [{"query": "a b", "expected_skill": "receipts"}, {"query": "c d", "expected_skill": "any"}]
    notices = []
    assert len(load_routes(put("r.json", content), notices.append)) == 1
    assert [(each.code, each.evidence) for each in notices] == [
        ("rows_skipped", ("row 2: its expected skill is 'any'",))
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("group", "groups", "codes"), [("", 7, ["one_template"]), ("sums", 3, [])])
def test_queries_of_one_template_count_alone_unless_their_group_is_stated(skill, put, group, groups, codes):
    texts = [f"make the monthly ledger report {number}" for number in range(5)]
    rows = [{"query": text, "should_trigger": True, "group": group} for text in (*texts, texts[0].upper())]
    put("a.json", rows + [{"query": text, "should_trigger": False} for text in ("scan a receipt", "write a poem")])
    found = load_trigger_set(skill)
    assert len({query.group for query in found.queries}) == groups
    assert [each.code for each in found.notices] == codes
