import pytest

from optimizer.base.errors import InputError
from optimizer.skills.discover import find_skills
from tests.support.frontmatters import write_skill


def plant(root, *paths):
    for path in paths:
        write_skill((root / path).parent, name=(root / path).name)


def found(root, *others):
    return [skill.folder.relative_to(root).as_posix() for skill in find_skills([root, *others]).skills]


def test_skills_are_found_in_every_usual_tree(tmp_path):
    paths = [
        ".agents/skills/a",
        ".claude/plugins/cache/market/plugin/1.0.0/skills/b",
        ".github/skills/c",
        "plugins/google-workspace/skills/mail",
        "skills/.curated/d",
        "skills/build",
        "skills/build-workspace",
        "skills/parent",
        "skills/parent/child",
    ]
    plant(tmp_path, *paths)
    assert sorted(found(tmp_path)) == paths


def test_workspaces_dependencies_and_samples_are_passed_over(tmp_path):
    plant(tmp_path, "a", "a-workspace/old", "gone-workspace/iteration-1/copy", "a/evals/files/x", "a/templates/x")
    plant(tmp_path, "node_modules/p/skills/x", ".git/x", ".venv/x", "env/share/x")
    (tmp_path / "env/pyvenv.cfg").touch()
    assert found(tmp_path) == ["a"]
    assert found(tmp_path / "node_modules") == ["p/skills/x"]


def test_a_folder_with_several_paths_is_found_once_by_its_own(tmp_path):
    root = tmp_path / "project"
    plant(tmp_path, "project/skills/a", "elsewhere/b", "unrelated/c")
    (root / ".claude/skills").mkdir(parents=True)
    links = {".claude/skills/a": "project/skills/a", ".claude/skills/b": "elsewhere/b", ".agents": "project/.claude"}
    for link, target in (links | {"up": ".", "loop": "project/loop"}).items():
        (root / link).symlink_to(tmp_path / target)
    assert found(root, root / "skills", root / "skills/a/SKILL.md") == [".claude/skills/b", "skills/a"]


def test_a_skill_whose_file_links_to_another_skills_is_a_second_path(tmp_path):
    plant(tmp_path, "skills/a")
    (tmp_path / ".claude/a").mkdir(parents=True)
    (tmp_path / ".claude/a/SKILL.md").symlink_to(tmp_path / "skills/a/SKILL.md")
    assert found(tmp_path) == ["skills/a"]


def test_a_broken_skill_is_reported_and_the_rest_load(tmp_path):
    plant(tmp_path, "good", "lower", "dangling")
    write_skill(tmp_path, 'description: "unclosed', name="bad")
    (tmp_path / "lower/SKILL.md").rename(tmp_path / "lower/skill.md")
    (tmp_path / "dangling/SKILL.md").unlink()
    (tmp_path / "dangling/SKILL.md").symlink_to("nowhere")
    result = find_skills([tmp_path])
    messages = {broken.path.parent.name: broken.message for broken in result.broken}
    assert [skill.name for skill in result.skills] == ["good"]
    assert "line 3" in messages["bad"] and "Rename" in messages["lower"] and "cannot be read" in messages["dangling"]


def test_a_root_that_does_not_exist_is_an_error(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        find_skills([tmp_path / "nowhere"])
