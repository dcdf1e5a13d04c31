"""promptfoo's configurations and tests, as queries and as output cases."""

import pytest

from optimizer.base.errors import InputError
from optimizer.queries.edit import read_for_editing, save_edits
from optimizer.queries.load import NoTriggerSet, label_files
from tests.support.routes import load_routes

YES, NO, OWN = "total the March books", "paint the fence", "ledger-report"
BOTH = [(YES, True), (NO, False)]


def row(text, kind, value=None, **more):
    return {"vars": {"prompt": text}, "assert": [{"type": kind, "value": value}], **more}


USED = [row(YES, "skill-used", f"office:{OWN}"), row(NO, "not-skill-used", OWN)]
TESTED = {"metadata": {"skill": OWN}}
LAYOUTS = {
    "a list": {"tests.json": USED},
    "counts": {
        "t.json": [row(YES, "skill-used", {"pattern": "*:ledger-*"}), row(NO, "skill-used", {"name": OWN, "max": "0"})]
    },
    "another skill": {"t.json": [USED[0], row(NO, "skill-used", ["odd-jobs"])]},
    "a router's answer": {"t.json": [row(YES, "equals", OWN, **TESTED), row(NO, "equals", "none", **TESTED)]},
    "not equal": {"trigger.json": [row(YES, "equals", OWN, **TESTED), row(NO, "not-equals", OWN, **TESTED)]},
    "not contained": {"trigger.json": [row(YES, "icontains", OWN, **TESTED), row(NO, "not-icontains", OWN, **TESTED)]},
    "yes or no": {"triggers.json": [row(YES, "equals", "yes"), row(NO, "not-equals", "yes")]},
    "own labels": {"t.json": [{"vars": {"ask_me": t}, "metadata": {"should_trigger": x}} for t, x in BOTH]},
    "a default that one test turns off": {
        "c.json": {
            "defaultTest": {"assert": USED[0]["assert"]},
            "tests": [{"vars": {"prompt": YES}}, USED[1] | {"options": {"disableDefaultAsserts": True}}],
        }
    },
    "other files": {
        "promptfooconfig.yaml": "prompts: [file://p.txt]\ndefaultTest: file://d.json\ntests: [file://t/*.json]\n",
        "p.txt": "{{ verb | lower }} the {{thing}}\n",
        "d.json": {"vars": {"verb": "TOTAL"}},
        "t/a.json": [{"vars": {"thing": "March books"}, "assert": USED[0]["assert"]}],
        "t/b.json": [{"vars": "v.yaml", "assert": USED[1]["assert"]}],
        "v.yaml": "verb: paint\nthing: fence\n",
    },
    "a table": {
        "t.csv": f"prompt,__expected,__metadata:skill\n{YES},skill-used:{OWN},{OWN}\n{NO},not-skill-used: {OWN},{OWN}\n"
    },
    "a table under a default": {
        "c.yaml": "tests: file://t.csv\ndefaultTest:\n  assert: [{type: equals, value: '{{want}}'}]\n",
        "t.csv": f"question,want\n{YES},{OWN}\n{NO},none\n",
    },
    "scenarios": {
        "c.json": {"prompts": ["{{prompt}}"], "scenarios": ["file://s.json"]},
        "s.json": [{"config": [{"vars": each["vars"]}], "tests": [{"assert": each["assert"]}]} for each in USED],
    },
    "references and sets": {
        "c.json": {
            "assertionTemplates": {"on": USED[0]["assert"][0]},
            "tests": [
                USED[0] | {"assert": [{"$ref": "#/assertionTemplates/on"}]},
                USED[1] | {"assert": [{"type": "assert-set", "assert": USED[1]["assert"]}]},
            ],
        }
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_its_labels(discovered, layout):
    assert discovered(LAYOUTS[layout]) == (BOTH, "")


def test_a_list_of_values_and_several_prompts_multiply(discovered):
    config = {"prompts": ["{{prompt}}", "now {{prompt}}"], "tests": [row(["a b", "c d"], "skill-used", OWN)]}
    assert [text for text, _ in discovered({"c.json": config})[0]] == ["a b", "c d", "now a b", "now c d"]


def test_a_question_to_a_router_is_no_part_of_the_query(discovered):
    config = {"prompts": ["Which skill fits? {{prompt}}"], "tests": LAYOUTS["a router's answer"]["t.json"]}
    queries, said = discovered({"c.json": config})
    assert queries == BOTH
    assert "the query is the request alone" in said


def test_a_chat_prompt_gives_earlier_turns(read, put):
    turns = [("user", "hello"), ("assistant", "Hello."), ("user", "{{prompt}}")]
    put("chat.json", [{"role": role, "content": text} for role, text in turns])
    reading = read("c.json", {"prompts": ["file://chat.json"], "tests": [row('a "b"', "skill-used", OWN)]})
    assert reading.found[0][1].turns == ("hello", "Hello.", 'a "b"')


@pytest.mark.parametrize(
    "tests",
    [
        [row(YES, "equals", "yes"), row(NO, "equals", "no")],
        [row(YES, "contains", "total", **TESTED), row(NO, "javascript", "output", **TESTED)],
    ],
)
def test_assertions_on_the_output_are_no_labels(read, tests):
    assert read("tests.json", tests).found == []


def test_the_skill_under_test_is_never_taken_for_the_label(read):
    assert read("triggers.json", [row(text, "javascript", "check()", **TESTED) for text in (YES, NO)]).found == []


@pytest.mark.parametrize(
    ("reference", "why"),
    [
        ("file://make.py:tests", "is code, which is never run"),
        ({"path": "file://make.js"}, "is code, which is never run"),
        ("https://example.invalid/tests.csv", "nothing is fetched"),
        ("file://../../outside.json", "leads out of the folder"),
        ("file://files/link.json", "leads out of the folder"),
        ("file://gone.yaml", "is missing"),
        (USED[0] | {"vars": {"a": "x", "b": "y"}}, "name it with --column"),
    ],
)
def test_what_cannot_be_read_is_named(discovered, skill, put, reference, why):
    put("../../outside.json", [row("outside", "skill-used", OWN)])
    put("files/x", "").with_name("link.json").symlink_to(skill.folder.parent / "outside.json")
    queries, said = discovered({"c.json": {"tests": [*USED, reference]}})
    assert queries == BOTH
    assert said.startswith("not_honoured: tests, row 3: ")
    assert why in said


@pytest.mark.parametrize(
    "prompt", ["{% if a %}b{% endif %}", "{{ env.HOME }}", "{{ prompt.__class__() }}", "file://p.py"]
)
def test_a_prompt_that_needs_code_gives_no_query(discovered, prompt):
    with pytest.raises(NoTriggerSet, match=r"never run|only promptfoo can give"):
        discovered({"c.json": {"prompts": [prompt], "tests": USED}})


def test_files_that_refer_to_each_other_end(read, put):
    put("more.json", [USED[1], "file://c.json", "file://more.json"])
    assert len(read("c.json", {"tests": [USED[0], "file://*.json"]}).found) == 2


def test_a_catalog_gets_the_routes(put):
    file = put("t.json", [row(YES, "equals", OWN), row(NO, "equals", "none")])
    assert [query.expected_skill for query in load_routes(file)] == [OWN, "none"]


def test_an_edit_goes_to_a_new_file_that_is_then_found(discovered, skill):
    discovered(LAYOUTS["other files"])
    opened = read_for_editing(skill, skill.folder / "evals/promptfooconfig.yaml")
    save_edits(skill, opened.path, opened.hash, [opened.rows[0].model_copy(update={"text": "new"}), opened.rows[1]])
    assert discovered({})[0] == [("new", True), (NO, False)]


@pytest.mark.parametrize(
    ("kind", "value", "good", "bad"),
    [
        ("equals", "4.0", "4.0\n", "4x0"),
        ("not-equals", 4, "44", "4"),
        ("icontains", "TOTAL", "a total", "a sum"),
        ("not-contains", "Error", "error", "Error"),
        ("contains-any", ["a+", "b"], "a+", "aa"),
        ("icontains-all", "B, A", "a\nb", "a"),
        ("not-contains-all", ["a", "b"], "a", "b a"),
        ("not-icontains-any", ["A", "B"], "c", "b"),
        ("starts-with", "Dear", "Dear all", "Hi\nDear all"),
        ("regex", "^\\d+$", "12", "a\n12"),
        ("not-regex", "\\d", "none", "1"),
        ("is-json", None, "[1]", "[1"),
        ("is-json", {"required": ["a"]}, '{"a": 1}', "{}"),
    ],
)
def test_checks_are_graded_as_promptfoo_would(cases, passes, kind, value, good, bad):
    (case,), said = cases({"t.json": [row(YES, kind, value)]})
    assert (passes(case, good), passes(case, bad), said) == (True, False, "")


def test_rubrics_go_to_the_writer_and_code_is_named(cases):
    asserted = [{"type": "llm-rubric", "value": "Names {{prompt}}"}, {"type": "python", "value": "file://x.py"}]
    asserted += [{"type": "contains", "value": "a", "transform": "output.a"}]
    (first, second), said = cases({"t.json": [USED[0] | {"assert": asserted, "description": "Sums"}, USED[1]]})
    assert (first.name, [each.text for each in first.assertions]) == ("sums", [f"Names {YES}"])
    assert (second.kind, [each.check for each in second.assertions]) == ("negative", ["not_loaded"])
    assert "the assertion `python` is not run" in said
    assert "needs a `transform`" in said


def test_a_table_of_cases_is_read_once_through_its_configuration(cases):
    files = {
        "promptfooconfig.yaml": "prompts: ['Sum {{month}}']\ntests: file://cases.csv\n",
        "cases.csv": 'month,__expected1,__expected2,__suffix\nMay,"contains-any: 1,2",grade: Is brief,!\n',
    }
    (case,), _ = cases(files)
    assert (case.prompt, [each.text for each in case.assertions]) == (
        "Sum May!",
        ["Contains one of “1”, “2”", "Is brief"],
    )


def test_cases_that_are_mostly_code_are_refused(cases):
    with pytest.raises(InputError, match="1 of its 1 tests could not be read"):
        cases({"promptfooconfig.yaml": "tests: file://make.js\n"})


def test_trials_see_none_of_the_files_that_a_named_configuration_refers_to(skill, put):
    files = (put("c.json", {"tests": "file://t.json"}), put("t.json", USED))
    assert label_files(skill, files[:1]) == files


def labels(reading):
    return [(query.text, query.should_trigger) for _, query in reading.found]


def test_a_glob_for_another_plugins_skills_is_not_about_this_one(read):
    reading = read("t.json", [*USED, row("mend the gate", "skill-used", {"pattern": "garden:*"})])
    assert labels(reading) == BOTH
    assert "it is not clear which skill" in reading.notices[0].evidence[0]


@pytest.mark.parametrize(
    "test",
    [
        row(YES, "contains", "year-end", metadata={"should_trigger": True}),
        USED[0] | {"assert": [*USED[0]["assert"], {"type": "equals", "value": "no"}]},
        USED[0] | {"metadata": {"expected": "no"}},
        USED[0] | {"metadata": {"type": "negative"}},
    ],
)
def test_what_is_said_of_the_output_makes_no_positive_a_negative(read, test):
    assert labels(read("triggers.json", [test, USED[1]])) == BOTH


def test_a_test_keeps_its_group(read):
    assert read("t.json", [USED[0] | {"metadata": {"group": "sums"}}]).found[0][1].group == "sums"


@pytest.mark.parametrize(
    "test",
    [
        row(NO, "javascript", "check()", metadata={"skill": OWN, "expected": "declines politely"}),
        row(NO, "contains-any", [OWN, "none"]),
    ],
)
def test_a_test_that_may_pass_without_the_skill_is_no_positive(read, test):
    assert read("triggers.json", [test]).found == []


def test_a_test_with_none_of_the_prompts_is_reported(read):
    tests = [*USED, row("a b", "skill-used", OWN, prompts=["gone"])]
    reading = read("c.json", {"prompts": [{"raw": "{{prompt}}", "label": "plain"}], "tests": tests})
    assert (labels(reading), len(reading.skipped)) == (BOTH, 1)
    assert reading.notices[0].evidence == ("tests, row 3: none of the file's `prompts` is for it",)


def test_a_table_of_one_column_has_a_header(discovered):
    config = {"prompts": ["total {{month}}"], "defaultTest": {"assert": USED[0]["assert"]}, "tests": "file://t.csv"}
    assert discovered({"c.json": config, "t.csv": "month\nMay\n"}) == ([("total May", True)], "")
