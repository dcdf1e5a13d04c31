"""Rewrite the descriptions of two skills that compete for queries."""

from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from optimizer.base.words import plain
from optimizer.clients.protocol import Client
from optimizer.offline.estimate import Estimator, judged_text
from optimizer.offline.shortening import narrowed
from optimizer.queries.model import Message
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill
from optimizer.skills.upload import without_tags
from optimizer.trials.runner import Runner
from optimizer.writer.descriptions import ModelWriter, OfflineWriter
from optimizer.writer.engine import MAX_TRIES, UNFINISHED, Outputs, predict_each
from optimizer.writer.evidence import ResultGroup, ResultRow, attempt_lines, result_lines
from optimizer.writer.excerpts import PromptSize, body_excerpt, neighbour_lines, note_if_abridged
from optimizer.writer.proposing import as_written, length_rule, most_tokens, strategy_text
from optimizer.writer.protocol import Brief, EarlierCandidate, NothingNew, TrainResult, Writer, Written
from optimizer.writer.replies import Prose, Refused
from optimizer.writer.strategies import choose_strategies

MOST_OFFLINE_REWRITES = 8
"""The most pairs of texts that `rewrite_pair` returns with no model."""
MOST_PAIR_CALLS = 3 * MAX_TRIES
"""The most model calls for each pair of texts that is asked for: for both together, and then for each in turn."""

_TAKEN = "Taken by the other skill of the two:"
_BOTH = "Both skills loaded, where only one should:"
_NOTHING = "Loaded nothing, so the agent did not mistake one skill for another:"
_THIRD = "Taken by a third skill:"
_UNWANTED = "Loaded a skill that it should not:"
_PASSED = "Must stay as it is:"

WrittenPair = tuple[Written, Written]


@dataclass(frozen=True)
class TrainRoute:
    """One train query, and the skills that loaded for it."""

    query: str
    labels: dict[str, bool]
    """Whether each skill that it concerns should load."""
    loaded: tuple[str, ...]
    passed: bool
    history: tuple[Message, ...] = ()
    real: bool = False


@dataclass(frozen=True)
class PairBrief:
    """All that a writer is told about two competing skills. It holds no held-out query or score."""

    skills: tuple[Skill, Skill]
    """The two skills, with the descriptions that `train` was measured under."""
    train: tuple[TrainRoute, ...]
    neighbours: tuple[Skill, ...]
    attempts: tuple[EarlierCandidate, ...]
    originals: Mapping[str, str] = field(default_factory=dict)
    """The authors' descriptions, by the skill's name. A skill with no entry still has its author's."""
    insist: bool = True
    """As in `Brief`."""

    def as_authored(self, skill: Skill) -> Skill:
        return without_tags(skill.with_description(self.originals.get(skill.name, skill.description)))


def rewrite_pair(brief: PairBrief, client: Client, runner: Runner, seed: int, count: int) -> list[WrittenPair]:
    """New pairs of descriptions, in the order of `brief.skills`.

    A model gives from one to `count` different pairs, each with its own strategy, or raises `UnusableReply`. The
    offline writer gives up to `MOST_OFFLINE_REWRITES`, or none.
    """
    if client.info.has_model:
        return _together(brief, client, runner, count) or [_in_turn(brief, ModelWriter(client, runner))]
    first, second = ([skill.description, *_offline_texts(skill, brief, seed)] for skill in brief.skills)
    return [(Written(one), Written(other)) for one in first for other in second][1:]


def _together(brief: PairBrief, client: Client, runner: Runner, count: int) -> list[WrittenPair]:
    """Ask for both descriptions in one call for each strategy. A reply that holds only one is left out."""
    signature, size = _signature(), PromptSize.of(client, runner)
    first, second = map(brief.as_authored, brief.skills)

    def read(outputs: Outputs) -> WrittenPair | None:
        if not outputs["second_description"]:
            return None
        one = as_written(outputs["first_description"], first, signature, size)
        other = as_written(outputs["second_description"], second, signature, size, outputs.get(UNFINISHED, ""))
        if one.description == other.description:
            raise Refused("gives both skills the same description")
        return one, other

    # A query that one skill takes from the other would count twice, were it also that skill's wrong load.
    train = {one.key: one for skill in brief.skills for one in _train_of(skill, brief) if one.failed}
    strategies = choose_strategies(brief.skills, list(train.values()), brief.attempts, count)
    inputs = _inputs(brief, size)
    if not brief.attempts:
        note_if_abridged(inputs["first_skill"], first, runner)
        note_if_abridged(inputs["second_skill"], second, runner)
    each = [inputs | {"strategy": strategy_text(strategy, size)} for strategy in strategies]
    tokens = sum(most_tokens(skill.description, size) for skill in (first, second))
    replies = predict_each(signature, client, runner, each, read=read, most_tokens=tokens, insist=brief.insist)
    different: dict[tuple[str, ...], WrittenPair] = {}
    for strategy, pair in zip(strategies, replies, strict=True):
        if pair:
            one, other = (replace(written, strategy=strategy) for written in pair)
            different.setdefault((plain(one.description), plain(other.description)), (one, other))
    return list(different.values())


def _in_turn(brief: PairBrief, writer: Writer) -> WrittenPair:
    """Ask for one description at a time. The second is written with the first's new text as a neighbour."""

    def propose(skill: Skill, rival: Skill) -> Written:
        train, neighbours = _train_of(skill, brief), (rival, *brief.neighbours)
        own = Brief(brief.as_authored(skill), skill.description, train, neighbours, brief.attempts)
        return writer.propose(own, 1)[0]

    first, second = brief.skills
    one = propose(first, second)
    other = propose(second, replace(first, description=one.description))
    if one.description != other.description:
        return one, other
    # One text cannot serve both, so it goes to the skill that it describes better.
    [fits] = Estimator([(skill.name, skill.description) for skill in brief.skills]).scores([one.description])
    return (one, Written(second.description)) if fits[0] >= fits[1] else (Written(first.description), other)


def _offline_texts(skill: Skill, brief: PairBrief, seed: int) -> list[str]:
    """Up to two texts: one without the clauses that attract others' queries, and one from the offline writer."""
    train = _train_of(skill, brief)
    # A winner may not lose a query that it has now, so the queries that load the skill count three times.
    repeated = [one for one in train for _ in range(3 if one.triggered else 1)]
    weighted = [(judged_text(one.query, one.history), one.should_trigger) for one in repeated]
    texts = [narrowed(skill, weighted, seed)]
    with suppress(NothingNew):
        texts += [each.description for each in OfflineWriter(seed).propose(Brief(skill, skill.description, train), 1)]
    return [text for text in dict.fromkeys(texts) if text]


def _train_of(skill: Skill, brief: PairBrief) -> tuple[TrainResult, ...]:
    """The train results from one skill's point of view. A query meant for another skill should not trigger it."""
    results = []
    for one in brief.train:
        if skill.name in one.labels or any(one.labels.values()):
            instead = "" if skill.name in one.loaded else ", then ".join(f"loaded {name}" for name in one.loaded)
            label = one.labels.get(skill.name, False)
            results.append(TrainResult(one.query, label, skill.name in one.loaded, instead, one.history, real=one.real))
    return tuple(results)


def _inputs(brief: PairBrief, size: PromptSize) -> dict[str, str]:
    """All the inputs but the strategy. The descriptions are always whole, and the bodies get what the rest leave."""
    skills, names = brief.skills, {skill.name for skill in brief.skills}
    heads = [_head(skill, brief.as_authored(skill).description) for skill in skills]
    longest = max((brief.as_authored(skill).description for skill in skills), key=len)
    length = length_rule(MAX_DESCRIPTION_CHARS, longest, size)
    size = size.less(*heads, length)
    beside_bodies = size.beside(*(skill.body for skill in skills), least=0.6)

    train = sorted(brief.train, key=lambda one: not one.real)
    sections = [
        ResultGroup(heading, [_row(one) for one in train if _heading(one, names) == heading], heading != _PASSED)
        for heading in (_TAKEN, _BOTH, _NOTHING, _THIRD, _UNWANTED, _PASSED)
    ]
    results = result_lines(sections, beside_bodies.part(0.6))
    involved = {name for one in brief.train if not one.passed for name in (*one.labels, *one.loaded)}
    for_neighbours = beside_bodies.less(results.text).part(0.4 if brief.attempts else 1)
    neighbours = neighbour_lines(skills[0], brief.neighbours, for_neighbours, involved)
    attempts = attempt_lines(brief.attempts, results.numbers, beside_bodies.less(results.text, neighbours))

    for_bodies = size.part(0.4) if size.compact else size.less(results.text, neighbours, attempts)
    first, second = (
        body_excerpt(own.body, for_bodies.beside(other.body, least=0.5)) for own, other in (skills, skills[::-1])
    )
    return {
        "first_skill": heads[0] + first,
        "second_skill": heads[1] + second,
        "neighbours": neighbours,
        "results": results.text,
        "earlier_attempts": attempts,
        "length": length,
    }


def _head(skill: Skill, original: str) -> str:
    authored = f"Its author's text: {original}\n" if original != skill.description else ""
    return f"Name: {skill.name}\n{authored}Current text: {skill.description}\nBody:\n"


def _heading(one: TrainRoute, pair: Set[str]) -> str:
    """What happened to a query, and no more than that."""
    if one.passed:
        return _PASSED
    if not one.loaded:
        return _NOTHING
    owners = {name for name in pair if one.labels.get(name)}
    if len(owners) == 1 and (pair - owners) <= set(one.loaded):
        return _BOTH if owners <= set(one.loaded) else _TAKEN
    return _THIRD if owners - set(one.loaded) and set(one.loaded) - pair else _UNWANTED


def _row(one: TrainRoute) -> ResultRow:
    wanted = [name for name, label in one.labels.items() if label]
    meant = f"for {' and '.join(wanted)}" if wanted else f"not for {' or '.join(one.labels) or 'any skill'}"
    meant = f"a real request; {meant}" if one.real else meant
    return ResultRow(
        one.query, one.history, meant if one.passed else f"{meant}; loaded {', '.join(one.loaded) or 'nothing'}"
    )


@cache
def _signature() -> Any:
    import dspy

    class RewritePair(dspy.Signature):  # type: ignore[misc]
        """Rewrite the descriptions of two skills, so that an agent loads the right one for each request.

        An agent sees only the name and description of each skill when it picks one, or none. Mend what the results
        show, and nothing else.

        - Where one skill took the other's request, or both loaded, find in their bodies what each does that the other
          does not, and give each need to one skill alone.
        - Where nothing loaded, make the skill's own text cover that kind of need. Narrowing the other will not help.
        - Keep each author's uses and limits, except a use that belongs to the other skill. Claim only what the skill's
          body or its author's text supports, and leave the neighbours' work to them.
        - Never quote a request: other requests will test your texts. Repeat no earlier attempt.
        - Follow the strategy. Write one paragraph for each, with no angle brackets, in the language of its text.
        """

        first_skill: str = dspy.InputField()
        second_skill: str = dspy.InputField()
        neighbours: str = dspy.InputField(desc="other installed skills")
        results: str = dspy.InputField(desc="what the agent did with test requests under the current texts")
        earlier_attempts: str = dspy.InputField()
        length: str = dspy.InputField(desc="for each description")
        strategy: str = dspy.InputField(desc="for each description")
        first_description: Prose = dspy.OutputField(desc="the first skill's new description and nothing else")
        second_description: Prose = dspy.OutputField(
            desc="the second skill's new description and nothing else", default=""
        )

    return RewritePair
