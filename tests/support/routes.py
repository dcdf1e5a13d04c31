"""The routes that `catalog` takes from one file."""

from pathlib import Path

from optimizer.queries.load import load_catalog_queries
from optimizer.skills.model import Skill


def load_routes(file, report=lambda notice: None):
    skills = [Skill(Path("/no-such-folder", name), name, "", "", {}, "") for name in ("first-skill", "second-skill")]
    found, routes = load_catalog_queries(skills, [file])
    for notice in found.notices:
        report(notice)
    return routes
