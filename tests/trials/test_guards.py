"""What must not reach a trial from a plugin, a project or a sibling, and what must not stop a run there."""

import os
from pathlib import Path

import pytest

from optimizer.base.limits import MAX_SKILL_FILE_BYTES
from optimizer.clients.registry import plugin_manifests
from optimizer.skills.copy import copy_skill
from optimizer.skills.plugins import MARKETPLACE_FILE, MARKETPLACE_MANIFEST, PluginFinder
from optimizer.trials.assembly import assemble
from optimizer.trials.settings import SetupSettings
from tests.support.ledger import NAME, write_skill
from tests.support.places import PLUGIN, commit_all, write_files, write_plugin


def set_up(skill, withheld=(), **settings):
    """The set-up for Claude Code, and all that its notices say."""
    setup, notices = assemble(skill, SetupSettings(**settings), ["claude-code"], withheld)
    return setup, " ".join(notice.model_dump_json() for notice in notices)


def staged_paths(setup):
    return {place.path for place in setup.layouts["claude-code"].staged_files(works=True)} - {MARKETPLACE_MANIFEST}


@pytest.fixture
def plugin(tmp_path):
    return write_plugin(tmp_path / "shop/plugin", {})


@pytest.fixture
def skill(plugin):
    return write_skill(plugin / "skills")


@pytest.mark.parametrize("place", ["plugin", "skills folder", "project"])
def test_a_linked_skill_is_installed_unasked_only_from_inside_the_repository(tmp_path, plugin, place):
    shop = commit_all(plugin.parent)
    folder = plugin / "skills" if place == "plugin" else shop / ".claude/skills"
    (folder / "far-file").mkdir(parents=True)
    (folder / "far-file/SKILL.md").symlink_to(write_skill(tmp_path / "private", "far-file").file)
    (folder / "far").symlink_to(write_skill(tmp_path / "private", "far").folder)
    (folder / "near").symlink_to(write_skill(shop / "shared", "near").folder)
    settings = {"project": shop} if place == "project" else {}
    skill = write_skill(tmp_path if settings else folder)

    setup, said = set_up(skill, **settings)

    assert list(setup.by_name) == [NAME, "near"]
    assert f"{folder / 'far'}," in said
    assert "far" in set_up(skill, catalog=[folder / "far"], **settings)[0].by_name


def test_plugins_may_share_a_skill_within_their_marketplace(plugin, skill):
    write_files(plugin.parent, {MARKETPLACE_FILE: {"plugins": [{"name": PLUGIN, "source": "./plugin"}]}})
    (plugin / "skills/near").symlink_to(write_skill(plugin.parent / "shared", "near").folder)
    assert list(set_up(skill)[0].by_name) == [NAME, "near"]


def test_the_users_own_links_are_followed(tmp_path):
    skill = write_skill(Path.home() / ".claude/skills")
    skill.folder.with_name("notes").symlink_to(write_skill(tmp_path, "notes").folder)
    assert list(set_up(skill)[0].by_name) == [NAME, "notes"]
    assert "notes" in set_up(write_skill(tmp_path), installed=True)[0].by_name


def test_no_labels_come_with_a_plugins_commands_or_files(plugin, skill):
    mailer = write_skill(plugin / "skills", "mailer").folder
    labels = ("evals/all.md", "skills/mailer/evals/mail.md", f"skills/{NAME}/evals/sums.md", "data/linked.json")
    write_files(plugin, {**dict.fromkeys(labels, "Labels"), "evals.md": "Run them.", "data/rates.json": "7"})
    write_files(plugin, {MARKETPLACE_MANIFEST: {"name": PLUGIN, "commands": "./"}})
    (mailer / "evals/linked.json").symlink_to(plugin / "data/linked.json")
    write_files(mailer, {"evals/more.json": "Labels"})
    (plugin / "samples").symlink_to(mailer / "evals")
    assert staged_paths(set_up(skill)[0]) == {"evals.md", "data/rates.json", "skills/mailer/SKILL.md"}


def test_a_command_that_links_to_the_skill_does_not_keep_its_old_text_in_trials(plugin, skill):
    (plugin / "commands").mkdir()
    (plugin / "commands/sums.md").symlink_to(skill.file)
    setup, said = set_up(skill)
    assert staged_paths(setup) == set()
    assert "commands/sums.md" in said


def test_a_workspace_above_a_plugin_takes_nothing_from_it(tmp_path, plugin, skill):
    write_files(plugin, {"commands/sums.md": "Sum up.", "scripts/sum.py": ""})
    assert staged_paths(set_up(skill, withheld=[tmp_path])[0]) == {"commands/sums.md", "scripts/sum.py"}


def test_credentials_among_scripts_are_left_out_and_named(plugin, skill):
    write_files(plugin, {"server/.env": "KEY=1", "server/.env.example": "KEY="})
    write_files(plugin.parent, {".claude/scripts/deploy.pem": "Key", ".claude/scripts/deploy.sh": ""})
    setup, said = set_up(skill, project=plugin.parent)
    assert staged_paths(setup) == {"server/.env.example", ".claude/scripts/deploy.sh"}
    assert "server/.env, which may" in said


def test_a_skill_does_not_bring_the_labels_of_a_skill_inside_it(tmp_path):
    outer = write_skill(tmp_path / "skills", "office")
    write_files(write_skill(outer.folder).folder, {"evals/triggers.json": "[]", "guide/evals/how.md": "Text"})
    copy_skill(outer, tmp_path / "copy", defuse=False)
    assert [path.name for path in (tmp_path / "copy").rglob("evals/*")] == ["how.md"]


@pytest.mark.parametrize(
    "files",
    [
        {MARKETPLACE_MANIFEST: {"name": "n" * 300}},
        {MARKETPLACE_MANIFEST: {"name": "\ud800"}},
        {MARKETPLACE_MANIFEST: {"name": PLUGIN, "skills": "s" * 300}},
        {MARKETPLACE_FILE: {"plugins": [{"name": "other", "source": "s" * 300}]}},
    ],
)
def test_an_odd_manifest_stops_no_run(plugin, skill, files):
    write_files(plugin, files)
    setup, said = set_up(skill)
    assert setup.summary().plugins == (() if "staged_loose" in said else (PLUGIN,))


def test_a_huge_command_costs_a_plugin_only_that_command(plugin, skill):
    write_files(plugin, {"commands/huge.md": "a" * (MAX_SKILL_FILE_BYTES + 1), "commands/sums.md": "Sum up."})
    setup, said = set_up(skill)
    assert staged_paths(setup) == {"commands/sums.md"}
    assert "huge.md" in said


def test_files_that_cannot_be_read_stop_no_run(plugin, skill, monkeypatch):
    """Permissions do not stop root, so this refuses as the system would."""
    write_files(plugin.parent, {"plugin/data/locked.md": "", ".claude/commands/locked.md": "Sum up."})
    write_skill(plugin.parent / ".claude/skills", "mailer").folder.joinpath("evals").symlink_to("evals")
    real_open = Path.open

    def guarded(path, *arguments, **options):
        if path.name == "locked.md":
            raise PermissionError(path)
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", guarded)
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "locked.md")
    setup, said = set_up(skill, project=plugin.parent)
    assert staged_paths(setup) == set()
    assert "data/locked.md, which cannot be read" in said


def test_the_order_of_plugins_counts_since_it_decides_who_keeps_a_description(tmp_path, skill):
    plugins = [write_plugin(tmp_path / name, {name: f"Does {name}."}, name=name) for name in ("one", "two")]
    records = {"plugins": {f"{plugin.name}@m": [{"installPath": str(plugin)}] for plugin in plugins}}
    seen = []
    for names in (["one@m", "two@m"], ["two@m", "one@m"]):
        settings = {"enabledPlugins": dict.fromkeys(names, True)}
        write_files(Path.home() / ".claude", {"plugins/installed_plugins.json": records, "settings.json": settings})
        seen.append(set_up(skill, installed=True)[0].surroundings("claude-code"))
    assert seen[0] != seen[1]


def test_a_marketplace_cannot_make_a_plugin_of_a_folder_outside_it(tmp_path):
    market = write_files(tmp_path / "market", {MARKETPLACE_FILE: {"plugins": [{"name": "far", "source": "./far"}]}})
    (market / "far").symlink_to(write_files(tmp_path / "private", {"notes.md": "Private"}))
    assert list(PluginFinder(plugin_manifests()).listed_in(market)) == []
