"""`--exclude`."""

from pathlib import Path

import pytest

from optimizer.skills.discover import find_skills
from optimizer.skills.exclusion import Exclusion


@pytest.fixture
def tree(make_skill):
    for folder, name in (("skills", "pdf"), ("skills", "pdf-old"), ("skills/vendor/acme", "docx")):
        make_skill(name, parent=Path.cwd() / folder)
    return Path("skills")


@pytest.mark.parametrize(
    ("patterns", "left"),
    [
        (["pdf"], ["pdf-old", "docx"]),
        (["*-old"], ["pdf", "docx"]),
        (["vendor"], ["pdf", "pdf-old"]),
        (["vendor/"], ["pdf", "pdf-old"]),
        (["vendor/**"], ["pdf", "pdf-old"]),
        (["skills/vendor/*"], ["pdf", "pdf-old"]),
        (["./skills/pdf/SKILL.md"], ["pdf-old", "docx"]),
        (["../{here.name}/skills/pdf"], ["pdf-old", "docx"]),
        (["{here}/skills/pdf"], ["pdf-old", "docx"]),
        (["**/acme/**", "pdf*", "!pdf-old"], ["pdf-old"]),
    ],
)
def test_a_pattern_may_be_written_as_in_gitignore_or_as_a_path(tree, patterns, left):
    found = find_skills([tree], Exclusion([pattern.format(here=Path.cwd()) for pattern in patterns]))
    assert sorted(skill.name for skill in found.skills) == sorted(left)
    assert [each.code for each in found.notices] == ["excluded"]


def test_a_pattern_that_matches_nothing_is_reported_and_one_that_matches_all_is_an_error(cli, tree):
    assert "--exclude pfd matches no skill" in cli("lint", tree, "--exclude", "pfd").out
    ran = cli("lint", tree, "--exclude", "*")
    assert (ran.code, "skips every skill" in ran.err) == (2, True)


@pytest.mark.parametrize("command", [("lint",), ("check", "--client", "offline")])
def test_an_excluded_skill_that_is_broken_fails_no_gate(cli, tree, command, monkeypatch):
    (tree / "vendor/acme/docx/SKILL.md").write_text("no frontmatter")
    assert cli(*command, tree).code == 1
    Path("optimize-description.toml").write_text('exclude = ["skills/vendor/acme"]')
    monkeypatch.chdir(tree / "pdf")
    assert cli(*command, "..").code == 0
