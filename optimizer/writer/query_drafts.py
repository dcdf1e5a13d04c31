"""Drafting labelled queries with a model. Nothing here touches a file."""

from collections.abc import Sequence

from optimizer.clients.protocol import Client
from optimizer.offline.sentences import read_scope
from optimizer.queries.model import Query
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.excerpts import BODY_CHARS, body_excerpt, neighbour_lines
from optimizer.writer.query_order import Order, rounds_for

USUAL_COUNT = 20

_MIN_BODY_CHARS = 300


def draft_calls(count: int) -> int:
    """The most writer calls that a draft of `count` queries makes."""
    return rounds_for(count) * MAX_TRIES


def draft_queries(
    skill: Skill,
    count: int,
    client: Client,
    runner: Runner,
    *,
    neighbours: Sequence[Skill] = (),
    known: Sequence[Query] = (),
    fresh: bool = False,
) -> tuple[Query, ...]:
    """Up to `count` unreviewed queries that even out the labels of `known` and repeat none of it.

    With `known` they can be split, given a `count` that allows it; otherwise this raises `UnusableReply`. `fresh`
    queries are a set of their own, with no paraphrase of a known one. The writer never sees a known query's text.
    """
    from optimizer.writer.query_signatures import DraftQueries

    kept = () if fresh else known
    positives = sum(query.should_trigger for query in kept)
    share = min(max((len(kept) + count + 1) // 2 - positives, 0), count)
    order = Order(
        signature=DraftQueries,
        inputs={
            "skill_name": skill.name,
            "skill_body": _scope(skill),
            "neighbours": neighbour_lines(skill, neighbours),
        },
        label_key="should_trigger",
        quotas={"true": share, "false": count - share},
        query=lambda row: Query(text=row.text, should_trigger=row.label == "true", unreviewed=True),
        label=lambda query: str(query.should_trigger).lower(),
        known=known,
        fresh=fresh,
    )
    return order.fill(client, runner)


def draft_boundary_queries(
    first: Skill, second: Skill, count: int, client: Client, runner: Runner
) -> tuple[Query, ...]:
    """Up to `count` unreviewed queries near the line between two skills, half with each as `expected_skill`."""
    from optimizer.writer.query_signatures import DraftBoundary

    names = {skill.name.lower(): skill.name for skill in (first, second)}
    order = Order(
        signature=DraftBoundary,
        inputs={
            field: f"Name: {skill.name}\n{_scope(skill, BODY_CHARS * 2 // 3)}"
            for field, skill in (("first_skill", first), ("second_skill", second))
        },
        label_key="expected_skill",
        quotas={first.name.lower(): count - count // 2, second.name.lower(): count // 2},
        query=lambda row: Query(text=row.text, should_trigger=True, expected_skill=names[row.label], unreviewed=True),
        label=lambda query: (query.expected_skill or "").lower(),
    )
    return order.fill(client, runner)


def _scope(skill: Skill, chars: int = BODY_CHARS) -> str:
    """What a skill is for, from its body. Queries drafted from the description under test would flatter it."""
    if len(skill.body.strip()) < _MIN_BODY_CHARS:
        return f"{skill.description}\n{skill.body.strip()}"
    return "\n".join([body_excerpt(skill.body, chars), *read_scope(skill.description).excluded])
