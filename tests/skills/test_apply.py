import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
import yaml

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.base.storage import NewerFormat, write_atomic
from optimizer.jobs.apply import apply
from optimizer.jobs.settings import ApplySettings
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.read import load_skill
from tests.support.frontmatters import skill_file, write_skill

NEW = 'Use when: the user says "sort #1"'


def edit(file, after=NEW, part="description"):
    return {"path": str(file), "part": part, "before": getattr(read_skill_text(file), part), "after": after}


def store(parent, *edits, name="one", **keys):
    run = parent / "demo-workspace" / "runs" / name
    run.mkdir(parents=True)
    result = {"format_version": 1, "kind": "optimize", "run_dir": str(run), "edits": edits, **keys}
    (run / "result.json").write_text(json.dumps(result))
    return run


def do(run):
    return apply(ApplySettings(run_dir=run), Monitor()).status


def undo(run):
    return apply(ApplySettings(run_dir=run, undo=True), Monitor()).status


def replace_in(file, old, new):
    file.write_bytes(file.read_bytes().replace(old, new))


def contents(files):
    return [file.read_bytes() for file in files]


@pytest.fixture
def three(tmp_path):
    files = [write_skill(tmp_path, name=name) for name in "abc"]
    return files, store(tmp_path, *map(edit, files), edit(files[0], "A new body.\n", "body"))


@pytest.mark.parametrize(("text", "advice"), [("Use when sorting <mail>.", "square brackets"), ("x" * 1025, "Shorten")])
def test_a_description_that_an_upload_refuses_is_not_written(tmp_path, text, advice):
    files = [write_skill(tmp_path, name=name) for name in "ab"]
    before = contents(files)
    with pytest.raises(InputError, match=advice):
        do(store(tmp_path, edit(files[0]), edit(files[1], text)))
    assert contents(files) == before


def test_only_the_description_changes_through_a_link_and_undo_restores_the_bytes(tmp_path):
    original = (
        "\ufeff" + skill_file("description: >\n  Old\n  one\n# note").replace("\n", "\r\n") + "mixed\n"
    ).encode()
    real = tmp_path / "kept-elsewhere.md"
    real.write_bytes(original)
    real.chmod(0o640)
    link = tmp_path / "demo" / "SKILL.md"
    link.parent.mkdir()
    link.symlink_to(real)
    run = store(tmp_path, edit(link))

    assert (do(run), do(run)) == ("applied", "already_applied")
    assert real.read_bytes() == original.replace(b">\r\n  Old\r\n  one", b">-\r\n  " + NEW.encode())
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(run)) == ["result.json", "undo.json"]  # noqa: PTH208
    assert (undo(run), undo(run)) == ("undone", "already_undone")
    assert real.read_bytes() == original
    assert (do(run), undo(run)) == ("applied", "undone")


@pytest.mark.parametrize("lines", ["description: Old one", "description: Use when: old"])
def test_the_applied_skill_has_the_hash_under_which_its_trials_were_journaled(tmp_path, lines):
    file = write_skill(tmp_path, lines)
    candidate = load_skill(file).with_description(NEW)
    do(store(tmp_path, edit(file)))
    assert load_skill(file).hash == candidate.hash


def test_one_description_edited_after_the_run_stops_every_edit(three):
    files, run = three
    replace_in(files[2], b"sorting", b"filing")
    before = contents(files)
    with pytest.raises(InputError, match=r"description in .*c/SKILL\.md was edited after this run"):
        do(run)
    assert contents(files) == before


def test_a_body_edited_after_the_run_is_not_overwritten(three):
    files, run = three
    replace_in(files[0], b"first", b"only")
    with pytest.raises(InputError, match=r"body in .* was edited"):
        do(run)


def test_edits_to_other_parts_survive_both_apply_and_undo(tmp_path):
    file = write_skill(tmp_path, "description: 'Old\n  one'")
    run = store(tmp_path, edit(file))
    replace_in(file, b"first", b"only")
    do(run)
    replace_in(file, b"name:", b"license: MIT\nname:")
    undo(run)
    assert (
        file.read_text()
        == "---\nlicense: MIT\nname: demo\ndescription: 'Old\n  one'\n---\nThe only line of the body.\n"
    )


def test_undo_does_not_overwrite_a_later_description(three):
    files, run = three
    do(run)
    replace_in(files[2], b"the user", b"anyone")
    before = contents(files)
    with pytest.raises(InputError, match="edited after this run was applied"):
        undo(run)
    assert contents(files) == before


def test_a_second_undo_leaves_another_runs_work_alone(tmp_path):
    file = write_skill(tmp_path)
    first, second = store(tmp_path, edit(file)), store(tmp_path, edit(file), name="two")
    assert (do(first), undo(first), do(second), undo(first)) == ("applied", "undone", "applied", "already_undone")
    assert load_skill(file).description == NEW


def test_a_full_disk_part_way_leaves_every_file_as_it_was(three, monkeypatch):
    files, run = three
    before = contents(files)

    def write(path, content):
        if path == files[2]:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_atomic(path, content)

    monkeypatch.setattr("optimizer.skills.rewrite.write_atomic", write)
    with pytest.raises(OSError, match="No space"):
        do(run)
    assert contents(files) == before
    assert [list(file.parent.iterdir()) for file in files] == [[file] for file in files]
    with pytest.raises(InputError, match="nothing to undo"):
        undo(run)


KILLED_AT_THIRD_RENAME = """
import os, pathlib, signal, sys
from optimizer.base.monitor import Monitor
from optimizer.jobs.apply import apply
from optimizer.jobs.settings import ApplySettings
rename, calls = pathlib.Path.replace, []
def replace(draft, target):
    calls.append(target)
    if len(calls) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(draft, target)
pathlib.Path.replace = replace
apply(ApplySettings(run_dir=sys.argv[1], undo="--undo" in sys.argv), Monitor())
"""


def kill_part_way(run, *flags):
    assert subprocess.run([sys.executable, "-c", KILLED_AT_THIRD_RENAME, run, *flags]).returncode == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.parametrize("finish", [True, False])
def test_a_kill_between_files_can_be_finished_or_undone(three, finish):
    files, run = three
    before = contents(files)
    kill_part_way(run)
    assert [now == then for now, then in zip(contents(files), before, strict=True)] == [False, True, True]

    if finish:
        assert do(run) == "applied"
        assert [load_skill(file).description for file in files] == [NEW] * 3
        assert load_skill(files[0]).body == "A new body.\n"
    assert undo(run) == "undone"
    assert contents(files) == before
    assert [list(file.parent.iterdir()) for file in files] == [[file] for file in files]


@pytest.mark.parametrize("killed", [(), ("--undo",)], ids=["apply_killed", "undo_killed"])
@pytest.mark.parametrize("then", [(), ("--undo",)], ids=["then_apply", "then_undo"])
def test_the_next_apply_or_undo_says_once_that_it_found_the_work_half_done(cli, three, killed, then):
    files, run = three
    original = load_skill(files[0]).description
    if killed:
        do(run)
    kill_part_way(run, *killed)
    assert len({load_skill(file).description for file in files}) == 2

    ran = cli("apply", run, *then)
    assert ran.code == 0 and "stopped part-way" in ran.out
    assert {load_skill(file).description for file in files} == {original if then else NEW}
    assert [list(file.parent.iterdir()) for file in files] == [[file] for file in files]
    assert cli("apply", run, *then, "--json").json["notices"] == []


def test_commands_that_read_the_skills_warn_of_a_killed_apply(cli, three, tmp_path):
    files, run = three
    unwritten = load_skill(files[2]).hash
    queries = tmp_path / "queries.json"
    queries.write_text(
        json.dumps([{"query": text, "should_trigger": text == "sort mail"} for text in ("sort mail", "sing")])
    )

    def warnings():
        findings = cli("lint", tmp_path, "--json").json["findings"]
        catalog = cli("catalog", tmp_path, "--json").json["notices"]
        measured = cli("eval", files[2], "--queries", queries, "--client", "offline", "--json").json["notices"]
        return [
            [finding["fix"] for finding in findings if finding["rule"] == "unfinished-apply"],
            *(
                [each["next_step"] for each in said if each["code"] == "unfinished-apply"]
                for said in (catalog, measured)
            ),
        ]

    kill_part_way(run)
    said = warnings()
    assert list(map(len, said)) == [3, 1, 1]
    assert all(f"optimize-description apply {run}" in steps[0] for steps in said)
    assert load_skill(files[2]).hash == unwritten
    do(run)
    assert warnings() == [[], [], []]


def test_another_run_is_not_applied_on_top_of_a_killed_one(three, tmp_path):
    files, run = three
    kill_part_way(run)
    before, other = contents(files), store(tmp_path, edit(files[2], "Another text"), name="two")
    with pytest.raises(InputError, match="stopped part-way") as refused:
        do(other)
    assert str(run) in refused.value.next_step and contents(files) == before
    assert (undo(run), do(other)) == ("undone", "applied")


def test_a_marker_whose_run_is_gone_says_how_to_clear_it(cli, three, tmp_path):
    files, run = three
    kill_part_way(run)
    shutil.rmtree(run)
    [finding] = [f for f in cli("lint", files[2], "--json").json["findings"] if f["rule"] == "unfinished-apply"]
    assert f"delete {files[2].parent}" in finding["fix"]
    assert do(store(tmp_path, edit(files[2], "Another text"), name="two")) == "applied"


def test_a_run_in_a_copied_project_edits_the_copy(tmp_path):
    file = write_skill(tmp_path / "old")
    run = store(tmp_path / "old", edit(file))
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    do(tmp_path / "new" / run.relative_to(tmp_path / "old"))
    assert load_skill(tmp_path / "new" / "demo").description == NEW
    assert load_skill(file).description != NEW


def test_a_run_that_was_moved_alone_still_finds_its_skill(tmp_path):
    file = write_skill(tmp_path)
    do(store(tmp_path, edit(file) | {"path": str(file.parent)}).rename(tmp_path / "saved") / "result.json")
    assert load_skill(file).description == NEW


def test_runs_with_nothing_to_do_say_so(tmp_path):
    assert do(store(tmp_path)) == "nothing_to_apply"
    with pytest.raises(InputError, match="nothing to undo"):
        undo(store(tmp_path, name="unapplied"))
    with pytest.raises(InputError, match="run of eval, which proposes no change"):
        do(store(tmp_path, name="eval", kind="eval", edits=None))
    with pytest.raises(InputError, match="not a run folder"):
        do(tmp_path)


def test_a_skill_that_is_gone_stops_every_edit(three):
    files, run = three
    before = contents(files[:2])
    files[2].unlink()
    with pytest.raises(InputError, match="no longer exists"):
        do(run)
    assert contents(files[:2]) == before


def test_an_undo_record_from_a_newer_release_is_left_alone(three):
    _, run = three
    (run / "undo.json").write_text('{"format_version": 2}')
    with pytest.raises(NewerFormat):
        do(run)
    assert (run / "undo.json").read_text() == '{"format_version": 2}'


@pytest.mark.slow
def test_every_corpus_skill_takes_a_description_and_gives_back_its_bytes(shared_data, tmp_path):
    originals = [path.read_bytes() for path in sorted(shared_data.glob("corpus/*/skills/*/SKILL.md"))]
    files = [write_skill(tmp_path, content, name=f"s{number}") for number, content in enumerate(originals)]
    sources = [read_skill_text(file) for file in files]
    run = store(tmp_path, *map(edit, files))
    assert len(files) == 335

    do(run)
    for old in sources:
        text, entry = old.path.read_bytes().decode(), old.entry("description")
        start, end = (entry.start, entry.end) if entry else (old.front_end, old.front_end)
        head, tail = old.text[:start], old.text[end:]
        assert text.startswith(head) and text.endswith(tail)
        others = yaml.load(old.text[old.front_start : start] + old.text[end : old.front_end], yaml.BaseLoader)
        front = text[old.front_start : len(text) - (len(old.text) - old.front_end)]
        assert yaml.load(front, yaml.BaseLoader) == others | {"description": NEW}
    undo(run)
    assert contents(files) == originals
