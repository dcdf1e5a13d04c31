"""Rewrite the descriptions of two skills that take each other's queries."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from optimizer.base.text import clip_at_word
from optimizer.clients.protocol import Client
from optimizer.offline.estimate import Estimator, judged_text
from optimizer.offline.shortening import narrowed
from optimizer.queries.model import Message
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill
from optimizer.trials.runner import Runner
from optimizer.writer.descriptions import ModelWriter, OfflineWriter
from optimizer.writer.engine import MAX_TRIES, predict
from optimizer.writer.excerpts import (
    attempt_lines,
    body_excerpt,
    length_rule,
    neighbour_lines,
    query_excerpt,
    rows_within,
)
from optimizer.writer.protocol import Brief, EarlierCandidate, NothingNew, TrainResult, Writer
from optimizer.writer.replies import Refused, clean_description

MOST_OFFLINE_REWRITES = 8
"""The most pairs of texts that `rewrite_pair` returns with no model."""
MOST_PAIR_CALLS = 3 * MAX_TRIES
"""The most model calls that `rewrite_pair` makes: for both texts together, and then for each in turn."""

_BODY_CHARS = 1100
_QUERY_CHARS = 200
_SECTIONS = {False: ("Routed wrongly:", 1800), True: ("Must stay as it is:", 800)}

DescriptionPair = tuple[str, str]


@dataclass(frozen=True)
class TrainRoute:
    """One train query, and the skills that loaded for it."""

    query: str
    labels: dict[str, bool]
    """Whether each skill that it concerns should load."""
    loaded: tuple[str, ...]
    passed: bool
    history: tuple[Message, ...] = ()


@dataclass(frozen=True)
class PairBrief:
    """All that a writer is told about two competing skills. It holds no held-out query or score."""

    skills: tuple[Skill, Skill]
    """The two skills, with the descriptions that `train` was measured under."""
    train: tuple[TrainRoute, ...]
    neighbours: tuple[Skill, ...]
    attempts: tuple[EarlierCandidate, ...]


def rewrite_pair(brief: PairBrief, client: Client, runner: Runner, seed: int) -> list[DescriptionPair]:
    """New pairs of descriptions, in the order of `brief.skills`.

    A model gives one pair, or raises `UnusableReply`. The offline writer gives a few pairs, or none.
    """
    if client.info.has_model:
        return [_together(brief, client, runner) or _in_turn(brief, ModelWriter(client, runner))]
    first, second = ([skill.description, *_offline_texts(skill, brief, seed)] for skill in brief.skills)
    return [(one, other) for one in first for other in second][1:]


def _together(brief: PairBrief, client: Client, runner: Runner) -> DescriptionPair | None:
    """Ask for both descriptions in one call. Returns None if the model writes only one."""
    first, second = brief.skills
    signature, length = _separate_signature(), length_rule(MAX_DESCRIPTION_CHARS)
    instructions = f"{signature.instructions}\n{length}"

    def read(outputs: dict[str, Any]) -> DescriptionPair | None:
        one = clean_description(outputs["first_description"], original=first.description, instructions=instructions)
        if not outputs["second_description"]:
            return None
        other = clean_description(outputs["second_description"], original=second.description, instructions=instructions)
        if one == other:
            raise Refused("gives both skills the same description")
        return one, other

    named = " ".join(name for one in brief.train if not one.passed for name in (*one.labels, *one.loaded))
    texts: DescriptionPair | None = predict(
        signature,
        client,
        runner,
        read=read,
        first_skill=_skill_lines(first),
        second_skill=_skill_lines(second),
        neighbours=neighbour_lines(first, brief.neighbours, named),
        results=_result_lines(brief.train),
        earlier_attempts=attempt_lines(brief.attempts),
        length=length,
    )
    return texts


def _in_turn(brief: PairBrief, writer: Writer) -> DescriptionPair:
    """Ask for one description at a time. The second is written with the first's new text as a neighbour."""

    def propose(skill: Skill, rival: Skill) -> str:
        neighbours = (rival, *brief.neighbours)
        return writer.propose(Brief(skill, skill.description, _train_of(skill, brief), neighbours, brief.attempts))

    first, second = brief.skills
    one = propose(first, second)
    other = propose(second, replace(first, description=one))
    if one != other:
        return one, other
    # One text cannot serve both, so it goes to the skill that it describes better.
    [fits] = Estimator([(skill.name, skill.description) for skill in brief.skills]).scores([one])
    return (one, second.description) if fits[0] >= fits[1] else (first.description, one)


def _offline_texts(skill: Skill, brief: PairBrief, seed: int) -> list[str]:
    """Up to two texts: one without the clauses that attract others' queries, and one from the offline writer."""
    train = _train_of(skill, brief)
    # A winner may not lose a query that it has now, so the queries that load the skill count three times.
    repeated = [one for one in train for _ in range(3 if one.triggered else 1)]
    weighted = [(judged_text(one.query, one.history), one.should_trigger) for one in repeated]
    texts = [narrowed(skill, weighted, seed)]
    with suppress(NothingNew):
        texts.append(OfflineWriter(seed).propose(Brief(skill, skill.description, train)))
    return [text for text in dict.fromkeys(texts) if text]


def _train_of(skill: Skill, brief: PairBrief) -> tuple[TrainResult, ...]:
    """The train results from one skill's point of view. A query meant for another skill should not trigger it."""
    results = []
    for one in brief.train:
        if skill.name in one.labels or any(one.labels.values()):
            instead = "" if skill.name in one.loaded else f"loaded {', '.join(one.loaded) or 'nothing'}"
            label = one.labels.get(skill.name, False)
            results.append(TrainResult(one.query, label, skill.name in one.loaded, instead, one.history))
    return tuple(results)


def _skill_lines(skill: Skill) -> str:
    current = clip_at_word(skill.description, MAX_DESCRIPTION_CHARS)
    return f"Name: {skill.name}\nCurrent text: {current}\nBody: {body_excerpt(skill.body, _BODY_CHARS)}"


def _result_lines(train: Sequence[TrainRoute]) -> str:
    lines = []
    for passed, (heading, room) in _SECTIONS.items():
        rows = [_result_line(one) for one in train if one.passed == passed]
        shown = rows_within(rows, room)
        lines += [heading, *shown] if shown else []
    return "\n".join(lines) or "None."


def _result_line(one: TrainRoute) -> str:
    wanted = [name for name, label in one.labels.items() if label]
    meant = f"for {' and '.join(wanted)}" if wanted else f"not for {' or '.join(one.labels) or 'any skill'}"
    happened = "" if one.passed else f"; loaded {', '.join(one.loaded) or 'nothing'}"
    return f"- {query_excerpt(one.query, one.history, _QUERY_CHARS)} [{meant}{happened}]"


@cache
def _separate_signature() -> Any:
    import dspy

    class SeparateDescriptions(dspy.Signature):  # type: ignore[misc]
        """Rewrite the descriptions of two skills so that an agent can tell them apart.

        An agent sees only the name and description of each skill when it picks one for a request. It confuses these two.
        Find in their bodies what each does that the other does not, and draw the line there.

        - In each, say what the skill does, then add a sentence that starts "Use when" and lists the needs that call for it.
        - Give each need to one skill alone. End with a sentence that starts "Not for" and names the other's work.
        - Never quote a request: other requests will test your texts. Leave the neighbours' work to them.
        - Claim only what a skill's body supports, and keep the limits that its author set.
        - Differ from each earlier attempt. Write one plain paragraph for each, in the language of its current text.
        """  # noqa: E501

        first_skill: str = dspy.InputField()
        second_skill: str = dspy.InputField()
        neighbours: str = dspy.InputField(desc="other installed skills")
        results: str = dspy.InputField(desc="what the agent did with test requests under the current texts")
        earlier_attempts: str = dspy.InputField()
        length: str = dspy.InputField(desc="for each description")
        first_description: str = dspy.OutputField(desc="the first skill's new description and nothing else")
        second_description: str = dspy.OutputField(
            desc="the second skill's new description and nothing else", default=""
        )

    return SeparateDescriptions
