"""What a skill's body says that belongs in a description: what the skill does, its uses and its exclusions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from optimizer.base.words import stems
from optimizer.offline.clauses import Clause, list_clauses, quoted_clauses, sentence
from optimizer.offline.grammar import (
    PREPOSITIONS,
    Grammar,
    instructs,
    is_finished,
    is_followed_by_a_verb,
    is_remark,
    is_third_person,
    refers_back,
    subject_words,
)
from optimizer.offline.outline import BodyOutline, Passage, Topic, is_negative, read_outline, topic_of
from optimizer.offline.prose import is_prose, parts, trimmed, whole_sentences
from optimizer.offline.sentences import is_exclusion

Role = Literal["does", "use", "exclusion"]

_MIN_WORDS, _MAX_CHARS = 4, 330
_FEWEST_CONTENT_WORDS = 3
_OPENING_PARAGRAPHS = 2

_SKILL = r"(?:this|the) skill"
_VERB = r"(?:use|apply|invoke|load|activate|trigger)"
_CONNECTIVE = r"(?P<rest>(?:when(?:ever)?|if|for|to|after|before|during)\b.*)"
_USE_IT = re.compile(
    rf"(?:(?P<negative>do not |don['’]t |never )?(?:always |you should )?{_VERB}(?: (?P<object>{_SKILL})| this| it)?"
    rf"|(?P<subject>{_SKILL}) (?:should(?P<negative2> not)? be (?:used|triggered|invoked|activated)"
    rf"|is(?P<negative3> not)?(?: used)?|{_VERB}s|applies)"
    rf"|(?:it is )?(?P<negative4>not)(?= for)) {_CONNECTIVE}",
    re.IGNORECASE,
)
_DOES_NOT = re.compile(rf"(?:{_SKILL} |it )?does not (?!need|require)(?P<rest>.+?)(?:,(?: and)? it .*)?", re.IGNORECASE)
_THE_SKILL_DOES = re.compile(rf"(?P<subject>{_SKILL}|it) (?:also )?(?P<rest>(?P<verb>\w+),? (?P<next>\w+).*)", re.I)
_AWAITS_AN_OBJECT = re.compile(r"when (?:you|the \w+|users)(?: \w+)?")
_NUMBERED_STEPS = re.compile(r" \(?[a1]\) .* \(?[b2]\) ")
_CROSSES = tuple("❌✗✘🚫⛔")
_TICKS = tuple("✅✓✔")
_PREREQUISITE = re.compile(r"requires|assumes|expects|uses")
_THE_TASK = re.compile(
    rf"(?:(?:Your \w+|The (?:purpose|goal) of {_SKILL}) is to"
    r"|You(?= (?!are|have|need)\w+ (?:an?|all|the) )) (?P<rest>.+)"
)


@dataclass(frozen=True)
class Statement:
    """A whole sentence, or a clause that is made from an item of a list."""

    role: Role
    wording: str | Clause

    @property
    def text(self) -> str:
        return self.wording if isinstance(self.wording, str) else self.wording.text


@lru_cache(maxsize=16)
def statements(name: str, body: str) -> tuple[Statement, ...]:
    """The statements of an English body, in its order and without markup."""
    outline = read_outline(body)
    grammar = Grammar(outline.text())
    found = [Statement("does", text) for text in _what_it_does(name, outline, grammar)]
    for passage in outline.passages:
        found += [*_scope_sentences(passage, grammar), *_listed(passage, grammar)]
    return tuple(dict.fromkeys(found))


def sentences_of(chosen: Sequence[Statement]) -> list[str]:
    """The statements as the sentences of a description: what it does, when to use it, and when not to."""
    sentences = []
    for role, opening in (("does", ""), ("use", "Use"), ("exclusion", "Do not use")):
        wordings = [each.wording for each in chosen if each.role == role]
        whole = [each for each in wordings if isinstance(each, str)]
        if clauses := [each for each in wordings if isinstance(each, Clause)]:
            whole.append(sentence(opening, clauses))
        if role == "use":
            whole[1:] = [f"Also use{text.removeprefix('Use')}" for text in whole[1:]]
        sentences += whole
    return sentences


def _what_it_does(name: str, outline: BodyOutline, grammar: Grammar) -> list[str]:
    """The sentences of the first paragraph of a summary that says so. Later ones tend to tell how the skill works."""
    subject = set(stems(f"{name} {outline.title}"))
    paragraphs = (_sentences(each.text) for each in outline.passages if each.topic == "summary")
    for place, paragraph in enumerate(each for each in paragraphs if any(each)):
        found: list[str] = []
        follows = False
        for at, text in enumerate(paragraph):
            said = _said_of_the_skill(text, name, follows=follows)
            if not said and not at and place < _OPENING_PARAGRAPHS:
                said = _introduction(text, subject, grammar)
            said = _without_steps(said, grammar)
            follows = bool(said) and not (refers_back(said) or is_exclusion(said))
            found += [f"{said[0].upper()}{said[1:]}."] if follows and len(stems(said)) >= _FEWEST_CONTENT_WORDS else []
        if found:
            return found
    return []


def _without_steps(text: str, grammar: Grammar) -> str:
    """A sentence without the orders that follow its colon. It is "" if it is an order itself."""
    head, _, tail = text.partition(": ")
    if "," in tail and grammar.form(tail) == "command":
        text = head
    return "" if instructs(text, grammar.form(text, "command")) else text


def _said_of_the_skill(text: str, name: str, *, follows: bool) -> str:
    """The predicate of a sentence about the skill, or "". One that opens with "It" needs the one that it follows."""
    if task := _THE_TASK.fullmatch(text):
        return re.sub(r"^help me ", "helps ", task["rest"])
    named = re.sub(rf"^(?:The )?{re.escape(name)}(?: skill)? ", "This skill ", text) if "-" in name else text
    match = _THE_SKILL_DOES.fullmatch(named)
    if not match or not is_third_person(match["verb"]) or _PREREQUISITE.fullmatch(match["verb"]):
        return ""
    # A verb with no object, as in "belongs to" and "runs on", tells how the skill is built.
    if match["next"] in PREPOSITIONS and match["verb"] != "helps":
        return ""
    return match["rest"] if follows or match["subject"].lower() != "it" else ""


def _introduction(text: str, subject: set[str], grammar: Grammar) -> str:
    """A paragraph's first sentence, if it names the skill's task or says what its subject is. Else ""."""
    is_labelled = len(parts(text)[0].split()) < _FEWEST_CONTENT_WORDS  # As in "Input: a list of totals".
    if is_labelled or not text[:1].isupper() or text.startswith(("This ", "It ")) or _USE_IT.match(text):
        return ""
    on_subject = not subject.isdisjoint(stems(text))
    if role := re.fullmatch(r"You are (an? .+)", text):
        return f"Acts as {role[1]}" if on_subject else ""
    form, words = grammar.form(text, "command"), text.split()
    # "Extracts totals" can only describe, while "Read the file" may be the first step.
    if form == "predicate" or (form == "command" and on_subject):
        return text
    named = [at for at, word in enumerate(subject_words(text)) if subject.intersection(stems(word))]
    # After "The", the name may qualify another noun, as in "The ledger program prints totals".
    heads = [named[-1], named[-1] + (words[0] == "The")] if named and form != "noun" else []
    is_whole = (named and form == "clause") or any(is_followed_by_a_verb(words[at:]) for at in heads)
    if is_whole and not is_remark(text):
        return text
    return f"Provides a{text[1:]}" if form == "noun" and on_subject and words[0] in ("A", "An") else ""


def _sentences(paragraph: str) -> list[str]:
    """Each sentence as it could stand in a description, without its full stop, or "" where it could not."""
    return [_standing_alone(whole) for whole in whole_sentences(paragraph)]


def _standing_alone(whole: str) -> str:
    """A sentence without its full stop, or else its first part, if that reads well outside the body. Else ""."""
    if _NUMBERED_STEPS.search(whole):
        return ""
    first, *rest = parts(whole)
    is_whole = whole.rstrip("\"”')").endswith(".") and ";" not in whole
    for text in ([trimmed(whole)] if is_whole else []) + ([first] if rest else []):
        if len(text.split()) >= _MIN_WORDS and len(text) <= _MAX_CHARS and is_finished(text) and is_prose(text):
            return text
    return ""


def _scope_sentences(passage: Passage, grammar: Grammar) -> Iterator[Statement]:
    """Outside the sections on scope, "it" and "this" may be anything, so a sentence there must say "this skill"."""
    items = (f"{item.rstrip('.')}." for item in passage.items if passage.topic in ("uses", "exclusions"))
    for text in [*_sentences(passage.text), *(_sentences(item)[0] for item in items if _is_a_refusal(item))]:
        if (match := _USE_IT.fullmatch(text)) and _is_about_the_skill(match, passage.topic):
            rest = re.sub(
                r"^(\w+): (.*)", lambda cut: f"{cut[1]} {grammar.in_mid_sentence(cut[2], None)}", match["rest"]
            )
            if _is_negative(match):
                yield Statement("exclusion", f"Do not use {rest}.")
            elif passage.topic != "exclusions":
                yield Statement("use", f"Use {rest}.")
        elif (match := _DOES_NOT.fullmatch(text)) and passage.topic != "other" and not refers_back(match["rest"]):
            yield Statement("exclusion", f"Does not {match['rest']}.")


def _listed(passage: Passage, grammar: Grammar) -> list[Statement]:
    """The items of a list of uses or of exclusions. An item that is marked with a cross is an exclusion in either."""
    label = "".join(whole_sentences(passage.text)[-1:]) if passage.items else ""
    topic, lead = _announced(label.rstrip(": "), passage.topic)
    if topic is None and passage.topic == "uses" and not is_negative(label):
        # The list may be of anything, but a quotation in this section is a request.
        return [Statement("use", clause) for clause in quoted_clauses(passage.items)]
    if topic not in ("uses", "exclusions"):
        return []
    items = passage.items or ([passage.text] if re.match(r"When(?:ever)? [^:]+$", passage.text) else [])
    roles: dict[Role, list[str]] = {"use": [], "exclusion": []}
    for item in items:
        if topic == "exclusions" and (item.startswith(_TICKS) or re.match(r"Use\b", item)):
            continue  # It says what to do instead.
        roles["exclusion" if topic == "exclusions" or item.startswith(_CROSSES) else "use"].append(item)
    return [Statement(role, each) for role, own in roles.items() for each in list_clauses(own, lead, grammar)]


def _announced(label: str, section: Topic) -> tuple[Topic | None, str]:
    """What a list is of, and the words that each item completes. The line that leads into it outranks its heading."""
    if not label or label.endswith("."):
        if section == "uses" and is_negative(label):  # The list after such a sentence may be of either kind.
            return None, ""
        return section, ""
    if (match := _USE_IT.fullmatch(label)) and _is_about_the_skill(match, section):
        return "exclusions" if _is_negative(match) else "uses", _lead(match["rest"])
    if label.endswith(" when") and (section == "exclusions" or (section == "uses" and not is_negative(label))):
        return section, "when"
    return (None if section == "other" else topic_of(label)), ""


def _lead(rest: str) -> str:
    """Such as "when the user wants to". It is "" where the line is whole already, as in "when billing a client"."""
    lead = rest.lower() if rest.isupper() or rest.istitle() else rest[0].lower() + rest[1:]
    lead = re.sub(r"^when user\b", "when the user", re.sub(r"^(?:whenever|if)\b", "when", lead))
    is_open = not is_finished(lead) or _AWAITS_AN_OBJECT.fullmatch(lead)
    return lead if is_open and is_prose(lead) and not re.search(r"\bany\b", lead) else ""


def _is_about_the_skill(match: re.Match[str], topic: Topic) -> bool:
    return topic != "other" or (match["object"] or match["subject"] or "").lower() == "this skill"


def _is_a_refusal(item: str) -> bool:
    """Whether an item of a list is a whole sentence, as "Not for quotes" is, and so needs no linking words."""
    return bool(((match := _USE_IT.match(item)) and _is_negative(match)) or _DOES_NOT.match(item))


def _is_negative(match: re.Match[str]) -> bool:
    return any(value for group, value in match.groupdict().items() if group.startswith("negative"))
