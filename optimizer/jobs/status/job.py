"""The `status` job: rank skills by what to fix first. It spends nothing, and writes nothing."""

from collections.abc import Sequence

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor, PreparedJob
from optimizer.jobs.catalog.budget import needed_chars
from optimizer.jobs.settings import StatusSettings
from optimizer.jobs.status.listing import ListingCheck
from optimizer.jobs.status.loading import count_by_rule
from optimizer.jobs.status.ranking import Ranking
from optimizer.jobs.status.results import ListingCost, StatusResult
from optimizer.skills.discover import find_skills
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.trials.installed import installed_skills, none_installed


def prepare(settings: StatusSettings, monitor: Monitor) -> PreparedJob:
    return PreparedJob(lambda: status(settings, monitor))


def status(settings: StatusSettings, monitor: Monitor) -> StatusResult:
    """A broken skill, trigger set or stored result is reported. Only paths that hold no skill raise `InputError`."""
    installed = {} if settings.paths else installed_skills()
    if not (settings.paths or installed):
        raise none_installed()
    found = find_skills(settings.paths or list(installed), settings.exclusion)
    if not found.skills and not found.broken:
        where = ", ".join(map(str, settings.paths))
        raise InputError(f"There is no {SKILL_FILE} in {where}.", "Give a skill, or a folder that holds skills.")
    ranking = Ranking(found, settings, {folder.resolve(): clients for folder, clients in installed.items()})
    listing = ListingCheck(ranking, monitor)
    if settings.listing and ranking.offered:
        listing.run()
    return StatusResult(
        skills=tuple(ranking.rows(listing.problems)),
        pairs=len(ranking.pairs),
        lint=count_by_rule(ranking.other_findings),
        listings=(_full_cost(ranking.offered), *listing.costs),
        commands={
            job: ranking.steps.on_tree(job) for job in (("lint", "catalog", "eval") if settings.paths else ("catalog",))
        },
        notices=(*found.notices, *ranking.notices, *listing.notices),
        top=settings.top,
    )


def _full_cost(skills: Sequence[Skill]) -> ListingCost:
    """A client lists one skill of each name."""
    listed = {skill.name: skill for skill in skills}.values()
    return ListingCost.of(None, len(listed), needed_chars(listed))
