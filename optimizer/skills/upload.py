"""What Anthropic's upload, to claude.ai or the Skills API, refuses in a skill. A new description must pass it too."""

import re
from collections.abc import Iterator

from optimizer.base.text import clip_at_word
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, SKILL_FILE, Skill
from optimizer.skills.trees import FileTree

SPECIFIED_FIELDS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
"""The fields of the Agent Skills specification. The upload refuses every other."""

MEND_TAG = "Use square brackets or plain words in place of the angle brackets."

_TAG = re.compile(r"<([^\s\d<>=-][^<>]*)>")
"""A comparison, as in `<5 or >10` and `a < b`, is no tag."""
_RESERVED_WORDS = ("anthropic", "claude")
_MAX_FILES = 200
_MAX_MEGABYTES = 30


def tag_in(text: str) -> str | None:
    """The first thing in the text that looks like an XML tag."""
    found = _TAG.search(text)
    return clip_at_word(found[0], 60) if found else None


def why_refused(description: str) -> str:
    """Why the upload would refuse a description and how to mend it, in words that follow "It". Else ""."""
    if tag := tag_in(description):
        return f"holds markup that Anthropic's upload refuses: {tag}. {MEND_TAG}"
    if len(description) > MAX_DESCRIPTION_CHARS:
        return f"has {len(description):,} characters. Shorten it to the {MAX_DESCRIPTION_CHARS:,} that an upload takes."
    return ""


def without_tags(skill: Skill) -> Skill:
    """The skill with square brackets around each tag of its description, so that no text made from it inherits one."""
    text = skill.description
    while _TAG.search(text):
        text = _TAG.sub(r"[\1]", text)
    return skill.with_description(text)


def name_faults(name: str) -> Iterator[str]:
    """What the upload refuses in a name that the specification allows."""
    yield from (f'a name that holds the word "{word}"' for word in _RESERVED_WORDS if word in name.lower())
    if not name.isascii():
        yield "a name with letters other than a to z"


def tree_faults(helpers: FileTree) -> Iterator[str]:
    """What the upload refuses in the files that lie beside a SKILL.md."""
    if (files := len(helpers.files) + 1) > _MAX_FILES:
        yield f"more than {_MAX_FILES} files, and the skill has {files:,}"
    if (megabytes := helpers.size / 1e6) >= _MAX_MEGABYTES:
        yield f"{_MAX_MEGABYTES} MB or more, and the skill has {megabytes:.0f} MB"
    if second := next((name for name in helpers.files if name.endswith(f"/{SKILL_FILE}")), None):
        yield f"a second {SKILL_FILE}, such as {second}"
