"""Files that were written for other tools' test runners, or in other languages."""

import pytest

from optimizer.queries.cases import load_cases

YES, NO = "total the March books", "paint the fence"
OWN = "ledger-report"


def promptfoo(text, kind, value, **more):
    return {"vars": {"prompt": text}, "assert": [{"type": kind, "value": value}], **more}


def graded(text, **grader):
    return {"execution": {"prompt": text, "max_turns": 3}, "graders": [grader]}


SHAPES = {
    "equals.json": [
        promptfoo(text, "equals", route, metadata={"skill": OWN}) for text, route in ((YES, OWN), (NO, "odd-jobs"))
    ],
    "used.json": [promptfoo(YES, "skill-used", f"office:{OWN}"), promptfoo(NO, "not-skill-used", f"office:{OWN}")],
    "invocation.json": [
        graded(YES, type="skill-invocation", config={"required": [OWN]}),
        graded(NO, type="skill-invocation", config={"disallowed": [OWN]}),
    ],
    "tool.json": [
        graded(YES, type="tool_used", tool="Skill", input_match=rf'"skill"\s*:\s*"(?:[\w-]+:)?{OWN}"'),
        graded(NO, type="tool_used", tool="Skill", input_match=OWN, min=0, max=0),
    ],
    "no-tool.json": [
        graded(YES, type="tool_used", tool="Skill", input_match=f"office:{OWN}"),
        graded(NO, type="tool_used", tool="Skill", min=0, max=0),
    ],
    "default.json": {"scenarios": [{"prompt": YES, "rubric": ["Adds up"]}, {"prompt": NO, "expect_activation": False}]},
    "header.tsv": f"# Columns: prompt<TAB>expected<TAB>by\n{YES}\t{OWN}\tme\n# negatives\n{NO}\tnone\tme\n",
    "comment.tsv": f"# Our requests\n{YES}\ttrue\n# The rest\n{NO}\tfalse\n",
    "japanese.md": f"## トリガーしてほしい例（1件）\n\n- 「{YES}」\n\n## 発火しないケース\n\n- 「{NO}」\n",
}


@pytest.mark.parametrize("name", SHAPES)
def test_each_gives_its_labels(read, name):
    reading = read(name, SHAPES[name])
    assert [(query.text, query.should_trigger) for _, query in reading.found] == [(YES, True), (NO, False)]
    assert reading.notices == []


def test_graders_of_the_output_give_no_label(read):
    rows = [
        promptfoo(YES, "equals", "yes"),
        promptfoo(NO, "equals", "no"),
        graded("sum it", type="tool_used", tool="Read"),
    ]
    assert read("tests.json", rows).found == []


def test_promptfoo_tests_are_output_cases_too(skill, put):
    rows = [promptfoo(YES, "regex", "[Tt]otal"), promptfoo(NO, "not-skill-used", OWN)]
    cases = load_cases(skill, [put("tests.json", rows)], is_client_setting=lambda path: False).cases
    assert [(case.prompt, case.kind, [each.check for each in case.assertions]) for case in cases] == [
        (YES, "ordinary", ["regex"]),
        (NO, "negative", []),
    ]
