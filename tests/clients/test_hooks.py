"""What is kept of a project's or a plugin's hooks."""

from optimizer.clients.hooks import opening_hooks, plugin_hook_tables
from optimizer.skills.plugins import Plugin
from tests.support.places import write_files

RUN, CALL = {"type": "command", "command": "date"}, {"type": "http", "url": "http://127.0.0.1:9"}
TABLE = {"SessionStart": [{"matcher": "startup", "hooks": [RUN, CALL]}], "Stop": [{"hooks": [RUN]}]}


def test_only_commands_for_the_opening_events_are_kept():
    hooks = opening_hooks([TABLE, {"UserPromptSubmit": [RUN, CALL, "text"]}, None], run_hooks=True)
    assert hooks.kept == {"SessionStart": [{"hooks": [RUN]}], "UserPromptSubmit": [RUN]}
    assert hooks.left_out == ["hooks for SessionStart, Stop, UserPromptSubmit"]


def test_a_hook_for_a_compacted_session_does_not_run_at_the_start():
    assert opening_hooks([{"SessionStart": [{"matcher": "compact", "hooks": [RUN]}]}], run_hooks=True).kept == {}


def test_a_hook_gets_the_scripts_that_it_names_and_no_settings_or_secrets(tmp_path):
    root = write_files(tmp_path / "shop", dict.fromkeys(["tools/hi.sh", ".env", ".codex/config.toml", "../up.sh"], ""))
    hook = {"command": '. .env; sh "$ROOT/tools/hi.sh" .codex/config.toml ../up.sh'}
    assert list(opening_hooks([{"SessionStart": [hook]}], run_hooks=True).scripts(root)) == ["tools/hi.sh"]


def test_none_is_kept_unasked_and_the_flag_is_named_where_it_would_help():
    hooks = opening_hooks([TABLE], run_hooks=False)
    assert (hooks.kept, hooks.left_out) == ({}, ["hooks for SessionStart, Stop (see --run-hooks)"])
    assert opening_hooks([{"Stop": [RUN]}], run_hooks=False).left_out == ["hooks for Stop"]


def test_a_manifests_hooks_take_the_place_of_the_usual_file_and_no_link_leads_out(tmp_path):
    root = write_files(tmp_path / "plugin", {"hooks.json": {"hooks": TABLE}, "own.json": {"hooks": {"A": []}}})
    (root / "linked.json").symlink_to(write_files(tmp_path, {"outside.json": {"hooks": TABLE}}) / "outside.json")
    plugin = Plugin("office", root, {})
    assert plugin_hook_tables(plugin, {"name": "office"}, ["hooks.json", "linked.json"]) == [TABLE]
    declared = {"hooks": ["./own.json", {"hooks": {"B": []}}, {"C": []}]}
    assert plugin_hook_tables(plugin, declared, ["hooks.json"]) == [{"A": []}, {"B": []}, {"C": []}]
