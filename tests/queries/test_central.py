"""Central data: folders, globs and common files, shared out among the skills of a tree."""

import json

import pytest

from optimizer.base.errors import InputError
from optimizer.queries.formats.files import Parsed
from optimizer.queries.load import NoTriggerSet, label_files, load_trigger_set, load_trigger_sets
from optimizer.queries.paths import CentralPath
from optimizer.skills.read import load_skill
from tests.support.repository import build_repository

NAMES = ("pdf", "pdf-forms", "docx")


@pytest.fixture
def skills(make_skill, tmp_path):
    return [load_skill(make_skill(name, f"Works on {name}.", parent=tmp_path / "skills")) for name in NAMES]


@pytest.fixture
def central(tmp_path):
    def write(files):
        for name, content in files.items():
            file = tmp_path / "central" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return tmp_path / "central"

    return write


def plain(name):
    return [{"query": f"do {name}", "should_trigger": True}, {"query": f"near {name}", "should_trigger": False}]


def said(trigger_set):
    """Each query's text, after `+` for a positive, `-` for a negative or `*` for a shared one."""
    return sorted(("*" if q.shared else "+" if q.should_trigger else "-") + q.text for q in trigger_set.queries)


def codes(found):
    return {each.code: each for each in found.notices}


WEATHER = [{"query": "weather today", "should_trigger": False}]
LAYOUTS = {
    "a file each": {**{f"{n}.json": plain(n) for n in NAMES}, "negatives.json": WEATHER},
    "words round the name": {
        "pdf.eval.json": plain("pdf"),
        "triggers_PDF_Forms.json": plain("pdf-forms"),
        "docx-queries.json": plain("docx"),
        "out-of-scope.json": WEATHER,
    },
    "a folder each": {**{f"{n}/evals/cases.json": plain(n) for n in NAMES}, "shared/cooking.json": WEATHER},
    "a list for each label": {
        **{f"{n}/positive.txt": f"do {n}\n" for n in NAMES},
        **{f"{n}/negative.txt": f"near {n}\n" for n in NAMES},
        "negative.txt": "weather today\n",
    },
    "a header names the skill": {
        **{f"suite-{'abc'[at]}.json": {"skill": n, "cases": plain(n)} for at, n in enumerate(NAMES)},
        "misc.json": [{"query": "weather today", "expected_skill": None}],
    },
    "a key each": {
        "all.json": {
            **{n: {"should_trigger": [f"do {n}"], "should_not_trigger": [f"near {n}"]} for n in NAMES},
            "negatives": ["weather today"],
        }
    },
    "a column": {
        "all.csv": "skill,query,should_trigger\n"
        + "".join(f"{n},do {n},yes\n{n},near {n},no\n" for n in NAMES)
        + ",weather today,no\n"
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_skill_gets_its_own_queries_and_the_shared_negatives_alone_or_in_a_tree(skills, central, layout):
    folder = central(LAYOUTS[layout])
    tree = load_trigger_sets(skills, [folder])
    assert not tree.errors
    assert set(codes(tree)) == {"shared_negatives"}
    for skill in skills:
        wanted = ["*weather today", f"+do {skill.name}", f"-near {skill.name}"]
        assert said(tree.sets[skill.folder]) == wanted
        assert said(load_trigger_set(skill, [folder])) == wanted
        assert said(load_trigger_set(skill, [folder / "**" / "*.*"])) == wanted


def test_one_file_of_expected_skills_reads_in_a_tree_as_it_does_when_named_for_one_skill(skills, central):
    rows = [{"query": f"do {n}", "expected_skill": n} for n in NAMES[:2]] + [{"query": "hi", "expected_skill": ""}]
    file = central({"routes.json": rows}) / "routes.json"
    tree = load_trigger_sets(skills, [file])
    assert said(tree.sets[skills[0].folder]) == ["*hi", "+do pdf", "-do pdf-forms"]
    assert said(load_trigger_set(skills[0], [file])) == ["+do pdf", "-do pdf-forms", "-hi"]
    assert isinstance(tree.errors[skills[2].folder], NoTriggerSet)
    for skill in skills[:2]:
        in_tree = tuple(query.model_copy(update={"shared": False}) for query in tree.sets[skill.folder].queries)
        assert in_tree == load_trigger_set(skill, [file]).queries


def test_files_that_a_shell_made_of_a_glob_are_shared_out_too(skills, central):
    files = sorted(central(LAYOUTS["a file each"]).iterdir())
    assert said(load_trigger_set(skills[0], files)) == ["*weather today", "+do pdf", "-near pdf"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pdf-legacy.json", plain("old")),
        ("pdf-legacy/negatives.json", WEATHER),
        ("retired.json", [{"query": "do old", "expected_skill": "retired"}, {"query": "x y", "expected_skill": ""}]),
        ("triggers.json", plain("old")),
        ("pdf/docx.json", plain("old")),
    ],
)
def test_a_file_that_matches_no_skill_is_reported_and_read_as_nobodys(skills, central, name, content):
    folder = central({"pdf.json": plain("pdf"), "docx.json": plain("docx"), name: content})
    tree, one = load_trigger_sets(skills, [folder]), load_trigger_set(skills[0], [folder])
    assert [said(each) for each in tree.sets.values()] == [["+do pdf", "-near pdf"], ["+do docx", "-near docx"]]
    assert said(one) == ["+do pdf", "-near pdf"]
    assert name in codes(tree)["queries_unmatched"].message
    assert name in codes(one)["queries_unmatched"].message


def test_a_file_with_one_skills_name_and_anothers_rows_is_not_read(skills, central):
    folder = central({"pdf.json": {"skill": "docx", "cases": plain("docx")}})
    with pytest.raises(NoTriggerSet, match="its rows are for the skill docx"):
        load_trigger_set(skills[0], [folder])


def test_a_repository_that_is_named_after_a_skill_gives_that_skill_no_file(make_skill, tmp_path):
    skills = [load_skill(make_skill(name, parent=tmp_path / "pdf/skills")) for name in ("pdf", "docx")]
    (folder := tmp_path / "pdf/evals").mkdir()
    (folder / "triggers.json").write_text(json.dumps(plain("old")))
    assert not load_trigger_sets(skills, [folder]).sets


def test_namesakes_in_two_plugins_are_told_apart_by_the_plugins_folder(make_skill, tmp_path, central):
    skills = [
        load_skill(make_skill("pdf", f"Of {each}.", parent=tmp_path / each / "skills")) for each in ("one", "two")
    ]
    tree = load_trigger_sets(skills, [central({"one/pdf.json": plain("one"), "pdf.json": plain("either")})])
    assert {folder: said(each) for folder, each in tree.sets.items()} == {skills[0].folder: ["+do one", "-near one"]}
    assert "could name several skills" in codes(tree)["queries_unmatched"].message


def test_a_plainly_named_folder_is_the_one_skills_that_it_was_given_for(skills, central):
    folder = central({"train.json": plain("a"), "validation.json": plain("b")})
    sides = {query.text: query.side for query in load_trigger_set(skills[0], [folder]).queries}
    assert (sides["do a"], sides["do b"]) == ("train", "held_out")
    with pytest.raises(NoTriggerSet, match="match no skill"):
        load_trigger_set(skills[0], [CentralPath(folder)])


def test_central_data_adds_to_evals_and_a_named_file_replaces_it(skills, central, make_skill, tmp_path):
    make_skill("pdf", queries={"from evals": True}, parent=tmp_path / "skills")
    folder = central({"pdf.json": plain("pdf"), "negatives.json": WEATHER})
    assert said(load_trigger_set(skills[0], [folder])) == ["*weather today", "+do pdf", "+from evals", "-near pdf"]
    assert said(load_trigger_set(skills[0], [folder / "pdf.json"])) == ["+do pdf", "-near pdf"]
    assert said(load_trigger_set(skills[0], [CentralPath(folder / "negatives.json")])) == [
        "*weather today",
        "+from evals",
    ]


def test_a_shared_negative_that_names_a_skill_holds_for_the_others(skills, central):
    rows = [*WEATHER, {"query": "mail merge", "should_trigger": False, "expected_skill": "docx"}]
    folder = central({"pdf.json": plain("pdf"), "docx.json": plain("docx"), "negatives.json": rows})
    pdf, docx = load_trigger_sets(skills, [folder]).sets.values()
    assert "-mail merge" in said(pdf)
    assert said(docx) == ["*weather today", "+do docx", "-near docx"]


def test_a_broken_file_stops_only_its_own_skill(skills, central):
    folder = central({**LAYOUTS["a file each"], "docx.json": '[{"query": '})
    tree = load_trigger_sets(skills, [folder])
    assert list(tree.errors) == [skills[2].folder]
    assert "docx.json" in tree.errors[skills[2].folder].message
    assert not isinstance(tree.errors[skills[2].folder], NoTriggerSet)
    assert "+do pdf" in said(load_trigger_set(skills[0], [folder]))


def test_a_broken_common_file_is_reported_in_a_tree_and_stops_one_skill(skills, central):
    folder = central({**LAYOUTS["a file each"], "negatives.json": '[{"query": '})
    tree = load_trigger_sets(skills, [folder])
    assert len(tree.sets) == 3
    assert "negatives.json" in codes(tree)["queries_unread"].message
    with pytest.raises(InputError, match=r"negatives\.json"):
        load_trigger_set(skills[0], [folder])


@pytest.mark.parametrize(
    ("path", "message"), [("*.yaml", "matches no file"), ("gone", "not exist"), ("**.x", "not a glob")]
)
def test_a_path_that_gives_nothing_is_an_error(skills, central, path, message):
    folder = central({"pdf.json": plain("pdf")})
    with pytest.raises(InputError, match=message):
        load_trigger_sets(skills, [folder, folder / path])


def test_a_tree_parses_each_central_file_once(tmp_path, monkeypatch):
    repository, parsed, parse = (
        build_repository(tmp_path, skills=6, queries=10, negatives=8, near_misses=2),
        [],
        Parsed.of,
    )
    monkeypatch.setattr(Parsed, "of", lambda path: parsed.append(path) or parse(path))
    tree = load_trigger_sets([load_skill(repository.skills / name) for name in repository.names], [repository.queries])
    assert sorted(parsed) == sorted(repository.queries.iterdir()) == sorted(tree.label_files)
    assert [len(each.queries) for each in tree.sets.values()] == [18] * 6
    assert [query.text for query in tree.shared] == repository.negatives


def test_files_of_one_name_in_each_skills_folder_are_shared_out_too(skills, central):
    files = sorted(central(LAYOUTS["a folder each"]).glob("*/evals/cases.json"))
    assert said(load_trigger_set(skills[0], files)) == ["+do pdf", "-near pdf"]


def test_a_skill_that_anothers_file_rules_out_gets_only_those_rows(skills, central):
    rows = [*plain("pdf"), {"query": "split it", "should_trigger": True, "forbidden_skills": ["docx"]}]
    folder = central({"suite-a.json": {"skill": "pdf", "cases": rows}, "docx.json": plain("docx")})
    assert said(load_trigger_set(skills[2], [folder])) == ["+do docx", "-near docx", "-split it"]


def test_a_skills_own_file_that_a_test_refers_to_is_not_hidden(skills, tmp_path):
    test = {"vars": {"prompt": "do pdf"}, "assert": [{"type": "skill-used", "value": "pdf"}]}
    file = tmp_path / "c.json"
    file.write_text(json.dumps({"prompts": ["file://skills/pdf/SKILL.md"], "tests": [test]}))
    assert label_files(skills[0], [file]) == load_trigger_sets(skills, [file]).label_files == (file,)


def test_trials_see_neither_the_files_that_are_referred_to_nor_those_for_confirming(skills, central):
    test = {"vars": {"prompt": "do pdf"}, "assert": [{"type": "skill-used", "value": "pdf"}]}
    folder = central({"c.json": {"tests": "file://t.yaml"}, "t.yaml": [test], "confirm.json": plain("pdf")})
    hidden = load_trigger_sets(skills, [folder / "*.json"]).label_files
    assert sorted(hidden) == sorted(folder.iterdir())
