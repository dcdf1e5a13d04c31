"""The readers of Codex's, Gemini CLI's and Copilot CLI's stores. OpenCode's database has a file of its own."""

import hashlib
import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
import zstandard

from optimizer.clients.stores import Listed, Loaded, Typed
from tests.support.store_reading import distinct, read_store, told

TIME = "2026-03-02T10:00:00Z"
FOLDER = "/code/shop/.agents/skills/tidy"
FILE = f"{FOLDER}/SKILL.md"
FRONTMATTER = "---\nname: tidy\ndescription: Tidies tables.\n---\n"
WHOLE = f"{FRONTMATTER}Sort the rows.\n"


def write(path, *rows):
    file = Path.home() / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows))
    return file


def timed_id(day):
    digits = f"{int(datetime(2026, 3, day, tzinfo=UTC).timestamp() * 1000):012x}"
    return f"{digits[:8]}-{digits[8:]}-7000-8000-000000000000"


def row(kind, **payload):
    return {"timestamp": TIME, "type": kind, "payload": payload}


def header(thread="one", **more):
    return row("session_meta", id=thread, cwd="/code/shop", **more)


def item(kind, **fields):
    return row("event_msg", type="item_completed", item={"type": kind, "id": "item", **fields})


def asks(text):
    return item("UserMessage", content=[{"type": "text", "text": text}])


def runs(command, output=WHOLE, code=0, **more):
    fields = {"cwd": "file:///code/shop", "aggregated_output": output, "exit_code": code} | more
    return item("CommandExecution", command=["/bin/bash", "-lc", command], **fields)


def adds(text, role="user"):
    return row("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


def calls(tool, arguments, output):
    kind, key = ("custom_tool_call", "input") if tool == "exec" else ("function_call", "arguments")
    return [
        row("response_item", type=kind, name=tool, call_id="call", **{key: arguments}),
        row("response_item", type=f"{kind}_output", call_id="call", output=output),
    ]


def rollout(name, *rows):
    return write(f".codex/sessions/2026/03/02/rollout-{name}.jsonl", *rows)


NAMED = adds(f"<skill>\n<name>tidy</name>\n<path>{FILE}</path>\n{WHOLE}</skill>")


@pytest.mark.parametrize(
    ("command", "loads"),
    [
        (runs(f"cat {FILE}"), True),
        (runs("sed -n '1,200p;300p' .agents/skills/tidy/SKILL.md && git status"), True),
        (runs("cd .agents/skills/tidy && nl -ba SKILL.md | sed -n 1,99p"), True),
        (runs("cat SKILL.md", cwd=f"file://{FOLDER}"), True),
        (runs(r"Get-Content -Raw '.agents\skills\tidy\SKILL.md'"), True),
        (runs(f"cat {FILE}; touch x", code=1), True),
        (runs(f"tail -n +5 {FILE}", "Sort the rows.\n"), True),
        (runs(f"head -4 {FILE}", FRONTMATTER), False),
        (runs(f"head -2 {FILE}", "---\nname: tidy\n"), False),
        (runs(f"cat {FILE}", "cat: Permission denied", code=1), False),
        (runs(f"cat {FILE}", None, code=None, status="declined"), False),
        (runs(f"cat {FILE} || true", f"cat: {FILE}: No such file or directory"), False),
        (runs(f"rg . {FILE}"), False),
        (runs(f"cat {FILE} | grep ."), False),
        (runs(f"cat {FILE} | wc -l", "5"), False),
        (runs(f"find {FILE} -type f | head", FILE), False),
        (runs("cat .agents/skills/*/SKILL.md"), False),
        (runs(f"sed -i s/a/b/ {FILE}", ""), False),
        (runs(f"cat > {FILE} <<EOF\ncat {FILE}\nEOF", ""), False),
        (runs(f"cat {FILE}.bak"), False),
        (runs(f"cat {FILE}", source="user_shell"), False),
        (item("FileChange", changes={FILE: {"type": "update"}}), False),
    ],
)
def test_codex_loads_a_skill_only_where_a_command_printed_it(command, loads):
    rollout("one", header(), command)

    [conversation], unread = read_store("codex")

    assert [(load.name, load.folder) for load in conversation.records] == [("tidy", FOLDER)] * loads
    assert not unread


def test_codex_counts_one_load_for_a_request_however_often_the_file_is_read():
    pieces = [runs(f"sed -n 1,5p {FILE}"), runs(f"sed -n 6,9p {FILE}", "More.")]
    editor = "# Context from my IDE setup:\n\n## Open tabs:\n- a.csv\n\n## My request for Codex:\n"
    added = adds("<environment_context>\n</environment_context>")
    by_hand = [asks(f"[$tidy]({FILE}) again"), NAMED, *pieces]
    rollout("one", header(), added, asks(f"{editor}Sort this\n"), *pieces, *by_hand, asks("Once more"), *pieces)

    conversations, _ = read_store("codex")

    assert told(conversations) == [
        *("user: Sort this", "load: tidy", "user: $tidy again", "by hand: tidy", "user: Once more", "load: tidy")
    ]
    assert distinct(conversations, Loaded) == 3


@pytest.mark.parametrize(
    ("tool", "arguments", "printed", "refused"),
    [
        ("exec_command", {"cmd": f"cat {FILE}"}, f"Process exited with code 0\nOutput:\n{WHOLE}", "rejected by user"),
        ("shell_command", {"command": "cat SKILL.md", "workdir": FOLDER}, "Exit code: 0\nOutput:\nA", "Exit code: 1"),
        ("shell", {"command": ["bash", "-lc", f"cat {FILE}"]}, '{"metadata":{"exit_code":0}}', '{"exit_code":2}'),
        ("exec", f'await tools.exec_command({{cmd: "cat {FILE}"}})', [{"text": f"Output:\n{WHOLE}"}], "Script failed"),
    ],
)
def test_codex_reads_the_events_and_calls_of_older_versions(tool, arguments, printed, refused):
    arguments = arguments if tool == "exec" else json.dumps(arguments)
    first, second = (row("event_msg", type="user_message", message=text) for text in ("Sort this", "Please"))
    reply = row("event_msg", type="agent_message", message="Sorted.")
    failed, loaded = calls(tool, arguments, refused), calls(tool, arguments, printed)
    rollout("one", header(), adds("Sort this"), first, *failed, second, *loaded, reply, adds("Sorted.", "assistant"))

    conversations, unread = read_store("codex")

    assert told(conversations) == ["user: Sort this", "user: Please", "load: tidy", "agent: Sorted."]
    assert not unread


@pytest.mark.parametrize("has_turn_ids", [True, False])
def test_a_codex_fork_repeats_the_ids_of_what_it_copied(has_turn_ids):
    def turn(day, text):
        started = [row("event_msg", type="task_started", turn_id=timed_id(day))] * has_turn_ids
        return [*started, row("event_msg", type="user_message", message=text), NAMED]

    original = [header(timed_id(1)), *turn(2, "$tidy"), *turn(3, "$tidy")]
    later = {"timestamp": "2026-03-09T00:00:00Z"}
    rollout("one", *original)
    copies = [each | later for each in (*original, *turn(9, "$tidy"))]
    rollout("two", header(timed_id(8), forked_from_id=timed_id(1)), *copies)
    rollout("three", header("other"), *turn(10, "$tidy"))

    conversations, _ = read_store("codex")

    assert (distinct(conversations, Typed), distinct(conversations, Loaded)) == (4, 4)
    [fork] = [each for each in conversations if each.id == timed_id(8)]
    assert [each.time.day for each in fork.records[::2]] == ([2, 3, 9] if has_turn_ids else [9, 9, 9])


def test_a_codex_subagent_names_its_parent_and_leaves_out_what_it_inherited():
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": "one"}}}
    rows = [header("two", source=spawned, subagent_history_start_ordinal=2), NAMED, runs(f"cat {FILE}")]
    rollout("two", *(each | {"ordinal": at} for at, each in enumerate(rows)))
    rollout("three", header("three", source={"subagent": "review"}))

    found = {each.id: each for each in read_store("codex")[0]}

    assert (found["two"].parent, told([found["two"]])) == ("one", ["load: tidy"])
    assert found["three"].parent


@pytest.mark.parametrize(("start", "role"), [("<skills_instructions>", "developer"), ("# AGENTS.md for x", "user")])
def test_codex_gives_the_listing(start, role):
    listing = f"{start}\n### Available skills\n- tidy: Tidies tables. (file: {FILE})\n- bare: (file: r0/SKILL.md)\n"
    rollout("one", header(), adds(listing, role), adds(f"Why is this so?\n{listing}"))

    [conversation], _ = read_store("codex")

    assert [each.entries_of(each.text) for each in conversation.records] == [{"tidy": "Tidies tables.", "bare": ""}]


def test_codex_archives_and_compressed_files_are_read_and_broken_ones_counted():
    lines = [f"{json.dumps(each)}\n".encode() for each in (header(), asks("Packed"))]
    archived = write(".codex/archived_sessions/rollout-one.jsonl", header(), asks("Archived"))
    archived.with_name("rollout-two.jsonl.zst").write_bytes(b"".join(map(zstandard.compress, lines)))
    archived.with_name("rollout-three.jsonl.zst").write_bytes(b"not compressed")
    archived.with_name("rollout-four.jsonl.zst.tmp").write_bytes(b"half written")

    conversations, unread = read_store("codex")

    assert sorted(told(conversations)) == ["user: Archived", "user: Packed"]
    assert unread == {"unreadable_store": 1}


SESSION = {"sessionId": "one", "projectHash": "hash"}
SAVED = {"$set": {"lastUpdated": TIME}}


def message(key, kind, text="", **more):
    content = [{"text": text}] if kind == "user" else text
    return {"id": key, "timestamp": TIME, "type": kind, "content": content, **more}


def activates(key, status="success", text=""):
    call = {"id": "call", "name": "activate_skill", "args": {"name": "tidy"}, "status": status, "timestamp": TIME}
    return message(key, "gemini", text, toolCalls=[call | {"resultDisplay": f"Resources loaded from `{FOLDER}`:"}])


def chat(*rows):
    return write(".gemini/tmp/shop/chats/session-one.jsonl", SESSION, *rows)


def test_gemini_counts_a_rewritten_message_once_and_only_a_load_that_succeeded():
    attached = "Sort @a.csv\n--- Content from referenced files ---\nprivate"
    rewritten = [activates("b", status, "Loading.") for status in ("scheduled", "success", "success")]
    result = message("c", "user") | {"content": [{"functionResponse": {}}, {"text": "Binary content provided."}]}
    chat(
        *(message("context", "user", "<session_context>"), message("a", "user", attached), SAVED, *rewritten, result),
        *(activates("d", "error"), activates("e", "cancelled"), message("f", "info", "Update available")),
        message("g", "user", "I ran the following shell command:\nls"),
        *({"$patch": {"updates": [{"id": "b", "content": []}]}}, {"$rewindTo": "a"}),
        {"$set": {"messages": [message("a", "user", attached), rewritten[-1]]}},
    )
    (Path.home() / ".gemini/tmp/shop/.project_root").write_text("/code/shop")

    [conversation], unread = read_store("gemini")

    assert told([conversation]) == ["user: Sort @a.csv", "agent: Loading.", "load: tidy"]
    assert (conversation.id, conversation.folder, conversation.records[-1].folder) == ("one", "/code/shop", FOLDER)
    assert not unread


def test_gemini_puts_a_load_by_hand_after_its_request():
    chat(
        *(message("a", "user", "Sort this"), message("b", "gemini", "No."), activates("b", text="No.")),
        message("c", "gemini") | {"content": [{"text": "[The previous response was interrupted before it ended.]"}]},
        message("d", "user", "now", displayContent=[{"text": "/tidy now"}]),
    )

    assert told(read_store("gemini")[0]) == ["user: Sort this", "agent: No.", "user: /tidy now", "by hand: tidy"]


@pytest.mark.parametrize("as_rows", [True, False])
def test_gemini_tells_the_copies_that_compression_makes_from_a_request_made_twice(as_rows):
    kept = [message("c", "user", "<state_snapshot>Sorting</state_snapshot>"), message("d", "user", "Go on")]
    compressed = [*kept, {"$patch": {"removeIds": ["a", "b"]}}] if as_rows else [{"$set": {"messages": kept}}]
    chat(message("a", "user", "Go on"), SAVED, message("b", "user", "Go on"), SAVED, *compressed, SAVED)

    assert [each.id for each in read_store("gemini")[0][0].records] == ["a", "b"]


def test_gemini_reads_the_single_object_of_older_versions():
    messages = [message("a", "user") | {"content": "Sort this"}, {"id": "odd"}, activates("b")]
    chat(*messages)
    (Path.home() / ".gemini/tmp/shop/.project_root").write_text("/code/shop")
    hashed = hashlib.sha256(b"/code/shop").hexdigest()
    write(f".gemini/tmp/{hashed}/chats/session-one.json", json.dumps(SESSION | {"messages": messages}, indent=2))

    conversations, unread = read_store("gemini")

    assert [(each.folder, told([each])) for each in conversations] == [
        ("/code/shop", ["user: Sort this", "load: tidy"])
    ] * 2
    assert (distinct(conversations, Typed), distinct(conversations, Loaded), unread) == (1, 1, {"unknown_record": 2})


def event(kind, agent=None, **data):
    return {"type": kind, "data": data, "id": os.urandom(8).hex(), "timestamp": TIME, "agentId": agent}


def invoked(trigger, kind="skill.invoked", agent=None):
    return event(kind, agent, name="tidy", path=FILE, trigger=trigger)


def skill_call(success=True):
    started = event("tool.execution_start", toolCallId="call", toolName="skill", arguments={"skill": "tidy"})
    return [started, event("tool.execution_complete", toolCallId="call", success=success)]


def test_copilot_orders_loads_after_their_requests_and_keeps_subagents_apart():
    entry = "<skill><name>tidy</name><description>Tidies tables.</description></skill>"
    prompt = f"You help.\n<available_skills>\n{entry}\nAdditional skills available: bare\n</available_skills>"
    write(
        ".copilot/session-state/one/events.jsonl",
        *(event("session.start", context={"cwd": "/code/shop"}), event("user.message", content="Sort this")),
        *(event("system.message", content=prompt), *skill_call(), invoked("agent-invoked"), *skill_call(False)),
        *(event("user.message", content=WHOLE, source="skill-tidy"), event("assistant.message", content="Sorted.")),
        *(invoked("user-invoked", "skill.invoked_ref"), event("user.message", content="/tidy again")),
        *(event("user.message", "helper", content="Help"), invoked("agent-invoked", agent="helper")),
        event("user.message", content="Go on", isAutopilotContinuation=True),
    )

    (main, helpers), unread = read_store("copilot")

    assert told([main]) == ["user: Sort this", "load: tidy", "agent: Sorted.", "user: /tidy again", "by hand: tidy"]
    assert [each.entries_of(each.text) for each in main.records if isinstance(each, Listed)] == [
        {"tidy": "Tidies tables.", "bare": ""}
    ]
    assert (told([helpers]), helpers.parent, helpers.folder) == (["load: tidy"], main.id, "/code/shop")
    assert (main.records[-1].folder, unread) == (FOLDER, {})


def test_copilot_takes_the_tool_call_where_an_older_version_wrote_no_load():
    write(".copilot/session-state/one.jsonl", event("user.message", content="Sort"), *skill_call(False), *skill_call())

    assert told(read_store("copilot")[0]) == ["user: Sort", "load: tidy"]


STORES = {
    "codex": ("CODEX_HOME", "sessions/rollout-one.jsonl", asks),
    "gemini": ("GEMINI_CLI_HOME", ".gemini/tmp/shop/chats/session-one.jsonl", lambda text: message("a", "user", text)),
    "copilot": ("COPILOT_HOME", "session-state/one/events.jsonl", lambda text: event("user.message", content=text)),
}


@pytest.mark.parametrize("client", STORES)
def test_a_moved_store_is_read_past_whatever_does_not_fit(client, monkeypatch):
    variable, path, request = STORES[client]
    assert read_store(client) == ([], {})
    write(f"moved/{path}", {"type": "novelty", "payload": {}}, request(7), "[]", request("Sort this"), '{"type": "us')
    monkeypatch.setenv(variable, str(Path.home() / "moved"))

    conversations, unread = read_store(client)

    assert (told(conversations), unread) == (["user: Sort this"], {"torn_line": 2, "unknown_record": 2})


@pytest.mark.parametrize(
    ("client", "place", "requests", "loads"),
    [
        ("codex", ".codex/sessions", 3, (2, 1, 1)),
        ("gemini", ".gemini/tmp/proj/chats", 2, (1, 0, 1)),
        ("copilot", ".copilot/session-state/one", 2, (1, 0, 1)),
    ],
)
def test_the_recorded_samples_are_read_whole(client, place, requests, loads, shared_data):
    shutil.copytree(shared_data / "sessions" / client, Path.home() / place, ignore=shutil.ignore_patterns("prepared*"))

    conversations, unread = read_store(client)

    main, helpers = (told(each for each in conversations if bool(each.parent) is wanted) for wanted in (False, True))
    assert sum(line.startswith("user: ") for line in main) == requests
    by_agent, by_hand = "load: csv-cleanup", "by hand: csv-cleanup"
    assert ((main.count(by_agent), main.count(by_hand), helpers.count(by_agent)), unread) == (loads, {})
