"""The routes for reviewing queries that are on offer: the drafts that a search saw fail, and real requests."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import APIRouter

from optimizer.base.documents import Notice, Record
from optimizer.base.monitor import Monitor
from optimizer.jobs.drafting import keep_queries
from optimizer.jobs.optimize.results import FAILURES_FILE
from optimizer.jobs.queries import known_queries
from optimizer.jobs.settings import QueriesSettings, UsageSettings
from optimizer.jobs.usage.job import Usage
from optimizer.jobs.usage.offers import OfferedRequest, answered_ids, decline, offered_requests, request_id
from optimizer.jobs.usage.sensitive import Sensitive, sensitive_parts
from optimizer.queries.columns import using_columns
from optimizer.queries.edit import queries_in
from optimizer.queries.model import Message, Query
from optimizer.server.errors import Forbidden, NotFound
from optimizer.server.requests import Body
from optimizer.server.service import Served, Service, SkillName
from optimizer.skills.model import Skill

router = APIRouter()


class OfferCard(Record):
    offer: OfferedRequest
    private_parts: tuple[Sensitive, ...] = ()


class Offers(Record):
    skill: SkillName
    is_allowed: bool = True
    cards: tuple[OfferCard, ...] = ()
    notices: tuple[Notice, ...] = ()


class OfferAnswer(Body):
    skill: str
    run: str | None = None
    id: str
    accept: bool
    text: str
    history: tuple[Message, ...] = ()
    should_trigger: bool


class OfferKept(Record):
    file: str | None


@router.get("/offers")
def list_offers(service: Served, skill: str, run: str | None = None) -> Offers:
    """The failed drafts of a run or, with no run, real requests. Those that were accepted or dropped are left out."""
    with _opened(service, skill) as (loaded, settings):
        name, workspace = SkillName.of(service, loaded), service.root.workspace(loaded.folder)
        if run is not None:
            answered = answered_ids(known_queries(loaded, settings), workspace)
            drafts = (query for query in _drafts(service, loaded, run) if request_id(query.text) not in answered)
            return Offers(skill=name, cards=tuple(map(_card_for_draft, drafts)))
        if not service.settings.allow_usage:
            return Offers(skill=name, is_allowed=False)
        usage = Usage(UsageSettings(skills=(loaded.file,)), Monitor())
        offers = offered_requests(usage, known_queries(loaded, settings), workspace)
        return Offers(skill=name, cards=tuple(map(_card_for_request, offers)), notices=tuple(usage.notices()))


@router.post("/offers")
def answer_offer(service: Served, answer: OfferAnswer) -> OfferKept:
    """Add the query to the skill's set as the page showed it, or drop it for good."""
    with _opened(service, answer.skill) as (skill, settings):
        if answer.run is None and not service.settings.allow_usage:
            raise Forbidden("This server does not offer real requests.", "Start it with `serve --allow-usage`.")
        offered = Query(text="", should_trigger=True, real=True)
        if answer.run is not None:
            drafts = {request_id(query.text): query for query in _drafts(service, skill, answer.run)}
            if answer.id not in drafts:
                raise NotFound("This run has no such draft.", "Reload the page.")
            offered = drafts[answer.id]
        edits = {"text": answer.text.strip(), "history": answer.history, "unreviewed": False}
        if answer.should_trigger != offered.should_trigger:
            edits |= {"should_trigger": answer.should_trigger, "expected_skill": None}
        file = keep_queries(skill, [offered.model_copy(update=edits)], settings.queries) if answer.accept else None
        if not answer.accept or request_id(answer.text) != answer.id:
            decline([answer.id], service.root.workspace(skill.folder))
        return OfferKept(file=file and service.root.relative(file))


@contextmanager
def _opened(service: Service, path: str) -> Iterator[tuple[Skill, QueriesSettings]]:
    skill = service.open_skill(path)
    settings = service.settings_for(QueriesSettings, skill.folder)
    with using_columns(settings.column):
        yield skill, settings


def _drafts(service: Service, skill: Skill, run: str) -> list[Query]:
    return queries_in(skill, service.runs.folder(run) / FAILURES_FILE)


def _card_for_draft(query: Query) -> OfferCard:
    files = f" It comes with {', '.join(query.files_by_path)}." if query.files else ""
    offer = OfferedRequest(
        id=request_id(query.text),
        text=query.text,
        earlier=query.history,
        needs_earlier=bool(query.history),
        should_trigger=query.should_trigger,
        explanation=f"A model wrote and labelled it, and the original description failed it.{files}",
    )
    return OfferCard(offer=offer)


def _card_for_request(offer: OfferedRequest) -> OfferCard:
    parts = sensitive_parts([offer.text, *(each.content for each in offer.earlier)])
    return OfferCard(offer=offer, private_parts=parts)
