import re
from pathlib import Path

import pytest
import yaml

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.clients.registry import AGENT_CLIS
from optimizer.jobs.lint import lint
from optimizer.jobs.settings import LintSettings
from optimizer.skills.lint.rules import RULES
from optimizer.skills.read import load_skill
from optimizer.trials.preflight import spoiling_findings
from tests.support.frontmatters import SOUND, TRAPS, skill_file, write_skill

GOOD = "description: Use when sorting mail."
BESIDE = "needs-approval, manual-only-ignored"
"""The rules that the fields in some traps also set off."""


def run(path, **flags):
    return lint(LintSettings(paths=path, **flags), Monitor())


def rules(path, **flags):
    return [(finding.rule, finding.line) for finding in run(path, **flags).findings]


def documented_clients(rule):
    page = (Path(__file__).parents[2] / "docs/lint.md").read_text()
    cell = re.search(rf"^\| `{rule}` \|.*\|(.*)\|.*\|$", page, re.MULTILINE)[1].strip()
    return set(AGENT_CLIS) if cell == "All" else set(cell.lower().replace("claude code", "claude-code").split(", "))


@pytest.mark.parametrize("style", SOUND)
def test_sound_frontmatter_has_no_findings(tmp_path, style):
    assert rules(write_skill(tmp_path, SOUND[style][0])) == []


@pytest.mark.parametrize("trap", TRAPS)
def test_each_trap_is_found_and_names_the_clients_that_it_hurts(tmp_path, trap):
    lines, _, rule = TRAPS[trap]
    (finding,) = run(write_skill(tmp_path, lines), ignore=BESIDE).findings
    assert finding.rule == rule
    assert finding.clients and set(finding.clients) <= documented_clients(rule)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff" + skill_file(GOOD), [("byte-order-mark", 1)]),
        ("\n" + skill_file("description: Use when: asked"), [("blank-before-frontmatter", 1), ("unquoted-colon", 4)]),
        ("# No frontmatter", [("invalid-frontmatter", 1)]),
        (skill_file('license: x\ndescription: "open'), [("invalid-frontmatter", 4)]),
        (f"---\n{GOOD}\n---\n", [("name-missing", 1)]),
        (skill_file(GOOD, "other"), [("name-folder-mismatch", 2)]),
        (skill_file(GOOD, "12"), [("name-format", 2)]),
        (skill_file("license: MIT"), [("description-missing", 1)]),
        (skill_file("description: Sorts mail."), [("no-when-to-use", 3)]),
        (skill_file("description: Use when " + "é" * 1015), []),
        (skill_file(f"{GOOD}\nwhen_to_use: {'x' * 1530}"), [("when-to-use-cut", 4)]),
        (skill_file(f"{GOOD}\ncompatibility: {'x' * 501}"), [("compatibility-too-long", 4)]),
        (skill_file(f"{GOOD}\nmetadata: text\nlicense: [a]"), [("wrong-type", 4), ("field-type", 5)]),
        (skill_file(f"{GOOD}\nmetadata:\n  tags: [a]"), [("field-type", 4)]),
        (skill_file(f"{GOOD}\nUse when: asked\nallowed_tools: x\nowner: y"), [("unknown-field", n) for n in (4, 5, 6)]),
        (skill_file(f"{GOOD}\n# --- below the description, so harmless"), []),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_a_finding_has_its_rule_and_line(tmp_path, text, expected):
    assert rules(write_skill(tmp_path, text.encode())) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, ["name-format"]) for name in ("Mail", "a--b", "-a", "a_b", "a b")),
        *((name, []) for name in ("a" * 64, "pdf-2")),
        ("données", ["upload-refused"]),
        ("a" * 65, ["name-too-long"]),
    ],
)
def test_names_follow_the_specification(tmp_path, name, expected):
    assert [rule for rule, _ in rules(write_skill(tmp_path, name=name))] == expected


def test_only_real_references_to_missing_files_are_reported(tmp_path):
    body = """[here](references/a%20b.md#top), [web](https://example.com/x.md), [top](#top), [x](url)
`[shown](sample.md)`, `scripts/<name>.py`, `app/scripts/x.py`, `references/*.md`
```
python scripts/theirs.py
```
Read [this](docs/gone.md), then run `scripts/gone.py --all`, and [again](docs/gone.md).
"""
    file = write_skill(tmp_path, (skill_file(GOOD) + body).encode(), files={"references/a b.md": ""})
    found = [(finding.line, finding.message.split('"')[1]) for finding in run(file).findings]
    assert found == [(11, "docs/gone.md"), (11, "scripts/gone.py")]


def test_a_tree_is_checked_across_its_skills_and_files(tmp_path):
    write_skill(tmp_path / "one")
    write_skill(tmp_path / "two", files={"agents/openai.yaml": "policy:\n  allow_implicit_invocation: false"})
    (tmp_path / "two/demo/outside").symlink_to(tmp_path / "one")
    file = write_skill(tmp_path, name="lower")
    file.rename(file.with_name("skill.md"))
    (tmp_path / "void").mkdir()
    (tmp_path / "void/SKILL.md").symlink_to("nowhere")
    assert [(f.path.relative_to(tmp_path).parts[0], f.rule) for f in run(tmp_path).findings] == [
        ("lower", "file-name-case"),
        ("one", "duplicate-name"),
        ("two", "hidden-from-model"),
        ("two", "link-not-staged"),
        ("two", "manual-only-ignored"),
        ("two", "duplicate-name"),
        ("void", "unreadable"),
    ]


def test_errors_fail_and_warnings_fail_only_when_strict(tmp_path):
    warned = write_skill(tmp_path, "description: Sorts mail.", name="a")
    wrong = write_skill(tmp_path, "description: Use when: asked", name="b")
    assert [run(warned).exit_code, run(warned, strict=True).exit_code, run(wrong).exit_code] == [0, 1, 1]
    assert run(tmp_path, strict=True, ignore="no-when-to-use,unquoted-colon").exit_code == 0


def test_a_comment_ignores_a_rule_for_its_own_skill(tmp_path):
    write_skill(tmp_path, "description: Sorts mail.\n# lint-ignore: no-when-to-use", name="a")
    other = write_skill(tmp_path, "description: Sorts mail.", name="b")
    assert [finding.path for finding in run(tmp_path).findings] == [other]


def test_a_mistyped_rule_or_an_empty_tree_never_passes(tmp_path):
    with pytest.raises(InputError, match=r"no SKILL\.md"):
        run(tmp_path)
    with pytest.raises(InputError, match="Did you mean unquoted-colon"):
        run(write_skill(tmp_path), ignore="unquoted-colons")


@pytest.mark.parametrize(
    "trap", [name for name, (*_, rule) in TRAPS.items() if rule.startswith(("unq", "dash")) or name == "hint"]
)
def test_fix_leaves_strict_yaml_with_the_same_description(tmp_path, trap):
    lines, description, rule = TRAPS[trap]
    file = write_skill(tmp_path, lines)
    result = run(file, fix=True, ignore=BESIDE)
    assert ([finding.rule for finding in result.fixed], result.findings) == ([rule], ())
    assert yaml.safe_load(file.read_bytes().split(b"---\n")[1])["description"] == description


def test_fix_mends_several_flaws_at_once_and_no_other_byte(tmp_path):
    file = write_skill(tmp_path, b"\xef\xbb\xbf\r\n---\r\ndescription: Use when #12 fails\r\n# c\r\n---\r\nB\n", "a-b")
    assert len(run(file, fix=True).fixed) == 4
    assert file.read_bytes() == b'---\r\nname: a-b\r\ndescription: "Use when #12 fails"\r\n# c\r\n---\r\nB\n'
    assert run(file, fix=True).fixed == ()


def test_nothing_is_written_without_fix_or_for_an_ignored_or_doubtful_finding(tmp_path):
    file = write_skill(tmp_path, "description: Use when a # starts it\nlicense: a: b")
    before = file.read_bytes()
    run(file)
    run(file, fix=True, ignore="unquoted-colon")
    assert file.read_bytes() == before


def test_spoiling_findings_depend_on_the_client_and_on_the_description_under_test(tmp_path):
    text = "\ufeff" + skill_file("description: Sorts: mail\ndisable-model-invocation: true\nowner: x")
    skill = load_skill(write_skill(tmp_path, text.encode()))

    def spoiling(skill, client):
        return {finding.rule for finding in spoiling_findings(skill, [client])}

    assert spoiling(skill, "codex") == {"byte-order-mark", "unquoted-colon"}
    assert spoiling(skill, "offline") == {"byte-order-mark", "unquoted-colon", "hidden-from-model"}
    assert spoiling(skill.with_description("Sorts: post"), "gemini") == set()


def test_the_docs_list_every_rule_with_its_severity():
    page = (Path(__file__).parents[2] / "docs/lint.md").read_text()
    listed = dict(re.findall(r"^\| `([a-z-]+)` \| (error|warning) \|", page, re.MULTILINE))
    assert listed == {rule.id: rule.severity for rule in RULES.values()}
