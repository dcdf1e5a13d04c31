"""Reads Codex's stored conversations: a file of JSON lines for each thread, which may be archived or compressed.

Codex has no skill tool, so a load is a command that prints a SKILL.md. Newer versions store requests, replies and
commands as completed items. Older ones store events, and the model's own calls.
"""

import io
import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import zstandard

from optimizer.clients.codex.listing import listed_entries, split_listing
from optimizer.clients.codex.user import users_folder
from optimizer.clients.shell import printed_paths
from optimizer.clients.stores import Listed, Loaded, Replied, Row, StoreAccess, StoredConversation, Typed
from optimizer.skills.model import SKILL_FILE

_BOOKKEEPING = frozenset(
    """
    compacted inter_agent_communication inter_agent_communication_metadata realtime_item retained_context
    security_risk_score timing_record token_usage_record turn_context world_state
    """.split()  # noqa: SIM905
)
_TIMED_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")
"""The start of a version 7 UUID, which is the time of its making in milliseconds."""
_AFTER_EDITOR_CONTEXT = "## My request for Codex:"
_LINKED_MENTION = re.compile(r"\[(\$[\w.:-]+)\]\([^)\n]*\)")
_NAMED_SKILL = re.compile(r"<skill>\s*<name>(.*?)</name>\s*<path>(.*?)</path>")
_SCRIPTED_COMMAND = re.compile(r"""\b(?:cmd|command)"?: *("(?:\\.|[^"\\])*")""")
_SUCCEEDED = re.compile(r'^(?:Process exited with code|Exit code:) 0$|"exit_code": ?0\b', re.MULTILINE)
_FRONTMATTER_ALONE = re.compile(r"---\s*\n(?:(?!---).*\n?)*+(?:---\s*)?")


def conversations(access: StoreAccess) -> Iterator[StoredConversation]:
    for name in ("archived_sessions", "sessions"):
        for file in access.files(users_folder(access.home) / name, "**/rollout-*.jsonl*"):
            if file.suffix in (".jsonl", ".zst"):
                reader = _ThreadReader()
                access.read_each(_unpacked(file, access) if file.suffix == ".zst" else access.rows(file), reader.read)
                yield reader.conversation


def _unpacked(file: Path, access: StoreAccess) -> Iterator[Row]:
    try:
        with file.open("rb") as packed:
            stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            yield from access.rows_in(io.BufferedReader(stream, 2**20))
    except (OSError, zstandard.ZstdError):
        access.unread["unreadable_store"] += 1


class _ThreadReader:
    """A fork may begin with a copy of its original, in which each row has a new time. So ids come from the turn."""

    def __init__(self) -> None:
        self.conversation = StoredConversation("")
        self._records = self.conversation.records
        self._time: Any = None
        self._first_own_row = 0
        self._original = ""
        """The first thread of those that this one was forked from, or else this one."""
        self._requests = 0
        self._turn = ""
        """The turn's id. Old versions give none that is unique."""
        self._copied_turn_time = 0
        self._loaded: set[str] = set()
        """The names of the folders whose skills this request has loaded."""
        self._calls: dict[str, tuple[str, str]] = {}
        """For each call that names a SKILL.md and has not ended, its command and its folder."""
        events = {"task_started": self._turn_started, "item_completed": self._item}
        calls = dict.fromkeys(("function_call", "custom_tool_call"), self._call)
        outputs = dict.fromkeys(("function_call_output", "custom_tool_call_output"), self._output)
        self._readers: Mapping[str, Mapping[str, Callable[[Row], None]]] = {
            "event_msg": events | {"user_message": self._older_request, "agent_message": self._older_reply},
            "response_item": {"message": self._message} | calls | outputs,
        }

    def read(self, row: Row) -> None:
        if (kind := row["type"]) in _BOOKKEEPING:
            return
        payload = row["payload"]
        if kind == "session_meta":
            self._header(payload)
        elif (read := self._readers[kind].get(payload["type"])) and row.get("ordinal", 0) >= self._first_own_row:
            self._time = self._copied_turn_time or row["timestamp"]
            read(payload)

    def _header(self, header: Row) -> None:
        if not self._requests:
            self._original = header.get("forked_from_id") or header["id"]
        if self.conversation.id:
            return
        self.conversation.id, self.conversation.folder = str(header["id"]), str(header.get("cwd", ""))
        self._first_own_row = header.get("subagent_history_start_ordinal") or 0
        source = header.get("source")
        if header.get("parent_thread_id") or (isinstance(source, dict) and source.keys() & {"subagent", "internal"}):
            # Codex's own helpers, such as its reviewer, name no parent.
            spawn = source.get("subagent") if isinstance(source, dict) else None
            named = spawn.get("thread_spawn", {}) if isinstance(spawn, dict) else {}
            self.conversation.parent = str((named | header).get("parent_thread_id") or "unknown")

    def _turn_started(self, event: Row) -> None:
        made = _TIMED_ID.match(turn := event.get("turn_id") or "")
        self._turn = turn if made else ""
        is_copy = self._original != self.conversation.id and turn < self.conversation.id
        self._copied_turn_time = int(made[1] + made[2], 16) if made and is_copy else 0
        self._loaded.clear()

    def _item(self, event: Row) -> None:
        item = event["item"]
        if item["type"] == "UserMessage":
            self._typed(_text(item["content"]))
        elif item["type"] == "AgentMessage":
            self._records.append(Replied(_text(item["content"])))
        elif item["type"] == "CommandExecution" and item.get("source") != "user_shell":
            self._command(item)

    def _command(self, item: Row) -> None:
        self._calls.pop(item.get("id", ""), None)  # The call's own output would only say the same again.
        if SKILL_FILE in (command := _script(item["command"])):
            folder = unquote(item.get("cwd", "").removeprefix("file://"))
            self._ran(command, folder, item.get("aggregated_output") or "", item.get("exit_code") == 0)

    def _older_request(self, event: Row) -> None:
        if event.get("kind") in (None, "plain"):
            self._typed(event["message"])

    def _older_reply(self, event: Row) -> None:
        self._records.append(Replied(event["message"]))

    def _typed(self, text: str) -> None:
        self._requests += 1
        self._loaded.clear()
        if text := _LINKED_MENTION.sub(r"\1", text.rpartition(_AFTER_EDITOR_CONTEXT)[2]).strip():
            self._records.append(Typed(self._id(hash(text)), self._time, text))

    def _message(self, message: Row) -> None:
        if message["role"] == "assistant":
            return
        for part in message["content"]:
            text = part.get("text", "")
            if named := _NAMED_SKILL.match(text):
                self._load(named[1], posixpath.dirname(named[2].replace("\\", "/")), by_hand=True)
            elif (message["role"] == "developer" or text.startswith("# AGENTS.md")) and (found := split_listing(text)):
                self._records.append(Listed(found[1], listed_entries))

    def _call(self, call: Row) -> None:
        if call["name"] == "exec" and SKILL_FILE in (script := call.get("input", "")):
            self._calls[call["call_id"]] = "\n".join(map(json.loads, _SCRIPTED_COMMAND.findall(script))), ""
        elif call["name"] in ("exec_command", "shell_command", "shell") and SKILL_FILE in call["arguments"]:
            arguments = json.loads(call["arguments"])
            command = _script(arguments.get("cmd") or arguments["command"])
            self._calls[call["call_id"]] = command, arguments.get("workdir") or ""

    def _output(self, result: Row) -> None:
        if call := self._calls.pop(result.get("call_id", ""), None):
            status, _, output = _text(result["output"]).partition("Output:\n")
            self._ran(*call, output.lstrip(), bool(_SUCCEEDED.search(status)))

    def _ran(self, command: str, where: str, output: str, succeeded: bool) -> None:
        if _FRONTMATTER_ALONE.fullmatch(output):
            return  # That shows no more than the listing does.
        for path in printed_paths(command):
            folder, file = posixpath.split(posixpath.normpath(posixpath.join(self.conversation.folder, where, path)))
            name = posixpath.basename(folder)
            if file == SKILL_FILE and re.fullmatch(r"[^*?${]+", name):
                # The exit code is that of the last program alone.
                is_missing = f"{path}: No such file" in output
                if (succeeded and not is_missing) or re.search(rf"name: *[\"']?{re.escape(name)}[\"']?\s", output):
                    self._load(name, folder, by_hand=False)

    def _load(self, name: str, folder: str, by_hand: bool) -> None:
        if (key := posixpath.basename(folder) or name) not in self._loaded:
            self._loaded.add(key)
            self._records.append(Loaded(self._id(f"{key}:{by_hand}"), self._time, name, folder, by_hand))

    def _id(self, within_turn: object) -> str:
        return f"{self._turn or (self._original, self._requests)}:{within_turn}"


def _text(content: str | list[Row]) -> str:
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)


def _script(command: str | list[str]) -> str:
    """A command's text. A list is a program with its arguments, most often a shell that is given the text."""
    if isinstance(command, str):
        return command
    return command[-1] if command[-2:-1] in (["-lc"], ["-c"], ["-Command"]) else " ".join(command)
