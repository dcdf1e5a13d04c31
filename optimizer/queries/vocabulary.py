"""The names that authors give to keys, columns and values. Each table holds names as `key` spells them."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

from optimizer.queries.model import Side
from optimizer.skills.model import Skill

_MAX_NAME_CHARS = 200


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """The words of a name, in lower case. A long text is not a name, and has none.

    `shouldNotTrigger` and `SHOULD_NOT_TRIGGER` have the same words.
    """
    if len(name) > _MAX_NAME_CHARS:
        return ()
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(should|must|does|do|wo)n['’_]?t\b", r"\1 not", spaced.casefold())))


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """One spelling of a key, whatever its case and separators, without a remark in brackets."""
    return "".join(words(re.split(r"(?<=\w)\s*[(\[]", name[: _MAX_NAME_CHARS + 1])[0]))


@lru_cache(maxsize=4096)
def skill_key(name: str) -> str:
    """One spelling of a skill's name, without a plugin's prefix or a path."""
    return "".join(words(bare_name(name))) or name


def keys_of(skill: Skill) -> set[str]:
    """What a file may call a skill, as `skill_key` spells it: its name, or its folder's."""
    return {skill_key(skill.name), skill_key(skill.folder.name)}


def bare_name(name: str) -> str:
    """A skill's name without the plugin or path before it, or the marks round it."""
    return re.split(r"[:/]", name.strip(" `$@").removesuffix("SKILL.md").rstrip("/"))[-1].strip()


def plugin_in(name: str) -> str:
    """The plugin's name in a skill's name such as `/plugin:skill`. Empty where it has none."""
    return bare_name(name.rpartition(":")[0])


def full_name(name: str) -> str:
    """A skill's name without the path before it or the marks round it, but with its plugin's prefix."""
    return ":".join(filter(None, (plugin_in(name), bare_name(name))))


def table(names: str) -> frozenset[str]:
    """A set of names, written with spaces between them."""
    return frozenset(names.split())


PLAIN_TEXT_KEYS = table("q usermessage userinput usersays 查询 用户输入") | {
    before + noun + after
    for before in ("", "user", "test", "eval", "trigger", "input", "example", "sample")
    for noun in ("query", "prompt", "question", "request", "utterance")
    for after in ("", "text")
}
MESSAGES_KEYS = table(
    "messages inputmessages conversation conversations turns dialog dialogue chat transcript contents"
)
TEXT_KEYS = (
    PLAIN_TEXT_KEYS,
    table("input text inputtext message user usertext phrase triggerphrase") | MESSAGES_KEYS,
    table("task instruction example testcase sentence content ask queries prompts questions requests"),
)
"""The keys that may hold a row's query, with the surest first."""
ALL_TEXT_KEYS = frozenset().union(*TEXT_KEYS)
HISTORY_KEYS = frozenset(
    {before + "history" for before in ("", "chat", "conversation", "message", "dialog", "dialogue")}
    | {
        before + noun
        for before in ("prior", "previous", "earlier", "preceding", "context", "history", "setup")
        for noun in ("turn", "turns", "messages", "conversation")
    }
)
"""These hold the turns before a row's query."""
CONVERSATION_KEYS = MESSAGES_KEYS | table("context priorcontext conversationcontext")
"""Beside a query, these hold its earlier turns only where the value is a conversation."""
SPEAKER_KEYS = table("role from speaker sender author type")
SPEAKERS = {
    **dict.fromkeys(table("user human"), "user"),
    **dict.fromkeys(table("assistant ai agent bot model gpt claude"), "assistant"),
    **dict.fromkeys(table("system developer"), "system"),
    **dict.fromkeys(table("tool function toolresult observation"), "tool"),
}
PARAPHRASE_KEYS = table("paraphrases variants variations rephrasings phrasings")
WRAPPER_KEYS = table("input inputs vars expect expects expected expectation metadata meta labels trigger routing")
"""Mappings inside a row, whose keys count as the row's own."""

LABEL_KEYS = table(
    "label expect expects expected expectation expectedlabel expectedresult expectedoutcome expecteddecision "
    "expectedbehavior expectedbehaviour triggerlabel outcome decision verdict gold goldlabel groundtruth truth target "
    "class polarity should relevant isrelevant inscope skill skillname route"
)
"""These may hold a label, a skill's name or something else. The column's values decide."""
CATEGORY_KEYS = table("type kind category casetype testtype querytype triggertype bucket group section tag tags")
"""These give a label only in words, such as `negative`, and only to a row that has no other."""

ROUTE_KEYS = table(
    "expectedskill expectedskills expectskill expectskills expectedskillname expectedroute correctskill goldskill "
    "intendedskill routeto routesto shouldrouteto 期望技能"
)
NEIGHBOUR_KEYS = table(
    "route expectedroute routeto routesto shouldrouteto nearmissof instead useinstead betterskill belongsto"
)
"""These name the skill that should load in place of this one. They are not labels."""
NOT_ROUTE_KEYS = frozenset(
    name + plural
    for name in table("expectednotskill notexpectedskill forbiddenskill excludedskill notskill")
    for plural in ("", "s")
)
OWNER_KEYS = table("skill skillname targetskill forskill skillundertest")
TITLE_KEYS = table("name id title")
NO_SKILL_WORDS = table("none null nil noskill nothing na neither nomatch")
UNDECIDED_WORDS = table("any either ambiguous maybe unknown unclear unsure tbd todo borderline")

GROUP_KEYS = table("group groupid groupname paraphrasegroup cluster family")
SPLIT_KEYS = table("split side set subset partition")
TRAIN_WORDS = table("train training tune tuning")
HELD_OUT_WORDS = table("heldout holdout val valid validation validate")
TEST_WORDS = table("test testing eval evaluation")
"""These mean held-out as a row's split. In the name of a list or file, they do so only beside one for training."""
DEV_WORDS = table("dev development")
"""These mean held-out beside a training set, and otherwise the training set."""

FILE_KEYS = table("files file fixtures fixture fixturefiles attachments inputfiles")
OUTPUT_KEYS = table(
    "expectedoutput assertions assert expectations expectedbehavior expectedbehaviors expectedbehaviour groundtruth "
    "rubric checks criteria graders"
)
"""These mark a case of an output eval."""
RESULT_KEYS = table("triggerrate triggered didtrigger fired passed pass actual actualskill")
"""These mark the record of a past run."""

LIST_WORDS = table(
    "query queries prompt prompts question questions request requests utterances phrases phrasings paraphrases input "
    "inputs case cases test tests eval evals example examples samples scenarios checks item items rows data dataset "
    "list set sets suite split"
)
NOTE_WORDS = table(
    "note notes comment comments description why reason reasons rationale criteria rules guidelines instructions tags "
    "keywords keyword patterns pattern terms words signals assertions files fixtures summary rate"
)
"""A list or section with one of these in its name holds no queries."""


SIDE_WORDS = TRAIN_WORDS | HELD_OUT_WORDS | DEV_WORDS | TEST_WORDS

_BESIDE_A_SIDE = LIST_WORDS | table(
    "trigger triggers triggering activation routing should not no fire positive positives negative negatives skill"
)


def side_words(titles: Sequence[str]) -> list[str]:
    """For each of these lists, files or folders, the word in its name that gives a side of the split, or "".

    `test` gives a side only where another of the names has `train` or `dev`.
    """
    named = [_side_word(title) for title in titles]
    beside_train = bool((TRAIN_WORDS | DEV_WORDS).intersection(named))
    beside_validation = bool(HELD_OUT_WORDS.intersection(named))
    return [
        "" if word in TEST_WORDS and (not beside_train or (beside_validation and len(words(title)) > 1)) else word
        for word, title in zip(named, titles, strict=True)
    ]


def side_of(word: str, used: Collection[str]) -> Side | None:
    """The side that a word means in a set that uses the words `used`."""
    if word in DEV_WORDS:
        return "held_out" if TRAIN_WORDS.intersection(used) else "train"
    if not word:
        return None
    return "train" if word in TRAIN_WORDS else "held_out"


def _side_word(title: str) -> str:
    said = " ".join(words(title.partition("(")[0])).replace("held out", "heldout").replace("hold out", "holdout")
    found = [word.removesuffix("set") or word for word in said.split() if not word.isdigit()]
    if not set(found) <= SIDE_WORDS | _BESIDE_A_SIDE:
        return ""
    sides = [word for word in found if word in SIDE_WORDS]
    return min(sides, key=lambda word: word in TEST_WORDS, default="")
