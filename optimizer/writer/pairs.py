"""Rewriting the descriptions of two skills that take each other's queries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from optimizer.clients.protocol import Client
from optimizer.offline.estimate import Estimator
from optimizer.offline.sentences import read_scope
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill
from optimizer.trials.runner import Runner
from optimizer.writer.clauses import Clauses
from optimizer.writer.debris import clean_description
from optimizer.writer.engine import MAX_TRIES, predict
from optimizer.writer.excerpts import body_excerpt, clip, neighbour_lines
from optimizer.writer.model import ModelWriter, attempt_lines, length_rule
from optimizer.writer.offline import OfflineWriter
from optimizer.writer.protocol import Attempt, Brief, NothingNew, TrainResult, Writer
from optimizer.writer.replies import Refused
from optimizer.writer.subsets import estimated_fits, search_subsets

MOST_OFFLINE_REWRITES = 8
"""The most that one call gives with no model."""
MOST_PAIR_CALLS = 3 * MAX_TRIES
"""The most that one rewrite asks of a model: both texts together, then each in turn."""

_BODY_CHARS = 1100
_QUERY_CHARS = 200
_SECTIONS = {False: ("Routed wrongly:", 1800), True: ("Must stay as it is:", 800)}
_MAX_CUTS = 30
_PRICE_OF_CUTTING_ALL = 0.08
"""What cuts must gain on train, by their share of the text: they may serve requests that no query stands for."""

Texts = tuple[str, str]


@dataclass(frozen=True)
class TrainRoute:
    query: str
    labels: dict[str, bool]
    """Whether each skill that it concerns should load."""
    loaded: tuple[str, ...]
    passed: bool


@dataclass(frozen=True)
class PairBrief:
    """It has no place for a held-out query or score."""

    skills: tuple[Skill, Skill]
    """With the descriptions that `train` was measured under."""
    train: tuple[TrainRoute, ...]
    neighbours: tuple[Skill, ...]
    attempts: tuple[Attempt, ...]


def rewrite_pair(brief: PairBrief, client: Client, runner: Runner, seed: int) -> list[Texts]:
    """A model gives one pair of texts, or raises `UnusableReply`. The offline writer gives a few, or none."""
    if client.info.paid:
        return [_together(brief, client, runner) or _in_turn(brief, ModelWriter(client, runner))]
    first, second = ([skill.description, *_offline_texts(skill, brief, seed)] for skill in brief.skills)
    return [(one, other) for one in first for other in second][1:]


def _in_turn(brief: PairBrief, writer: Writer) -> Texts:
    """For a writer that gives one description a reply. The second is written beside the first's new text."""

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


def _together(brief: PairBrief, client: Client, runner: Runner) -> Texts | None:
    """None where the reply is a single description."""
    from optimizer.writer.pair_signature import SeparateDescriptions

    first, second = brief.skills
    length = length_rule(MAX_DESCRIPTION_CHARS)
    instructions = f"{SeparateDescriptions.instructions}\n{length}"

    def read(outputs: dict[str, Any]) -> Texts | None:
        one = clean_description(outputs["first_description"], original=first.description, instructions=instructions)
        if not outputs["second_description"]:
            return None
        other = clean_description(outputs["second_description"], original=second.description, instructions=instructions)
        if one == other:
            raise Refused("gives both skills the same description")
        return one, other

    named = " ".join(name for one in brief.train if not one.passed for name in (*one.labels, *one.loaded))
    texts: Texts | None = predict(
        SeparateDescriptions,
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


def _skill_lines(skill: Skill) -> str:
    current = clip(skill.description, MAX_DESCRIPTION_CHARS)
    return f"Name: {skill.name}\nCurrent text: {current}\nBody: {body_excerpt(skill.body, _BODY_CHARS)}"


def _result_lines(train: Sequence[TrainRoute]) -> str:
    lines = []
    for passed, (heading, room) in _SECTIONS.items():
        rows = [_result_line(one) for one in train if one.passed == passed]
        shown = [row for place, row in enumerate(rows) if sum(map(len, rows[:place])) < room]
        lines += [heading, *shown] if shown else []
    return "\n".join(lines) or "None."


def _result_line(one: TrainRoute) -> str:
    wanted = [name for name, label in one.labels.items() if label]
    meant = f"for {' and '.join(wanted)}" if wanted else f"not for {' or '.join(one.labels) or 'any skill'}"
    happened = "" if one.passed else f"; loaded {', '.join(one.loaded) or 'nothing'}"
    return f"- {clip(one.query, _QUERY_CHARS)} [{meant}{happened}]"


def _train_of(skill: Skill, brief: PairBrief) -> tuple[TrainResult, ...]:
    """The routes as one skill's results. A query that is meant for another is a negative."""
    results = []
    for one in brief.train:
        if skill.name in one.labels or any(one.labels.values()):
            instead = "" if skill.name in one.loaded else f"loaded {', '.join(one.loaded) or 'nothing'}"
            results.append(TrainResult(one.query, one.labels.get(skill.name, False), skill.name in one.loaded, instead))
    return tuple(results)


def _offline_texts(skill: Skill, brief: PairBrief, seed: int) -> list[str]:
    """The text without the clauses that draw others' queries, and the text with more of its author's sentences."""
    train = _train_of(skill, brief)
    texts = _narrowed(skill, train, seed)
    try:
        texts.append(OfflineWriter(seed).propose(Brief(skill, skill.description, train)))
    except NothingNew:
        return texts
    return list(dict.fromkeys(texts))


def _narrowed(skill: Skill, train: Sequence[TrainResult], seed: int) -> list[str]:
    clauses = Clauses.of(skill.description)
    cuts = [span for span in clauses.spans if _limits(clauses.without([span])) == _limits(clauses.text)][:_MAX_CUTS]
    # Losing a query that it has is what a winner may not do, so those count most.
    queries = [(one.query, one.should_trigger) for one in train for _ in range(1 + 2 * bool(one.triggered))]

    def costs(texts: Sequence[str]) -> list[float]:
        fits = estimated_fits(skill.name, texts, queries)
        shares = [1 - len(text) / len(clauses.text) for text in texts]
        return [_PRICE_OF_CUTTING_ALL * share - fit for share, fit in zip(shares, fits, strict=True)]

    tried = search_subsets(len(cuts), lambda chosen: clauses.without([cuts[at] for at in chosen]), costs, seed=seed)
    best = min(tried, key=lambda text: (tried[text], -len(text)))
    return [] if best == clauses.text else [best]


def _limits(text: str) -> tuple[list[str], bool]:
    """What no cut may take: the author's exclusions, and the last word on when to use the skill."""
    return list(read_scope(text).excluded), " when" in text.lower()
