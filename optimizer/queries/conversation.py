"""Read a row's conversation, for trigger sets and output cases alike: the request, and the turns before it.

A client can be given only texts of the user and the assistant, in turns. What else a conversation holds is joined or
left out, and named in `Conversation.changes`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.queries import vocabulary as v
from optimizer.queries.formats.structured import parse_json
from optimizer.queries.model import Message
from optimizer.queries.rows import BadRow, Fields, check_text, is_blank, is_conversation, listed, speaker_of, truth
from optimizer.queries.vocabulary import key

_AS_MESSAGES = 'Write the turns as [{"role": "user", "content": "…"}, {"role": "assistant", "content": "…"}].'
_TEXT = "content text value parts message"
_REPLY = "assistant response reply assistant_response assistant_reply agent_response"
_SPEAKER = r"[*-]{0,2} ?(User|Human|Assistant|Agent|AI|System|Tool)\*{0,2}:\*{0,2}\s"
_SPEAKER_STARTS_LINE = re.compile(rf"(?im)^{_SPEAKER}")
_SPEAKER_STARTS_WORD = re.compile(rf"(?:^|\s){_SPEAKER}")


class UnfitConversation(BadRow):
    """No client could be given these turns without changing what they mean."""

    def __init__(self, message: str, next_step: str = _AS_MESSAGES) -> None:
        super().__init__(message, next_step)


@dataclass(frozen=True)
class Conversation:
    request: str
    history: tuple[Message, ...] = ()
    changes: tuple[str, ...] = ()
    """How it differs from the file's, each as a phrase."""


class _Turn(NamedTuple):
    role: str
    """One of the values of `SPEAKERS`."""
    text: str
    has_more: bool = False
    """It also holds something that is not text, such as a tool call or an image."""


def read_conversation(request: Any, fields: Fields) -> Conversation:
    """`request` is the row's text or list of messages. `fields` are its other fields, which may hold earlier turns.

    Raises `UnfitConversation`.
    """
    name, earlier = _earlier_turns(fields)
    messages = _json_messages(request) or request
    own = list(_turns(messages)) if is_conversation(messages) else [_Turn("user", request)]
    if not earlier and own == [_Turn("user", request)]:
        return Conversation(request)
    # Some files give the request again as the last of its earlier turns, or beside the whole conversation.
    ending = earlier if key(name) in v.MESSAGES_KEYS else earlier[-1:]
    asked = [turn.text.strip() for turn in ending if turn.role == "user"]
    return _fitted(earlier if asked[-1:] == [turn.text.strip() for turn in own] else [*earlier, *own])


def changed_conversations(path: Path, changes: Sequence[str]) -> Iterator[Notice]:
    """The notice for the `changes` of one file's conversations, each with its place."""
    if changes:
        message = f"A trial is given only the user's and the assistant's texts, in turns, so {path.name} was adjusted."
        next_step = "If the request depends on what was left out, put it into the text of a turn."
        yield notice("conversation_adjusted", message, next_step, changes)


def _earlier_turns(fields: Fields) -> tuple[str, list[_Turn]]:
    """The field that holds them, and the turns."""
    found = {}
    for name, value in fields.all:
        if is_blank(value):
            continue
        if key(name) in v.HISTORY_KEYS and not _says_none(value):
            found[name] = _history(name, value)
        elif key(name) in v.CONVERSATION_KEYS and (messages := as_messages(value)):
            found[name] = list(_turns(messages))
    if len({tuple(turns) for turns in found.values()}) > 1:
        raise UnfitConversation(f"its earlier turns could be in {' or '.join(map(repr, found))}", "Keep one.")
    return next(iter(found.items()), ("", []))


def _says_none(value: Any) -> bool:
    text = str(value)
    return truth(value) is False or (len(text) <= len("nothing") and key(text) in v.NO_SKILL_WORDS | {""})


def _history(name: str, value: Any) -> list[_Turn]:
    if messages := as_messages(value):
        return list(_turns(messages))
    if isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        return list(_turns([{"user": asked, "assistant": answered} for asked, answered in value]))
    raise UnfitConversation(f"its {name!r} is not a list of turns, each with its speaker")


def as_messages(value: Any) -> list[dict[str, Any]]:
    """The messages in a list of them, or in a text that is their JSON or a transcript. Empty for any other value."""
    if isinstance(value, dict) and len(value) == 1:
        value = Fields(value).get("messages") or value
    if is_conversation(listed(value)):
        return listed(value)
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        lines = list(map(_transcript, value))
        return [message for line in lines for message in line] if all(lines) else []
    return (_json_messages(value) or _transcript(value)) if isinstance(value, str) else []


def messages_in(turn: dict[str, Any]) -> list[dict[str, Any]]:
    """The messages of a turn that is written as a row, with the user's text as its query and perhaps a reply."""
    if speaker_of(turn) not in (None, "user"):
        return [turn]
    fields = Fields.unwrapped(turn)
    asked = [{"role": "user", "content": text} for _, text in fields.queries()[:1]]
    return asked + [{"role": "assistant", "content": text} for text in fields.each(_REPLY)[:1]]


def _json_messages(value: Any) -> list[dict[str, Any]]:
    """A cell of a table holds a list as its JSON."""
    if not isinstance(value, str) or not re.match(r"`?\[\s*\{", value):
        return []
    try:
        parsed = parse_json(value.strip("`"), Path())
    except InputError:
        return []
    return parsed if is_conversation(parsed) else []


def _transcript(text: str) -> list[dict[str, Any]]:
    """The messages of a text such as `User: … Assistant: …`. Where it has several lines, each speaker starts one."""
    text = re.sub(r"<br ?/?>", "\n", text).strip()
    before, *parts = (_SPEAKER_STARTS_LINE if "\n" in text else _SPEAKER_STARTS_WORD).split(text)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [] if before else [{"role": role, "content": content} for role, content in pairs]


def _turns(messages: Sequence[dict[str, Any]]) -> Iterator[_Turn]:
    for message in messages:
        fields = Fields(message)
        if role := speaker_of(message):
            text, has_more = _content(fields.get(_TEXT))
            yield _Turn(role, text, has_more or bool(fields.each("tool_calls function_call attachments images")))
        elif said := fields.among(v.SPEAKERS):
            yield from (_Turn(v.SPEAKERS[key(name)], *_content(content)) for name, content in said)
        else:
            stated = "".join(str(name)[:40] for _, name in fields.among(v.SPEAKER_KEYS)[:1])
            raise UnfitConversation(f"a turn's speaker, {stated!r}, is neither the user nor the assistant")


def _content(value: Any) -> tuple[str, bool]:
    """A message's text, and whether it has parts that are not text."""
    parts = [Fields(part).get("text") if isinstance(part, dict) else part for part in listed(value)]
    if any(isinstance(part, bool) for part in parts):
        raise UnfitConversation("a turn was read as true or false, not as text", "Put its text in quotation marks.")
    texts = [str(part) for part in parts if isinstance(part, str | int | float)]
    return "\n\n".join(texts), len(texts) < len(parts)


def _fitted(turns: Sequence[_Turn]) -> Conversation:
    spoken = [turn for turn in turns if turn.role in ("user", "assistant") and turn.text.strip()]
    asked = [place for place, turn in enumerate(spoken) if turn.role == "user"]
    if not asked:
        raise UnfitConversation("its conversation has no text from the user")
    if asked[0]:
        raise UnfitConversation("its conversation starts with the assistant, and must start with the user")
    kept = spoken[: asked[-1] + 1]
    if len(kept) == len(asked) > 1:
        raise UnfitConversation("its conversation has several turns of the user's, and no reply between them")
    *history, request = (
        Message.model_validate(
            {"role": role, "content": check_text("\n\n".join(t.text.strip() for t in run), "a turn")}
        )
        for role, run in groupby(kept, key=lambda turn: turn.role)
    )
    changes = {
        "a system message was left out": any(turn.role == "system" for turn in turns),
        "a tool's result was left out": any(turn.role == "tool" for turn in turns),
        "what is not text, such as a tool call or an image, was left out": any(turn.has_more for turn in turns),
        "a turn with no text was left out": any(not turn.text.strip() and not turn.has_more for turn in turns),
        "turns in a row of one speaker were joined": len(history) + 1 < len(kept),
        "the reply after the user's last turn was left out": len(kept) < len(spoken),
    }
    return Conversation(request.content, tuple(history), tuple(change for change, made in changes.items() if made))
