"""Read the parts of a row, for trigger sets and output cases alike: its fields, truth values and labels.

Authors spell the same thing in many ways. A key is matched whatever its case and separators, a truth value may be
`yes`, `1` or a tick, and a label may be a value, a key or a heading, such as "Should not trigger".
"""

import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_QUERY_CHARS, OverLimit
from optimizer.base.text import encodable
from optimizer.queries import vocabulary as v
from optimizer.queries.vocabulary import key, table, words

Field = tuple[str, Any]
"""A key as the author spelt it, and its value."""


class BadRow(InputError):
    """A row is broken, or could be read in two ways. `blaming` adds the file and the row to the message."""


@contextmanager
def blaming(path: Path, place: str) -> Iterator[None]:
    """Name the file and the row in an error that is raised while the row is read."""
    try:
        yield
    except (BadRow, OverLimit) as error:
        raise type(error)(f"{path}, {place}: {error.message.removesuffix('.')}.", error.next_step) from None


class Fields:
    """A row's fields. An argument called `names` lists synonyms, with spaces between them and the best first."""

    def __init__(self, fields: Mapping[str, Any] | Iterable[Field]) -> None:
        self.all = list(fields.items() if isinstance(fields, Mapping) else fields)
        self._by_key = {key(str(name)): value for name, value in self.all}

    @classmethod
    def unwrapped(cls, row: Mapping[str, Any]) -> "Fields":
        """The row's fields, with the fields inside a wrapper such as `expect` or `metadata` in the wrapper's place."""
        found: list[Field] = []
        for name, value in row.items():
            if not isinstance(value, dict) or key(name) not in v.WRAPPER_KEYS:
                found.append((name, value))
                continue
            # Under `expect`, "triggered" is a label and not the result of a run.
            labels = _DID_TRIGGER if key(name).startswith("expect") else ()
            found += [("should_trigger" if key(inner) in labels else inner, x) for inner, x in value.items()]
        return cls(found)

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(self._by_key)

    def among(self, keys: Container[str]) -> list[Field]:
        """The fields that are named in one of the vocabulary's tables, in the row's order."""
        return [(name, value) for name, value in self.all if key(name) in keys]

    def has(self, names: str) -> bool:
        return any(key(name) in self._by_key for name in names.split())

    def each(self, names: str) -> list[Any]:
        """The values under these names that are not empty."""
        found = (self._by_key.get(key(name)) for name in names.split())
        return [value for value in found if value not in (None, "", [], {})]

    def get(self, names: str) -> Any:
        return next(iter(self.each(names)), None)

    def text(self, names: str) -> str:
        return as_text(self.get(names)).strip()

    def flag(self, names: str) -> bool | None:
        return truth(self.get(names))

    def queries(self) -> list[Field]:
        """The fields that could hold the row's query. Only those with the surest kind of name are given.

        A list of messages is the query only where no text is, since beside one it holds the earlier turns.
        """
        for tier in v.TEXT_KEYS:
            fields = self.among(tier)
            texts = [(n, x) for n, x in fields if not isinstance(x, list | dict) and key(n) not in v.MESSAGES_KEYS]
            talks = [(n, x) for n, x in fields if is_conversation(x) or _is_conversation_cell(n, x)]
            if texts or talks:
                return talks if talks and all(is_blank(x) for _, x in texts) else texts
        return []


def _is_conversation_cell(name: str, value: Any) -> bool:
    """A table holds a list of messages as text. Under `turns` or `transcript`, other text may be a count or a path."""
    return key(name) in v.MESSAGES_KEYS and isinstance(value, str) and (key(name) == "messages" or ":" in value)


_TRUTHS = {
    **dict.fromkeys(table("true t yes y 1 1.0 1,0 wahr ja vrai oui verdadero sí si sim vero waar 是 ✓ ✔ ✅"), True),
    **dict.fromkeys(table("false f no n 0 0.0 0,0 falsch nein faux non falso não onwaar nee 否 ✗ ✘ ❌"), False),
}
_ROW_KEYS = v.PLAIN_TEXT_KEYS | v.LABEL_KEYS | v.ROUTE_KEYS
"""A mapping with one of these is a row and not a message, even where it names a role."""
_DID_TRIGGER = table("triggered activated invoked fired")


def truth(value: Any) -> bool | None:
    """A boolean as JSON, a spreadsheet or a person writes it, or None for any other value."""
    if isinstance(value, int | float):
        return bool(value) if value in (0, 1) else None
    return _TRUTHS.get(value.strip().strip(" *`'\"\ufe0f").casefold()) if isinstance(value, str) else None


def is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def is_conversation(value: Any) -> bool:
    """Whether this is a list of messages, each as `{role: user, content: …}` or as `{user: …, assistant: …}`."""
    if not isinstance(value, list) or not value or not all(isinstance(turn, dict) and turn for turn in value):
        return False
    if any(key_label(name) or key(name) in _ROW_KEYS for name in value[0]):
        return False
    speakers = {v.SPEAKERS.get(key(name)) for turn in value for name in turn}
    return any(map(speaker_of, value)) or (None not in speakers and "assistant" in speakers)


def speaker_of(message: Mapping[str, Any]) -> str | None:
    """The speaker that a message names, as one of the values of `SPEAKERS`."""
    stated = (x for name, x in message.items() if isinstance(x, str) and key(name) in v.SPEAKER_KEYS)
    return next(filter(None, (v.SPEAKERS.get(key(name)) for name in stated)), None)


def check_text(text: str, what: str = "the query") -> str:
    """The text as it will be sent. Raises `InputError` if no client could be sent it."""
    if len(text) > MAX_QUERY_CHARS:
        raise OverLimit(
            f"{what} has {len(text):,} characters, over the limit of {MAX_QUERY_CHARS:,}",
            "Shorten it, or move its long part to a file under `files`.",
        )
    if re.search(r"[\0\ud800-\udfff]", text):
        raise BadRow(f"{what} holds a NUL or half a surrogate pair", "Remove that character.")
    return text.replace("\r\n", "\n").strip()


def listed(value: Any) -> list[Any]:
    """The items of a field that may hold a list, one item or nothing."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_text(value: Any) -> str:
    """Any value as text: a list of texts has one on each line, and other values are written as JSON."""
    if value is None or (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        value = "\n".join(value or [])
    return encodable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


class Strength(IntEnum):
    """How sure it is that some words are a label."""

    HINT = 1
    """`triggers` or `near miss`: any other label overrules it."""
    PLAIN = 2
    """`negative` or `yes`: a label, but not surely about triggering."""
    EXPLICIT = 3
    """`should trigger` or `no-fire`."""


class Label(NamedTuple):
    """Whether the skill should trigger, and how surely the file says so."""

    value: bool
    strength: Strength


_SURE_VERBS = r"trigg?er(?:s|ing)?|fires?|activat(?:es?|ion)|invokes?|invocation"
_OTHER_VERBS = r"match(?:es)?|loads?|uses?|select|apply"
_SURE_PARTICIPLES = table("triggered fired activated invoked loaded")
_PARTICIPLES = _SURE_PARTICIPLES | table("used selected matched")
_GLUED = re.compile(
    rf"(skill)?(should|must|expected|expect)?(not|nt|non|no|anti)?({_SURE_VERBS}|{_OTHER_VERBS})(prompts|queries)?"
)
_MODALS = table("should must expect expects expected will")
_NEGATIONS = table("not nt no non none never anti dont shouldnt negative")
_ELSEWHERE = table("other others another different sibling instead")
REMARK = re.compile(r"[(—–]| - ")
"""Where a label ends, and its author's remark starts."""
_REVERSAL = re.compile(
    r"\b((should|must) not|not (these|for)|instead|elsewhere|alone|near miss(es)?|counter(examples?)?|except|avoid|anti"
    r"|never)\b"
)
_PHRASES = {
    **dict.fromkeys(table("positive positives pos truepositive truepositives inscope"), Label(True, Strength.PLAIN)),
    **dict.fromkeys(
        table("negative negatives neg truenegative truenegatives outofscope offtopic unrelated irrelevant"),
        Label(False, Strength.PLAIN),
    ),
    **dict.fromkeys(
        table(
            "nearmiss nearmisses nearneighbor nearneighbors nearneighbour nearneighbours distractor distractors decoy "
            "decoys falsepositives skip ignore"
        ),
        Label(False, Strength.HINT),
    ),
    "should": Label(True, Strength.HINT),
    **dict.fromkeys(table("shouldnot mustnot anti"), Label(False, Strength.PLAIN)),
    **{
        modal + quiet: Label(False, Strength.PLAIN)
        for modal in ("should", "must")
        for quiet in ("skip", "ignore", "staysilent", "stayquiet")
    },
    "应该触发": Label(True, Strength.EXPLICIT),
    "应触发": Label(True, Strength.EXPLICIT),
    "不应触发": Label(False, Strength.EXPLICIT),
    "不应该触发": Label(False, Strength.EXPLICIT),
}
_JAPANESE = re.compile(
    "(?:スキルが)?(?:発火|発動|起動|トリガー)"
    "(?:(?P<no>すべきで[はも]?ない|しない(?:べき)?|させない|されない|して(?:はいけない|はならない|[ほ欲]しくない))"
    "|すべき|する|される(?:べき)?|して[ほ欲]しい)"
    "(?:依頼|例|ケース|クエリ|プロンプト|質問|リクエスト|入力|発話)*件?"
)
_FILLER = (
    v.LIST_WORDS
    | v.TRAIN_WORDS
    | v.HELD_OUT_WORDS
    | v.DEV_WORDS
    | table(
        "a an the this that these which it is be to do does for on of skill user control controls always auto hard "
        "easy clear obvious explicit implicit direct indirect contextual casual formal edge extra more paraphrased"
    )
)


def value_label(value: Any, skill: str = "") -> Label | None:
    """The label that a value states. It may also hold a tick, or a remark after a bracket or a dash."""
    if (stated := truth(value)) is not None:
        return Label(stated, Strength.PLAIN)
    if not isinstance(value, str):
        return None
    head = REMARK.split(value[:300])[0].strip(" ✓✔✅✗✘❌\ufe0f")
    if (stated := truth(head)) is not None:
        return Label(stated, Strength.PLAIN)
    # "triggered" is a label as a value. As a key it is the result of a run.
    found = tuple("trigger" if word in _SURE_PARTICIPLES else word for word in words(head))
    return _label_of(found, words(skill), lenient=False)


@lru_cache(maxsize=4096)
def key_label(name: str, skill: str = "") -> Label | None:
    """The label that `true` stands for under this key: negative for `should_not_trigger`, for example."""
    return None if key(name) in ("skip", "ignore") else _label_of(words(name.partition("(")[0]), words(skill), False)


@lru_cache(maxsize=4096)
def title_label(title: str, skill: str = "") -> Label | None:
    """The label that a heading, or the name of a list, sheet or file, gives to the queries under it."""
    if key(title) in ("true", "false", "yes", "no"):
        return value_label(title)
    parts = re.split(r"[(（\[:：—–,]| - ", title[:300])
    if v.NOTE_WORDS.intersection(words(parts[0])):
        return None
    found = [label for part in parts if (label := _label_of(words(part), words(skill), lenient=True))]
    return max(found, key=lambda label: label.strength, default=None)


def reverses(title: str, label: Label) -> bool:
    """Whether a subheading, such as "Counter-examples", may mean the opposite of the label above it."""
    said = " ".join(words(title[:200]))
    if label.value:
        return bool(_REVERSAL.search(said))
    return bool(re.search(r"\b(should|must)$", said))


def _label_of(found: tuple[str, ...], skill: tuple[str, ...], lenient: bool) -> Label | None:
    """The label that these words state. `lenient` allows other words beside a clear negative, as in a heading."""
    said = f" {' '.join(found)} ".replace(f" {' '.join(skill)} ", " skill ") if skill else " ".join(found)
    split = [part for word in said.split() for part in _unglued(word)]
    rest = [word for word in split if word not in _FILLER and not word.isdigit()]
    if "".join(rest) in _PHRASES:
        return _PHRASES["".join(rest)]
    if japanese := _JAPANESE.fullmatch("".join(rest)):
        return Label(not japanese["no"], Strength.EXPLICIT)
    modal = bool(_MODALS.intersection(rest))
    verbs = [w for w in rest if re.fullmatch(f"{_SURE_VERBS}|{_OTHER_VERBS}", w) or (modal and w in _PARTICIPLES)]
    if len(verbs) != 1:
        return None
    sure = "skill" in split or bool(re.match("trig|fire|activat|invo", verbs[0]))
    negated = bool(_NEGATIONS.intersection(rest))
    elsewhere = bool(_ELSEWHERE.intersection(rest))
    unknown = set(rest) - _MODALS - _NEGATIONS - _ELSEWHERE - {verbs[0], "positive"}
    # Extra words cannot reverse "should not trigger", but "should trigger pdf" may be about another skill.
    if (negated and elsewhere) or (unknown and not (lenient and sure and modal and (negated or elsewhere))):
        return None
    if not (modal or negated or elsewhere or "positive" in rest):
        return Label(True, Strength.HINT)
    return Label(not (negated or elsewhere), Strength.EXPLICIT if sure else Strength.PLAIN)


def _unglued(word: str) -> list[str]:
    """The words in a key that has no separators, such as `shouldnottrigger`."""
    match = _GLUED.fullmatch(word)
    return [part for part in match.groups() if part] if match else [word]
