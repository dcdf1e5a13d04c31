"""The files of `claude plugin eval`, Vally and skill-creator, as queries and as output cases."""

import json

import pytest

from optimizer.queries.edit import add_drafts, read_for_editing, save_edits
from optimizer.queries.export import export
from optimizer.queries.load import load_trigger_set, load_trigger_sets
from optimizer.queries.model import Query
from optimizer.skills.read import load_skill

YES, NO, OWN = "total the March books", "paint the fence", "ledger-report"
BOTH = [(YES, True), (NO, False)]
NEVER = {"min": 0, "max": 0}


def front(body="", **fields):
    return "\n".join(["---", *(f"{name}: {json.dumps(value)}" for name, value in fields.items()), "---", body])


def skill_call(**more):
    return {"type": "tool_used", "tool": "Skill", **more}


def whole_case(text, *graders, **more):
    return {"schema_version": "1.1", "name": "a", "execution": {"prompt": text}, "graders": list(graders), **more}


FOLDERS = {
    "a/prompt.md": front(YES, max_turns=3),
    "a/graders/loads.md": front(**skill_call(input_match=OWN)),
    "a/graders/tone.md": front("- Should trigger no alarm", type="llm"),
    "more/b/prompt.md": NO + "\r\n",
    "more/b/case.yaml": {"name": "b", "graders": [skill_call(input_match=OWN, **NEVER)]},
}


def test_a_case_in_several_files_is_read_once(discovered, cases):
    assert discovered(FOLDERS) == (BOTH, "")
    (case,), _ = cases({})
    assert (case.name, case.prompt, case.assertions[0].text) == ("a", YES, "- Should trigger no alarm")


@pytest.mark.parametrize(
    ("grader", "expected"),
    [
        (skill_call(input_match=rf'"skill"\s*:\s*"(?:[\w-]+:)?{OWN}"'), [(True, OWN)]),
        (skill_call(input_match="office:ledger"), [(True, OWN)]),
        (skill_call(input_match="ledger-(report|audit)"), [(True, OWN)]),
        (skill_call(), [(True, OWN)]),
        (skill_call(input_match=f"{OWN}-old"), [(False, f"{OWN}-old")]),
        (skill_call(input_match=rf'"skill":"(?!{OWN})'), []),
        (skill_call(**NEVER), [(False, "none")]),
        (skill_call(input_match="receipts", **NEVER), []),
        (skill_call(input_match=OWN, min=0), []),
        ({"type": "tool_used", "tool": "Read", "input_match": OWN}, []),
    ],
)
def test_a_call_of_the_skill_tool_is_a_label(read, grader, expected):
    found = read("a/case.yaml", whole_case(YES, grader)).found
    assert [(query.should_trigger, query.expected_skill) for _, query in found] == expected


def test_a_stored_conversation_comes_first_and_a_script_is_named(read, put):
    events = [{"message": {"role": role, "content": text}} for role, text in (("user", "hi"), ("assistant", "Sum?"))]
    put("a/past.jsonl", "\n".join(map(json.dumps, [{"type": "summary"}, *events])))
    context = {"history_file": "past.jsonl", "scaffold_script": "make.sh"}
    reading = read("a/case.yaml", whole_case("yes", skill_call(), context=context))
    assert reading.found[0][1].turns == ("hi", "Sum?", "yes")
    assert reading.notices[0].evidence == ("the case: `scaffold_script` is not applied",)


def test_a_plugins_graders_become_assertions(cases, passes):
    graders = [
        {"type": "regex", "pattern": "sorry", "flags": "i", "match": "not_contains"},
        {"type": "regex", "pattern": "^Total", "target": {"source": "file", "path": "out.md"}},
        {"type": "file_exists", "path": "**/*.tmp", "exists": False},
        {"type": "regex", "pattern": "x", "target": "trace"},
        {"type": "tool_order", "before": "Read", "after": "Write"},
    ]
    (case,), said = cases({"a/case.yaml": whole_case(YES, *graders)}, "a")
    assert passes(case, "Done", {"out.md": "Total"})
    assert not passes(case, "Sorry", {"out.md": "Total"})
    assert not passes(case, "Done", {"out.md": "A\nTotal"})
    assert not passes(case, "Done", {"out.md": "Total", "a.tmp": "x"})
    assert "the target trace" in said
    assert "`tool_order` is not run" in said


def test_cases_in_folders_can_be_edited_extended_and_exported(discovered, skill, tmp_path):
    discovered(FOLDERS)
    opened = read_for_editing(skill, skill.folder / "evals/a/prompt.md")
    save_edits(skill, opened.path, opened.hash, [opened.rows[0].model_copy(update={"text": "sum it"})])
    add_drafts(skill, [Query(text="add up", should_trigger=True)])
    export(load_trigger_set(skill, grouped=False), tmp_path / "all.json")
    exported = {row["query"]: row["should_trigger"] for row in json.loads((tmp_path / "all.json").read_text())}
    assert exported == {"sum it": True, "add up": True, NO: False}


def invocation(**config):
    return {"graders": [{"type": "skill-invocation", "config": config}]}


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        (invocation(required=[OWN]), invocation(disallowed=[OWN])),
        (invocation(required=["receipts", OWN]), invocation(required=["odd-jobs"])),
        ({"constraints": {"expect_skills": [OWN]}}, {"constraints": {"reject_skills": ["*"]}}),
        ({"rubric": ["Adds up"]}, {"expect_activation": False}),
    ],
)
def test_vally_stimuli_give_their_labels(discovered, yes, no):
    spec = {"tags": {"skill": OWN}, "stimuli": [{"prompt": YES, **yes}, {"turns": [NO], **no}]}
    assert discovered({"eval.yaml": spec}) == (BOTH, "")


def test_a_vally_environment_is_staged_or_named(read, put):
    put("fixtures/may/in.csv", "1")
    environment = {"files": [{"src": "fixtures/may/in.csv", "dest": "in.csv"}], "commands": ["make"]}
    stimuli = [{"prompt": YES, **invocation(required=[OWN])}, {"turns": ["a", "b"], **invocation(required=[OWN])}]
    reading = read("eval.yaml", {"environment": environment, "stimuli": stimuli})
    assert [list(query.files_by_path) for _, query in reading.found] == [["in.csv"]]
    assert [line.split(": ")[1][:22] for line in reading.notices[0].evidence] == [
        "`commands` is not appl",
        "it has several `turns`",
    ]


def test_vally_graders_become_assertions(cases, passes):
    graders = {
        "output-contains": {"substring": "TOTAL"},
        "output-not-matches": {"pattern": "(?i)error"},
        "file-contains": {"path": "out.md", "value": "May"},
        "file-not-exists": {"path": "*.bak"},
        "run-command": {"command": "make test"},
    }
    stimulus = {"name": "May", "prompt": YES, "graders": [{"type": kind, "config": x} for kind, x in graders.items()]}
    stimulus |= {"rubric": ["Is brief"], "environment": {"files": [{"src": "files/a.csv", "dest": "b.csv"}]}}
    (case,), said = cases({"../eval.yaml": {"stimuli": [stimulus]}, "../files/a.csv": "1"})
    assert (case.name, case.inputs, case.assertions[-1].text) == ("may", ("b.csv",), "Is brief")
    assert passes(case, "the total", {"out.md": "May"})
    assert not passes(case, "total: ERROR", {"out.md": "May"})
    assert not passes(case, "total", {"out.md": "may"})
    assert not passes(case, "total", {"out.md": "May", "a.bak": "x"})
    assert said == "not_honoured: stimuli, row 1: the grader `run-command` is not run"


def test_a_search_of_skill_creators_gives_its_queries_once_with_their_sides(read):
    yes, no = ({"query": text, "should_trigger": label, "trigger_rate": 0.5, "pass": False} for text, label in BOTH)
    iteration = {"train_results": [yes], "test_results": [no], "results": [yes]}
    found = read("results.json", {"best_description": "Sums.", "history": [iteration, iteration]}).found
    assert [(q.text, q.should_trigger, q.side) for _, q in found] == [(YES, True, "train"), (NO, False, "held_out")]


def test_an_iteration_of_skill_creators_gives_its_cases(cases):
    metadata = {"eval_id": 0, "eval_name": "may-totals", "prompt": YES, "assertions": [{"text": "Has a total"}]}
    files = {"it/eval-0/eval_metadata.json": metadata, "it/eval-0/with_skill/grading.json": {"expectations": []}}
    (case,), _ = cases(files, "it")
    assert (case.id, case.name, case.prompt, case.assertions[0].text) == (0, "may-totals", YES, "Has a total")


def test_a_plugins_own_folder_of_cases_serves_its_skills(skill, make_skill, tmp_path):
    other = load_skill(make_skill("odd-jobs"))
    files = FOLDERS | {"fence/case.yaml": whole_case("mend the gate", skill_call(input_match="office:odd-jobs"))}
    for name, content in files.items():
        (path := tmp_path / "plugin-evals" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    found = load_trigger_sets([other, skill], [tmp_path / "plugin-evals"], grouped=False)
    texts = [
        [(query.text, query.should_trigger) for query in found.sets[each.folder].queries] for each in (skill, other)
    ]
    assert (texts, found.notices) == ([BOTH, [("mend the gate", True)]], ())


def test_a_siblings_name_that_starts_this_skills_means_the_sibling(read, make_skill, skill):
    make_skill("ledger", parent=skill.folder.parent)
    ((_, query),) = read("a/case.yaml", whole_case(YES, skill_call(input_match="ledger"))).found
    assert (query.should_trigger, query.expected_skill) == (False, "ledger")


@pytest.fixture
def plugin(make_skill, tmp_path):
    """Write one case beside two skills. Give each skill's labels, and check that they are the same alone."""
    skills = [load_skill(make_skill(name, parent=tmp_path / "skills")) for name in ("pdf-forms", "pdf")]

    def load(*graders):
        (file := tmp_path / "evals/a/case.yaml").parent.mkdir(parents=True)
        file.write_text(json.dumps(whole_case(YES, *graders)))

        def labels(among):
            sets = load_trigger_sets(among, [tmp_path / "evals"], grouped=False).sets
            return {folder.name: each.queries[0].should_trigger for folder, each in sets.items()}

        assert labels(skills) == labels(skills[:1]) | labels(skills[1:])
        return labels(skills)

    return load


@pytest.mark.parametrize(
    ("graders", "expected"),
    [
        ([skill_call(input_match="pdf")], {"pdf": True}),
        ([skill_call(input_match="office:")], {}),
        ([skill_call(input_match="office:", **NEVER)], {"pdf": False, "pdf-forms": False}),
        (
            [skill_call(input_match='pdf"'), skill_call(input_match="pdf-forms", **NEVER)],
            {"pdf": True, "pdf-forms": False},
        ),
        ([skill_call(input_match="odd-jobs"), skill_call(input_match="pdf-forms", **NEVER)], {"pdf-forms": False}),
    ],
)
def test_a_case_goes_to_the_skills_that_it_asks_for_or_rules_out(plugin, graders, expected):
    assert plugin(*graders) == expected
