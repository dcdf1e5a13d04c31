"""The listing check of `status`: one free capture for each agent CLI, with all the skills installed together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import MeasureError
from optimizer.base.limits import OverLimit
from optimizer.base.monitor import Monitor, Progress
from optimizer.clients.protocol import AgentCli, Listing, ListingStatus
from optimizer.clients.registry import AGENT_CLIS, NAMES, facts_of, installed_clis
from optimizer.jobs.status.ranking import Ranking
from optimizer.jobs.status.results import ListingCost, ProblemCode, SkillProblem
from optimizer.skills.lint.loading import hiding_files
from optimizer.skills.model import Skill
from optimizer.trials.assembly import Assembly
from optimizer.trials.choice import open_among
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.matching import with_matching_files

_NOT_IN_FULL: Mapping[ListingStatus, tuple[ProblemCode, str]] = {
    "absent": ("will_not_load", "does not list the skill"),
    "name_only": ("listed_without_description", "shows no description"),
    "truncated": ("description_cut", "shows only part of the description"),
}


class ListingCheck:
    """A client that cannot be checked is a notice, as the rest of the status still holds."""

    def __init__(self, ranking: Ranking, monitor: Monitor) -> None:
        self.problems: dict[Path, list[SkillProblem]] = defaultdict(list)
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
        expected = [skill for skill in subjects if skill.name not in unseen and not hiding_files(skill.folder, traps)]
        for skill, problem in self._problems(spec, listing, expected):
            if ranking.explained.isdisjoint((skill.folder, name, code) for code in ("will_not_load", problem.code)):
                self.problems[skill.folder].append(problem)

    def _problems(self, spec: str, listing: Listing, skills: Sequence[Skill]) -> Iterator[tuple[Skill, SkillProblem]]:
        steps, product = self._ranking.steps, facts_of(_name(spec)).traps.product
        # A client that describes no skill at all may be set to do so, and then shorter descriptions would not help.
        shows_none = not any(listing.entries.values())
        for skill in skills:
            if (shown := describe(listing, skill)).status == "full":
                continue
            code, verb = _NOT_IN_FULL[shown.status]
            message = f"{product} {verb}. {shown.cause}"
            if shown.status == "absent" or shows_none or len(skills) == 1:
                example = skills[0] if shows_none and shown.status != "absent" else skill
                message += f" {shown.cure}"
                next_step = steps.on_skill("inspect", example.folder, "--client", spec, without=["client"])
            else:  # The skills share the room, so they must be shortened together.
                next_step = steps.on_tree("catalog", "--fit", "--client", spec, without=["client"])
            lost = round(1 - len(shown.shown) / len(skill.description), 3) if shown.status == "truncated" else 1
            yield skill, SkillProblem(code=code, message=message, next_step=next_step, weight=lost)


def _name(spec: str) -> str:
    return spec.partition(":")[0]
