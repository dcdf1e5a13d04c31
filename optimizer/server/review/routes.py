"""Gathers the app's routes."""

from importlib.resources import files

from fastapi import APIRouter, Response

from optimizer.server.review import catalog, changes, outputs, queries, skills, trying

router = APIRouter()
for part in (skills, queries, trying, changes, catalog, outputs):
    router.include_router(part.router, prefix="/api", tags=["app"])


@router.get("/static/report.css", include_in_schema=False)
def report_style() -> Response:
    """The reports' style sheet, which the app's builds on."""
    return Response(files("optimizer.reports").joinpath("templates/style.css").read_bytes(), media_type="text/css")
