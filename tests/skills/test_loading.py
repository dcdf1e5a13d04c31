import os
import shutil
from pathlib import Path

import pytest

from optimizer.base.errors import InputError
from optimizer.skills.read import load_skill
from tests.support.frontmatters import SOUND, TRAPS, skill_file, write_skill


@pytest.mark.parametrize("style", SOUND)
def test_the_whole_description_is_read_however_it_is_written(tmp_path, style):
    lines, description = SOUND[style]
    text = skill_file(lines)
    for variant in (text, text.replace("\n", "\r\n"), "\ufeff" + text, "\n" + text):
        skill = load_skill(write_skill(tmp_path, variant.encode()))
        assert (skill.name, skill.description, skill.body) == ("demo", description, "The first line of the body.\n")


@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap_is_read_leniently_and_the_fields_after_it_survive(tmp_path, trap):
    lines, description, _ = TRAPS[trap]
    skill = load_skill(write_skill(tmp_path, lines + "\nversion: two"))
    assert (skill.description, skill.fields["version"]) == (description, "two")


def test_fields_are_plain_values_by_yaml_1_2(tmp_path):
    lines = "description: Use it.\nmetadata:\n  on: no\n  day: 2024-01-01\n  n: 3\n  run: !!python/name:os.system x"
    expected = {"on": "no", "day": "2024-01-01", "n": 3, "run": "x"}
    assert load_skill(write_skill(tmp_path, lines)).fields["metadata"] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1: The file does not start with frontmatter"),
        (b"---\nname: demo\ndescription: x\n", "never closed"),
        (b'---\nname: demo\ndescription: "unclosed\nlicense: x\n---\n', "line 3: The YAML is broken"),
        (b"---\nname: [unclosed\ndescription: x\n---\n", "line 2: The YAML is broken"),
        (b"---\nname: demo\ndescription: wrapped\nwith no indent\n---\n", "line 4: The YAML is broken"),
        (b"---\nname: demo\ndescription: a\x00b\n---\n", "line 3: .*control character"),
        (b"---\nname: demo\ndescription:\xc2\xa0Use it\nx: y\n---\n", "Line 3 has a no-break space"),
        (b"---\rname: demo\r---\r", "CR alone"),
        (b"---\n- a\n---\n", "not a list of key: value lines"),
        (b"---\nname: demo\n---\n", "no description"),
        (b"---\nname: demo\ndescription: '  '\n---\n", "no description"),
        (b"---\nname: demo\ndescription: [a, b]\n---\n", "as a list"),
        (b"---\nname: demo\ndescription: caf\xe9\n---\n", "line 3: The file is not UTF-8"),
    ],
)
def test_a_broken_file_gets_its_place_and_a_next_step(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as raised:
        load_skill(write_skill(tmp_path, content))
    assert raised.value.next_step


def test_a_wrong_path_says_what_to_give_instead(tmp_path):
    file = write_skill(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        load_skill(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"There is no SKILL\.md .* such as .*demo"):
        load_skill(tmp_path)
    file.rename(file.with_name("skill.md"))
    with pytest.raises(InputError, match=r"Rename it to SKILL\.md"):
        load_skill(file.parent)


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "SKILL.md")
    with pytest.raises(InputError, match="not an ordinary file"):
        load_skill(tmp_path)


def test_the_folder_is_absolute_and_names_a_skill_that_has_no_name(tmp_path, monkeypatch):
    file = write_skill(tmp_path, b"---\ndescription: Use it.\n---\n", files={"sub/x": ""})
    monkeypatch.chdir(file.parent)
    for path in (".", "SKILL.md", "sub/.."):
        skill = load_skill(Path(path))
        assert (skill.folder.resolve(), skill.name) == (file.parent.resolve(), "demo")


def test_the_hash_ignores_place_labels_caches_and_line_ends(tmp_path):
    file = write_skill(tmp_path / "a", files={"references/x.md": "x"})
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    extras = {"evals/triggers.json": "[]", "__pycache__/x.pyc": "", ".git/HEAD": ""}
    other = write_skill(tmp_path / "b", file.read_bytes().replace(b"\n", b"\r\n"), files=extras)
    assert load_skill(file).hash == load_skill(other).hash


def test_the_hash_covers_all_that_a_client_can_see(tmp_path):
    text = skill_file("description: 'Use when: asked'")
    variants = [
        (text, {}),
        (text.replace("asked", "told"), {}),
        (text.replace("first", "only"), {}),
        (text.replace("name:", "paths: x\nname:"), {}),
        (text.replace("'", ""), {}),
        ("\ufeff" + text, {}),
        ("\n" + text, {}),
        (text, {"a.md": "1"}),
        (text, {"a.md": "2"}),
        (text, {"b.md": "2"}),
    ]
    files = [write_skill(tmp_path / str(n), text.encode(), files=files) for n, (text, files) in enumerate(variants)]
    assert len({load_skill(file).hash for file in files}) == len(variants)
