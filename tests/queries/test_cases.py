import json
import shutil
from functools import partial

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.registry import is_client_setting
from optimizer.queries.cases import NoCases, load_cases
from optimizer.skills.read import load_skill
from tests.support.quality import contains, with_cases

read_cases = partial(load_cases, is_client_setting=is_client_setting)


@pytest.fixture
def load(make_skill):
    return lambda *cases, files=None: read_cases(load_skill(with_cases(make_skill(), *cases, files=files)))


def texts(case):
    return [assertion.text for assertion in case.assertions]


def test_every_public_output_file_gives_its_number_of_cases(shared_data, make_skill):
    index = json.loads((shared_data / "formats/index.json").read_text())
    rows = [row for row in (index if isinstance(index, list) else index["files"]) if row["kind"] == "output"]
    skill = with_cases(make_skill())
    for row in rows:
        shutil.copyfile(shared_data / "formats" / row["file"], skill / "evals/evals.json")
        cases = read_cases(load_skill(skill)).cases
        assert len(cases) == len({case.name for case in cases}) == row["cases"], row["file"]
        assert row["negatives"] in (None, sum(case.kind == "negative" for case in cases)), row["file"]
    assert len(rows) == len(list(shared_data.glob("formats/o*.json"))) > 0


def test_a_case_with_context_and_expectations_under_any_spelling(make_skill, tmp_path):
    row = {"Name": "Q3 / Totals", "Prompt": "Sum it", "context": "In euros.", "Expectations": ["Has a total"]}
    row |= {"assertions": ["Has a total"], "mustNot": ["Round"], "groundTruth": "A total"}
    (tmp_path / "own.json").write_text(json.dumps({"cases": [row]}), encoding="utf-16")
    (case,) = read_cases(load_skill(make_skill()), [tmp_path / "own.json"]).cases
    assert (case.name, case.prompt, case.expected_output) == ("q3-totals", "Sum it\n\nContext:\nIn euros.", "A total")
    assert texts(case) == ["Has a total", "Does not do this: Round"]


def test_golden_examples_are_found_beside_the_main_file_and_trigger_sets_are_not(load):
    golden = {
        "golden/close.yaml": "input: close the books\nexpect:\n  contains: [Total, 2026]\n  sections: [Debts]\n",
        "golden/poem.yaml": "input: write a poem\nexpect:\n  skill_should_not_match: true\n",
        "triggers.json": '[{"query": "sum", "should_trigger": true}]',
    }
    main, close, poem = load({"prompt": "Sum it"}, files=golden).cases
    assert [(each.check, each.value) for each in close.assertions[:2]] == [("contains", "Total"), ("contains", "2026")]
    assert (close.name, texts(close)[2], main.assertions) == ("close", "Sections: Debts", ())
    assert (poem.kind, poem.assertions[0].check) == ("negative", "not_loaded")


def test_a_skill_with_only_a_trigger_set_has_no_cases(make_skill):
    with pytest.raises(NoCases, match="no output cases"):
        read_cases(load_skill(make_skill(queries={"sum it": True, "sing": False})))


def test_another_type_goes_to_the_writer_with_its_details(load):
    typed = {"type": "command_succeeds", "command": "node --check a.js", "description": "It parses."}
    (case,) = load({"prompt": "Go", "assertions": [typed, {"type": "tone", "text": "It is kind."}]}).cases
    assert [each.check for each in case.assertions] == [None, None]
    assert texts(case) == ["It parses. (type: command_succeeds; command: node --check a.js)", "It is kind."]


@pytest.mark.parametrize(
    ("marks", "kind"),
    [
        ({"kind": "negative"}, "negative"),
        ({"should_trigger": False}, "negative"),
        ({"should_trigger": 0}, "negative"),
        ({"negative": "Y"}, "negative"),
        ({"expected_skill": None}, "negative"),
        ({"expected_skill": "other"}, "negative"),
        ({"id": "logs-negative"}, "negative"),
        ({"name": "negative-balances"}, "ordinary"),
        ({"name": "false negative"}, "ordinary"),
        ({"name": "sum-negative", "kind": "ordinary"}, "ordinary"),
        ({"type": "missing-input"}, "missing_input"),
        ({"files": ["gone.csv"]}, "missing_input"),
    ],
)
def test_kinds(load, marks, kind):
    cases = load({"prompt": "Go", **marks}, {"prompt": "Sum", "expected_skill": "ledger-report"}).cases
    assert [case.kind for case in cases] == [kind, "ordinary"]


def test_names_are_safe_and_unique(load):
    names = ["../../x", "X", "x-2", "総計", "", "é" * 300]
    cases = load(*({"prompt": "Go", "name": name} for name in names)).cases
    assert [case.name for case in cases] == ["x", "x-2", "x-2-2", "総計", "5", "é" * 30]


def test_inputs_come_from_paths_folders_and_content_but_never_from_checkers(load):
    files = ["evals/files", {"path": "files/a.csv", "as": "in/b.csv"}, {"path": "c.txt", "content": "hi"}, "SKILL.md"]
    case = {"prompt": "Go", "files": files, "assertions": [{"type": "script", "path": "files/check.py"}]}
    found = load(case, files={"files/a.csv": "1", "files/check.py": ""})
    assert found.cases[0].inputs == ("c.txt", "evals/files/a.csv", "in/b.csv")
    assert found.notices[0].evidence == ("evals/files/check.py", "SKILL.md")


def test_the_hash_follows_inputs_and_checkers_but_not_names_or_order(load):
    first = {"prompt": "Go", "files": ["a.csv"], "assertions": [{"type": "script", "path": "check.py"}]}
    second, files = {"prompt": "Stop"}, {"a.csv": "1", "check.py": "pass"}
    before = load(first, second, files=files).hash
    assert load(second, {**first, "name": "renamed"}, files=files).hash == before
    assert load(first, second, files=files | {"a.csv": "2"}).hash != before
    assert load(first, second, files=files | {"check.py": "exit(1)"}).hash != before


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"prompt": " "}, "no prompt"),
        ({"assertions": [{"type": "contains", "text": "A total"}]}, "no `value`"),
        ({"assertions": [contains("")]}, "no `value`"),
        ({"assertions": [{"type": "regex", "pattern": "("}]}, "not valid"),
        ({"assertions": [{"type": "json_schema", "schema": {"type": "word"}}]}, "not valid"),
        ({"assertions": [{"type": "script", "path": "gone.py"}]}, "is missing"),
        ({"assertions": [{"type": "script", "path": "../../../x.py"}]}, "leads out"),
        ({"files": ["../../../secret"]}, "leads out"),
        ({"files": ["evals.json"]}, "would show"),
        ({"files": [{"path": "../x", "content": ""}]}, "not inside"),
        ({"files": {"a": "", "a/b": ""}}, "both a file and a folder"),
    ],
)
def test_a_broken_case_is_named(load, fields, problem):
    with pytest.raises(InputError, match=rf"evals.json, case 2 \(bad\): .*{problem}") as raised:
        load({"prompt": "Fine"}, {"name": "bad", "prompt": "Go", **fields})
    assert raised.value.next_step
