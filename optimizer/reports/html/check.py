"""The page of a `check`."""

from typing import get_args

from optimizer.jobs.check.results import CheckResult, Status
from optimizer.reports import checks
from optimizer.reports.html.page import render_page


def render(result: CheckResult) -> str:
    skills = sorted(result.skills, key=lambda skill: get_args(Status).index(skill.status))
    return render_page("check.html", result=result, skills=skills, checks=checks)
