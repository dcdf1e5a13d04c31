"""The names that authors give to a trigger set's keys, columns and values. Tables hold names as `key` spells them."""

import re
import unicodedata
from functools import lru_cache

_MAX_NAME_CHARS = 200


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`shouldNotTrigger`, `SHOULD_NOT_TRIGGER` and `Shouldn't trigger?` have the same words. A long text has none."""
    if len(name) > _MAX_NAME_CHARS:
        return ()
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(should|must|does|do|wo)n['’_]?t\b", r"\1 not", spaced.casefold())))


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """One spelling of a key, whatever its case and separators, without a remark in brackets."""
    return "".join(words(re.split(r"(?<=\w)\s*[(\[]", name[: _MAX_NAME_CHARS + 1])[0]))


def skill_key(name: str) -> str:
    """One spelling of a skill's name, without a plugin's prefix or a path."""
    return "".join(words(bare_name(name))) or name


def bare_name(name: str) -> str:
    return re.split(r"[:/]", name.strip(" `$@").removesuffix("SKILL.md").rstrip("/"))[-1].strip()


def table(names: str) -> frozenset[str]:
    return frozenset(names.split())


PLAIN_TEXT_KEYS = table("q usermessage userinput usersays 查询 用户输入") | {
    before + noun + after
    for before in ("", "user", "test", "eval", "trigger", "input", "example", "sample")
    for noun in ("query", "prompt", "question", "request", "utterance")
    for after in ("", "text")
}
TEXT_KEYS = (
    PLAIN_TEXT_KEYS,
    table("input text inputtext message messages user usertext phrase triggerphrase"),
    table("task instruction example testcase sentence content ask queries prompts questions requests"),
)
"""Where a row's query is, surest first."""
PARAPHRASE_KEYS = table("paraphrases variants variations rephrasings phrasings")
WRAPPER_KEYS = table("input inputs vars expect expects expected expectation metadata meta labels trigger routing")
"""Mappings inside a row whose keys count as the row's own."""

LABEL_KEYS = table(
    "label expect expects expected expectation expectedlabel expectedresult expectedoutcome expecteddecision "
    "expectedbehavior expectedbehaviour triggerlabel outcome decision verdict gold goldlabel groundtruth truth target "
    "class polarity should relevant isrelevant inscope skill skillname route"
)
"""May hold a label or a skill's name, or something else. The column's values decide."""
CATEGORY_KEYS = table("type kind category casetype testtype querytype triggertype bucket group section tag tags")
"""Give a label only in so many words, and only to a row with no other."""

ROUTE_KEYS = table(
    "expectedskill expectedskills expectskill expectskills expectedskillname expectedroute correctskill goldskill "
    "intendedskill routeto routesto shouldrouteto 期望技能"
)
NEIGHBOUR_KEYS = table(
    "route expectedroute routeto routesto shouldrouteto nearmissof instead useinstead betterskill belongsto"
)
"""Name the skill that should load in place of this one, and are no label."""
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
"""Held-out as a row's split. As the name of a list or file, only beside one for training."""
DEV_WORDS = table("dev development")
"""Held-out beside a training set, and otherwise the training set."""

FILE_KEYS = table("files file fixtures fixture fixturefiles attachments inputfiles")
OUTPUT_KEYS = table(
    "expectedoutput assertions assert expectations expectedbehavior expectedbehaviors expectedbehaviour groundtruth "
    "rubric checks criteria graders"
)
"""Mark a case of an output eval."""
RESULT_KEYS = table("triggerrate triggered didtrigger fired passed pass actual actualskill")
"""Mark the record of a past run."""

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
