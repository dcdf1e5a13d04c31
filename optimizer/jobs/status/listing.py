"""The listing check of `status`: one free capture for each agent CLI, with all the skills installed together."""

from collections import defaultdict
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import MeasureError
from optimizer.base.limits import OverLimit
from optimizer.base.monitor import Monitor, Progress
from optimizer.clients.protocol import AgentCli
from optimizer.clients.registry import AGENT_CLIS, NAMES, facts_of, installed_clis
from optimizer.jobs.status.ranking import Ranking
from optimizer.jobs.status.results import ListingCost, Problem
from optimizer.skills.lint.loading import hiding_files
from optimizer.skills.model import Skill
from optimizer.trials.assembly import Assembly
from optimizer.trials.choice import open_among
from optimizer.trials.listing import Shown, capture_listing, describe
from optimizer.trials.matching import with_matching_files


class ListingCheck:
    """A client that cannot be checked is a notice, as the rest of the status still holds."""

    def __init__(self, ranking: Ranking, monitor: Monitor) -> None:
        self.problems: dict[Path, list[Problem]] = defaultdict(list)
        self.costs: list[ListingCost] = []
        self.notices: list[Notice] = []
        self._ranking, self._monitor = ranking, monitor

    def run(self) -> None:
        settings = self._ranking.settings
        others = set(NAMES) - set(AGENT_CLIS)
        specs = [spec for spec in dict.fromkeys(settings.client or installed_clis()) if _name(spec) not in others]
        if not specs:
            cause = "--client names no agent CLI" if settings.client else "No agent CLI is installed"
            self.notices.append(notice("listing_unchecked", f"{cause}, so no listing was checked."))
            return
        several = len(settings.client or specs) > 1
        for done, spec in enumerate(specs):
            self._monitor.progress(Progress(phase="Reading listings", done=done, total=len(specs)))
            try:
                client = open_among(spec, None if several else settings.model, settings, several=several)
                assert isinstance(client, AgentCli)
                self._check(client, spec)
            except (MeasureError, OverLimit) as error:
                message = f"The listing of {spec} was not checked. {error.message}"
                self.notices.append(notice("listing_unchecked", message, error.next_step))
        self._monitor.progress(Progress(phase="Reading listings", done=len(specs), total=len(specs)))

    def _check(self, client: AgentCli, spec: str) -> None:
        ranking, name = self._ranking, client.info.name
        if not (own := [skill for skill in ranking.offered if name in ranking.clients_of(skill.folder)]):
            return
        assembly = Assembly(own, ranking.settings, [name])
        subjects = [member.skill for member in assembly.found.all if member.is_subject]
        setup, _ = with_matching_files(assembly.set_up()[0], subjects)
        listing = capture_listing(client, setup, timeout=ranking.settings.timeout, cancelled=self._monitor.cancelled)
        self.costs.append(ListingCost.of(client.info.label, len(listing.entries), listing.chars))
        traps, unseen = facts_of(name).traps, setup.layout(client).unseen
        for skill in subjects:
            shown = describe(listing, skill)
            if shown.status == "full" or skill.name in unseen or hiding_files(skill.folder, traps):
                continue
            problem = self._problem(spec, skill, shown)
            if ranking.explained.isdisjoint((skill.folder, name, code) for code in ("will_not_load", problem.code)):
                self.problems[skill.folder].append(problem)

    def _problem(self, spec: str, skill: Skill, shown: Shown) -> Problem:
        steps, product = self._ranking.steps, facts_of(_name(spec)).traps.product
        next_step = steps.on_skill("inspect", skill.folder, "--client", spec, without=["client"])
        if shown.status == "absent":
            message = f"{product} does not list it. {shown.cause}"
            return Problem(code="will_not_load", message=message, next_step=next_step, weight=1)
        if len(self._ranking.offered) > 1:  # The skills share the room, so they must be shortened together.
            next_step = steps.on_tree("catalog", "--fit", "--client", spec, without=["client"])
        if shown.status == "name_only":
            message = f"{product} does not show its description. {shown.cause}"
            return Problem(code="listed_without_description", message=message, next_step=next_step, weight=1)
        message = f"{product} shows only part of its description. {shown.cause}"
        lost = 1 - len(shown.shown) / len(skill.description)
        return Problem(code="description_cut", message=message, next_step=next_step, weight=round(lost, 3))


def _name(spec: str) -> str:
    return spec.partition(":")[0]
