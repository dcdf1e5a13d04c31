"""The routes of the Catalog page."""

from fastapi import APIRouter

from optimizer.base.documents import Notice, Record
from optimizer.jobs.catalog.results import CatalogResult
from optimizer.reports.html import HtmlElement, drawn
from optimizer.reports.kinds import catalog
from optimizer.server.service import Served

router = APIRouter()


class ShownCatalog(Record):
    headline: str
    has_routing: bool
    findings: HtmlElement
    notices: tuple[Notice, ...]


@router.get("/runs/{run_id}/catalog")
def show_catalog(service: Served, run_id: str, find: str = "") -> ShownCatalog:
    """With `find`, only the skills whose name holds that text, and those that they compete with."""
    result = service.open_result(run_id, CatalogResult)
    return ShownCatalog(
        headline=catalog.headline(result),
        has_routing=bool(result.routing),
        findings=drawn(catalog.findings(result, find.strip())),
        notices=result.notices,
    )
