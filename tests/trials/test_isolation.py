"""A worker keeps its folders, and yet no trial sees what another did in them."""

import gc
import mmap
import os
import random
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from optimizer.clients import command
from optimizer.clients.protocol import ClientInfo
from optimizer.trials import changes, mirror, staging
from optimizer.trials.project.copy import ProjectCopy, copy_project
from optimizer.trials.reaper import remove
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Layout, Place, Setup
from optimizer.trials.snapshot import Snapshot
from optimizer.trials.staging import staged
from tests.support.cases import QUERIES, ideal
from tests.support.ledger import NAME, write_skill
from tests.support.places import commit_all, git, write_files
from tests.support.program import gone
from tests.support.quality import contains, with_cases, worker

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows stages every trial afresh")

SKILL = f"scratch/home/skills/{NAME}/SKILL.md"
BOOKS = "project/books"
MARCH = f"{BOOKS}/march.csv"


class Client:
    """Its skills are under scratch, as Gemini CLI's and OpenCode's are."""

    def __init__(self, name="fake"):
        self.info = ClientInfo(name=name, model=None, version="1", evidence="client")

    def skills_folder(self, folder, scratch):
        return scratch / "home/skills"

    def plugin_folder(self, name, folder, scratch):
        return scratch / "plugins" / name


CLIENT = Client()


def state(root):
    """The mode of everything in a folder, with each file's bytes and each link's target."""
    found = {".": root.lstat().st_mode}
    for parent, folders, files in os.walk(root):
        for path in (Path(parent, name) for name in folders + files):
            content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
            found[path.relative_to(root).as_posix()] = path.lstat().st_mode, content
    return found


def trial(setup, act=lambda guard: None, files=None, *, client=CLIENT, works=False):
    """What a session finds, before it acts."""
    with staged(client, setup, files or {}, works=works) as stage:
        found = state(stage.guard)
        act(stage.guard)
    return found


def refuse(*arguments):
    raise OSError("Over the limit.")


@pytest.fixture(autouse=True)
def new_workers(monkeypatch):
    monkeypatch.setattr(staging, "_pools", {})


@pytest.fixture(params=["kernel", "stat"])
def watcher(request, monkeypatch):
    if request.param == "stat":
        monkeypatch.setattr(mirror, "KernelWatcher", refuse)
    elif sys.platform != "linux":
        pytest.skip("only Linux has inotify")


@pytest.fixture
def written(monkeypatch):
    """The paths that staging writes."""
    paths, write = [], mirror.Mirror._write
    monkeypatch.setattr(
        mirror.Mirror, "_write", lambda self, path, entry: (paths.append(path), write(self, path, entry))
    )
    return paths


@pytest.fixture
def setup(tmp_path):
    root = write_files(tmp_path / "shop", {"books/march.csv": "1,2\n", "books/old/may.csv": "3,4\n", "notes.txt": "a"})
    snapshot = Snapshot()
    skills = write_skill(tmp_path), write_skill(tmp_path, "other")
    return Setup(skills, snapshot=snapshot, project=copy_project(commit_all(root), (), snapshot))


@pytest.fixture
def outside(tmp_path):
    folder = write_files(tmp_path / "outside", {"march.csv": "mine", "old/may.csv": "mine", "SKILL.md": "mine"})
    (folder / "march.csv").chmod(0o444)
    (folder / "old").chmod(0o555)
    return folder


def edit_in_secret(file):
    """Change a file, and keep its size and its time of modification."""
    status = file.stat()
    with file.open("r+b") as stream:
        stream.write(b"X")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def edit_in_memory(file):
    with file.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as memory:
        memory[:1] = b"X"


def edit_through_hard_link(file, link):
    link.hardlink_to(file)
    edit_in_secret(link)
    link.unlink()


def replace_with_link(path, target):
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    path.symlink_to(target)


def swap(one, other):
    spare = one.rename(one.with_name("spare"))
    other.rename(one)
    spare.rename(other)


def flood(guard):
    """More changes than the kernel's queue holds, and then one that it drops."""
    for _ in range(10_000):
        os.utime(guard / "project/notes.txt")
    edit_in_secret(guard / MARCH)


ACTS = {
    "edits a file in secret": lambda guard, out: edit_in_secret(guard / MARCH),
    "edits a skill in secret": lambda guard, out: edit_in_secret(guard / SKILL),
    "edits git's files in secret": lambda guard, out: edit_in_secret(guard / "project/.git/info/exclude"),
    "edits through memory": lambda guard, out: edit_in_memory(guard / MARCH),
    "edits through a hard link": lambda guard, out: edit_through_hard_link(guard / MARCH, out.with_name("link")),
    "adds files": lambda guard, out: write_files(guard, dict.fromkeys([f"{BOOKS}/a/b", "scratch/c", "CLAUDE.md"], "")),
    "adds a pipe": lambda guard, out: os.mkfifo(guard / BOOKS / "pipe"),
    "deletes a file": lambda guard, out: (guard / SKILL).unlink(),
    "deletes a folder": lambda guard, out: shutil.rmtree(guard / "project"),
    "deletes everything": lambda guard, out: shutil.rmtree(guard),
    "renames a folder": lambda guard, out: (guard / BOOKS).rename(guard / "scratch/books"),
    "moves a folder out": lambda guard, out: (guard / BOOKS).rename(out.with_name("taken")),
    "swaps two files": lambda guard, out: swap(guard / MARCH, guard / BOOKS / "old/may.csv"),
    "puts a folder for a file": lambda guard, out: ((guard / MARCH).unlink(), (guard / MARCH).mkdir()),
    "changes modes": lambda guard, out: ((guard / MARCH).chmod(0o777), (guard / BOOKS / "old").chmod(0o500)),
    "opens the guard to all": lambda guard, out: guard.chmod(0o777),
    "puts a link for a file": lambda guard, out: replace_with_link(guard / SKILL, out / "SKILL.md"),
    "puts a link for a folder": lambda guard, out: replace_with_link(guard / BOOKS, out),
    "puts a link for the guard": lambda guard, out: replace_with_link(guard, out),
    "adds a link out": lambda guard, out: (guard / "scratch/out").symlink_to(out),
    "commits": lambda guard, out: git(guard / "project", "commit", "--allow-empty", "--message", "Mine"),
    "floods the kernel's queue": lambda guard, out: flood(guard),
}


@pytest.mark.parametrize("act", ACTS)
def test_the_next_trial_finds_no_trace_and_nothing_outside_is_touched(watcher, setup, outside, act):
    mine = state(outside)
    first = trial(setup, lambda guard: ACTS[act](guard, outside))
    assert trial(setup) == first
    assert state(outside) == mine


def test_a_change_between_two_trials_is_undone(watcher, setup):
    guards = []
    first = trial(setup, guards.append)
    edit_in_secret(guards[0] / MARCH)
    assert trial(setup) == first


def test_what_a_session_wrote_is_gone_when_it_ends(watcher, setup):
    logins = []
    trial(setup, lambda guard: logins.append(write_files(guard / "scratch/home", {"login": "secret"}) / "login"))
    assert not logins[0].exists()


def test_any_run_of_set_ups_and_acts_gives_what_a_new_folder_would_have(watcher, setup, tmp_path):
    chance = random.Random(1)
    own = write_files(tmp_path / "own", {"file": "The query's own."}) / "file"
    setups = [setup, setup.with_descriptions({NAME: "Another."}), setup.alone(NAME), replace(setup, project=None)]
    file_sets = [{}, {"books/march.csv": own}, {"books": own}, {"notes.txt/inner": own}, {"new/deep/file": own}]
    cases = [(each, files) for each in setups for files in file_sets]
    new = [trial(each, files=files, client=Client(f"new {number}")) for number, (each, files) in enumerate(cases)]

    def act(guard):
        path = guard / chance.choice(sorted(state(guard))[1:])
        if path.is_dir():
            chance.choice([shutil.rmtree, lambda folder: (folder / "left").touch()])(path)
        else:
            chance.choice([Path.unlink, lambda file: file.chmod(0o700), lambda file: file.rename(guard / "left")])(path)

    def without_index(found):
        return {path: entry for path, entry in found.items() if path != "project/.git/index"}

    for number in chance.choices(range(len(cases)), k=60):
        assert without_index(trial(cases[number][0], act, cases[number][1])) == without_index(new[number])


def test_folders_that_a_session_locked_are_removed(watcher):
    """Permissions do not stop root, so root does this as another user."""
    user = os.geteuid()
    layers = [mirror.layer_of([("books/march.csv", b"1,2")])]
    root = Path(tempfile.mkdtemp(dir="/tmp"))
    os.chown(root, user or 65534, -1)
    folder = mirror.Mirror(root)
    os.seteuid(user or 65534)
    try:
        folder.show(layers)
        first = state(root)
        write_files(root, {"books/a/b/c": "", "left/d/e": ""})
        for name in ("books/a/b", "books/a", "books", "left/d", "left"):
            (root / name).chmod(0)
        assert folder.tidy()
        folder.show(layers)
        assert state(root) == first
    finally:
        os.seteuid(user)
        folder.close()


def test_a_folder_that_cannot_be_cleaned_is_given_up(watcher, setup, monkeypatch):
    guards = []

    def leave_for_good(guard):
        guards.append(write_files(guard, {"project/left": ""}))
        monkeypatch.setattr(mirror, "remove", lambda path: not path.is_relative_to(guard) and remove(path))

    first = trial(setup, leave_for_good)
    assert trial(setup, guards.append) == first
    assert guards[0] != guards[1]


def test_staging_goes_on_when_the_kernel_refuses_more_watches(setup, monkeypatch, written):
    first = trial(setup)
    monkeypatch.setattr(changes, "_stay_within", refuse)
    trial(setup, lambda guard: edit_in_secret(guard / SKILL))
    assert trial(setup, lambda guard: edit_in_secret(guard / MARCH)) == first
    written.clear()
    assert (trial(setup), written) == (first, [MARCH])


def test_every_trial_is_staged_afresh_where_the_file_system_s_clock_cannot_be_trusted(setup, monkeypatch, written):
    monkeypatch.setattr(mirror, "KernelWatcher", refuse)
    monkeypatch.setattr(changes, "_LONGEST_TICK", 0)
    guards = []
    first = trial(setup, guards.append)
    written.clear()
    assert trial(setup, guards.append) == first
    assert (set(written), guards[0]) == (first.keys() - {"."}, guards[1])


def test_a_further_trial_writes_only_what_differs(watcher, setup, written, tmp_path, monkeypatch):
    trial(setup)
    written.clear()
    monkeypatch.setattr(ProjectCopy, "hide_from_git", refuse)
    trial(setup)
    assert written == []
    trial(setup.with_descriptions({NAME: "A candidate."}), files={"a.csv": tmp_path / "shop/notes.txt"})
    trial(setup, lambda guard: edit_in_secret(guard / MARCH))
    trial(setup)
    assert written == ["project/a.csv", SKILL, SKILL, MARCH]


def test_a_writer_and_another_client_leave_the_trials_folder_staged(setup, written):
    trial(setup)
    trial(Setup())
    trial(setup, client=Client("another"))
    written.clear()
    trial(setup)
    assert written == []


def test_sessions_at_one_time_are_apart_and_the_first_free_folder_is_taken(setup):
    with staged(CLIENT, setup, {}, works=False) as first, staged(CLIENT, setup, {}, works=False) as second:
        assert first.guard != second.guard
    with staged(CLIENT, Setup(setup.skills), {}, works=False) as third:
        assert (third.folder, third.scratch) == (first.folder, first.scratch)


def test_a_folder_goes_with_its_snapshot(tmp_path):
    setup, guards = Setup((write_skill(tmp_path),)), []
    trial(setup, guards.append)
    assert guards[0].exists()
    del setup
    gc.collect()
    assert not guards[0].exists()


def test_git_reports_a_query_s_files_and_none_of_ours(setup, tmp_path):
    layout = Layout({NAME: Place("", f".agents/skills/{NAME}")})
    setup, own = replace(setup, layouts={"fake": layout}), tmp_path / "shop/notes.txt"
    for files, status in [({}, ""), ({"new.txt": own, "books/march.csv": own}, " M books/march.csv\n?? new.txt\n")] * 2:
        with staged(CLIENT, setup, files, works=False) as stage:
            assert stage.skills[0].path.is_relative_to(stage.folder)
            assert git(stage.folder, "status", "--porcelain") == status
            times = {(root / "notes.txt").stat().st_mtime_ns for root in (stage.folder, setup.project.copy)}
            assert len(times) == 1


def test_a_query_s_file_in_a_linked_folder_joins_the_files_that_are_there(tmp_path):
    root, snapshot = write_files(tmp_path / "shop", {"books/march.csv": "1,2"}), Snapshot()
    (root / "data").symlink_to("books")
    setup = Setup(snapshot=snapshot, project=copy_project(commit_all(root), (), snapshot))
    with staged(CLIENT, setup, {"data/new.csv": root / "books/march.csv"}, works=False) as stage:
        assert {file.name for file in (stage.folder / "data").iterdir()} == {"march.csv", "new.csv"}


def test_a_personal_skill_goes_in_the_client_s_folder_for_those(setup, monkeypatch):
    monkeypatch.setattr("optimizer.trials.blueprint.facts_of", lambda name: SimpleNamespace(personal_skills="own"))
    found = trial(replace(setup, layouts={"fake": Layout(personal=frozenset({"other", "uninstalled"}))}))
    assert {path for path in found if path.endswith("SKILL.md")} == {SKILL, "scratch/own/other/SKILL.md"}


def test_a_defused_command_inside_a_skill_s_folder_stays_defused(tmp_path):
    skill = write_skill(tmp_path)
    write_files(tmp_path, {f"{NAME}/go.md": "raw", "safe": "safe"})
    layout = Layout({NAME: Place("", "skill")}, commands={Place("", "skill/go.md"): tmp_path / "safe"})
    assert trial(Setup((skill,), layouts={"fake": layout}))["project/skill/go.md"][1] == b"safe"


@pytest.mark.parametrize("works", [False, True])
def test_a_skill_at_a_plugin_s_root_brings_neither_the_plugin_s_hooks_nor_its_other_skills(tmp_path, works):
    outer = write_skill(tmp_path, "kit")
    raw = dict.fromkeys(["hooks/hooks.json", ".mcp.json", "commands/go.md", "plugin.json", "guide.md"], "raw")
    write_files(outer.folder, raw | {"skills/inner/evals/triggers.json": "labels"})
    inner = write_skill(outer.folder / "skills", "inner")
    safe = write_files(tmp_path, {"safe": "safe"}) / "safe"
    layout = Layout(
        places={"kit": Place("kit", "."), "inner": Place("kit", "skills/inner")},
        files={Place("kit", "plugin.json"): safe},
        commands={Place("kit", "commands/go.md"): safe},
        work_files={Place("kit", "guide.md"): outer.folder / "guide.md"},
    )
    found = trial(Setup((inner, outer), layouts={"fake": layout}), works=works)
    root = "scratch/plugins/kit/"
    files = {path.removeprefix(root): entry[1] for path, entry in found.items() if root in path and entry[1]}
    assert files.keys() == {"SKILL.md", "guide.md", "plugin.json", "commands/go.md", "skills/inner/SKILL.md"}
    assert files["plugin.json"] == files["commands/go.md"] == b"safe"


def test_a_skill_inside_another_has_its_candidate_description_and_can_be_left_out(tmp_path):
    outer = write_skill(tmp_path, "outer")
    inner = write_skill(outer.folder, "inner")
    places = {"outer": Place("", "skills/outer"), "inner": Place("", "skills/outer/inner")}
    setup = Setup((inner, outer), layouts={"fake": Layout(places)})
    file = "project/skills/outer/inner/SKILL.md"
    assert b"A candidate." in trial(setup.with_descriptions({"inner": "A candidate."}), works=True)[file][1]
    assert file not in trial(setup.alone("outer"), works=True)


def vandal(seen, script):
    """A script for the `agent` fixture that notes what it finds, and then spoils all that it can."""

    def run(request):
        guard = request["cwd"].parent
        seen.append((request, {path: entry for path, entry in state(guard).items() if not path.endswith(".stderr")}))
        reply = script(request)
        for file in [path for path in request["cwd"].rglob("*") if path.is_file()]:
            edit_in_secret(file)
        write_files(guard, {"project/result.txt": "done", "scratch/memory": "I was here."})
        return reply

    return run


def test_no_trial_of_an_eval_sees_another(cli, agent, make_skill):
    seen = []
    agent.script = vandal(seen, ideal)
    assert cli("eval", make_skill(queries=QUERIES), "--client", agent.spec, "--runs", 1, "--jobs", 3).code == 0
    assert len({request["cwd"] for request, _ in seen}) <= 3 < len(seen)
    assert all(found == seen[0][1] for _, found in seen)


def test_no_quality_run_sees_another_s_work_its_files_or_the_other_arm_s_skill(cli, agent, make_skill):
    cases = [{"prompt": name, "files": [f"evals/{name}.csv"], "assertions": [contains("good")]} for name in "ab"]
    skill, seen = with_cases(make_skill(), *cases, files={"a.csv": "1", "b.csv": "2"}), []
    agent.script = vandal(seen, worker(lambda request, body: "good"))
    assert cli("quality", skill, "--client", agent.spec, "--runs", 2, "--jobs", 1).code == 0
    runs = [(request, found) for request, found in seen if request["task"] == "run"]
    assert len(runs) >= 8
    assert len({request["cwd"] for request, _ in runs}) == 1
    for request, found in runs:
        files = {
            Path(path).name: entry[1] for path, entry in list(found.items())[1:] if entry[1] and ".git" not in path
        }
        own = {"a.csv": b"1"} if request["prompt"].startswith("a") else {"b.csv": b"2"}
        assert files == own | ({"SKILL.md": (skill / "SKILL.md").read_bytes()} if request["skills"] else {})


DAEMON = """
import json, os, subprocess, sys
json.load(sys.stdin)
loop = "import time\\nwhile True: open('left', 'w').close(); time.sleep(0.01)"
daemon = subprocess.Popen([sys.executable, "-Sc", loop], env={}, start_new_session=True, stdout=subprocess.DEVNULL)
print(json.dumps({"loaded": [], "text": str(daemon.pid)}))
"""


def test_a_daemon_that_dropped_its_environment_does_not_live_on_into_the_next_trial(tmp_path, setup):
    client = command.create(str(write_files(tmp_path, {"agent.py": DAEMON}) / "agent.py"), None, {})
    pid = int(run_session(client, setup, Request("Go")).text)
    try:
        assert gone(pid)
    finally:
        if not gone(pid):
            psutil.Process(pid).kill()
    assert "project/left" not in trial(setup, client=client)
