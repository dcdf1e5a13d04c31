"""The offline estimate of an edited description, for a query and for the skill's trigger set."""

from fastapi import APIRouter
from pydantic import Field

from optimizer.base.documents import Record
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_FRONTMATTER_CHARS, MAX_QUERY_CHARS
from optimizer.offline.estimate import THRESHOLD, estimate
from optimizer.queries.load import load_trigger_set
from optimizer.server.context import Served
from optimizer.server.requests import Body
from optimizer.server.review.subjects import open_skill
from optimizer.skills.model import MAX_DESCRIPTION_CHARS

router = APIRouter()

MOST_QUERIES = 500
"""The page asks again at each pause in typing."""


class Attempt(Body):
    skill: str
    description: str = Field(max_length=MAX_FRONTMATTER_CHARS)
    query: str = Field("", max_length=MAX_QUERY_CHARS)


class Estimated(Record):
    """Scores from 0 to 1, under the description in SKILL.md and under the edited one."""

    query: str
    should_trigger: bool | None
    saved: float
    edited: float


class Estimates(Record):
    threshold: float = THRESHOLD
    max_chars: int = MAX_DESCRIPTION_CHARS
    tried: Estimated | None
    queries: tuple[Estimated, ...]
    left_out: int
    problem: str
    """Why the trigger set cannot be read, if it cannot."""


@router.post("/try")
def try_description(service: Served, attempt: Attempt) -> Estimates:
    """An offline estimate from the text alone, and not an agent's behaviour. It is free and writes nothing."""
    skill = open_skill(service, attempt.skill)
    known: list[tuple[str, bool | None]] = []
    problem = ""
    try:
        known += [(query.text, query.should_trigger) for query in load_trigger_set(skill, grouped=False).queries]
    except InputError as error:
        problem = error.message
    rows = [(attempt.query.strip(), None), *known[:MOST_QUERIES]]
    texts = [text for text, _ in rows]
    saved, edited = (estimate(skill.name, text, texts) for text in (skill.description, attempt.description))
    tried, *queries = (
        Estimated(query=text, should_trigger=label, saved=before, edited=after)
        for (text, label), before, after in zip(rows, saved, edited, strict=True)
    )
    return Estimates(
        tried=tried if tried.query else None,
        queries=tuple(queries),
        left_out=len(known) - len(queries),
        problem=problem,
    )
