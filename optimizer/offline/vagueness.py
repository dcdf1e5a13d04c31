"""Whether a description says too little for an agent to choose the skill by."""

from optimizer.base.words import content_words, stems
from optimizer.offline.outline import read_outline
from optimizer.offline.sentences import read_scope
from optimizer.skills.model import Skill

ENOUGH_WORDS = 7
"""A text with this many different content words is never vague."""


def is_vague(skill: Skill) -> bool:
    """Whether the description is short, and does not name both an action and an object of this skill.

    A word counts if the name, the title or the body's sections on scope have it too, so "Lints Dockerfiles" is specific
    and "Handles various tasks" is not. "Helps with" names no action, so a text that opens that way needs a third word.
    A long body has every common word, so the rest of it counts only for a text that has a word of the name.
    Exclusions do not count, since they bring no request to the skill.
    """
    words = content_words(" ".join(read_scope(skill.description).offered))
    own = {word.stem for word in words}
    if len(own) >= ENOUGH_WORDS:
        return False
    outline = read_outline(skill.body)
    body = outline.text() if own.intersection(stems(skill.name)) else outline.scope_text()
    shared = own.intersection(stems(f"{skill.name} {outline.title} {body}"))
    return len(shared) < (2 if words and words[0].start == 0 else 3)
