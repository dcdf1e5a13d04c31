"""`--fit`: shorten descriptions until all are shown, have the clients confirm it, and measure the result."""

from collections.abc import Sequence
from dataclasses import dataclass

from optimizer.base.documents import Notice
from optimizer.base.errors import Interrupted
from optimizer.base.monitor import Progress
from optimizer.clients.protocol import Client
from optimizer.jobs.catalog.budget import Gauge, entry_chars, needed_chars
from optimizer.jobs.catalog.results import Budget, Collision, Comparison, Cut, Fit, Removal, Routing, Shortened
from optimizer.jobs.catalog.router import Router
from optimizer.jobs.catalog.routes import Route
from optimizer.jobs.catalog.routing import compare
from optimizer.jobs.catalog.shortening import Menu, Version, least_loss, reworded, shortest_text, versions
from optimizer.jobs.settings import CatalogSettings
from optimizer.scoring import paired
from optimizer.search.outcome import Verdict
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner, WriterFailed
from optimizer.trials.setup import Setup
from optimizer.writer.descriptions import open_writer

_TIGHTENINGS = 4
_TIGHTER = 0.95
_WORTH_REWORDING = 0.1
"""The estimated loss from which a model is asked to do better than the cut, at the same length."""


@dataclass(frozen=True)
class Fitter:
    runner: Runner
    settings: CatalogSettings
    stage: Setup
    gauges: Sequence[Gauge]
    writer: Client
    notices: list[Notice]
    """The run's, to which it adds."""

    def fit(self, budgets: Sequence[Budget], collisions: Sequence[Collision]) -> Fit:
        """`budgets` is not empty. A stated one comes first, and holds whatever the clients' are."""
        seen = [budget for budget in budgets if budget.client] or budgets
        hidden = set.intersection(*({cut.skill for cut in budget.hidden} for budget in seen))
        skills = [skill for skill in self.stage.skills if skill.name not in hidden]
        stated = self.settings.budget
        available = stated or min((each.available for each in budgets if each.available), default=None)
        needed = needed_chars(skills)
        if available is None or (stated and needed <= stated):
            return self._confirmed(Fit(status="already_fits", available=available, needed=needed, after=needed), seen)
        texts = self._shorten(skills, available, budgets) if self._can_fit(skills, available) else None
        if texts is None:
            return self._cannot_fit(skills, available, collisions)
        chosen, still_cut = texts
        shortened = tuple(
            Shortened(skill=skill.name, before=skill.description, after=new.text, loss=round(new.loss, 3))
            for skill in skills
            if (new := chosen[skill.name]).text != skill.description
        )
        return Fit(
            status="not_shown" if still_cut else "fits",
            available=available,
            needed=needed,
            after=sum(entry_chars(name, version.text) for name, version in chosen.items()),
            shortened=shortened,
            confirmed_by=() if still_cut else tuple(gauge.client.info.label for gauge in self.gauges),
            still_cut=still_cut,
        )

    @staticmethod
    def _confirmed(fit: Fit, budgets: Sequence[Budget]) -> Fit:
        """A catalog may be within a stated budget and over a client's."""
        if cuts := tuple(cut for budget in budgets if budget.client for cut in budget.cut):
            return fit.model_copy(update={"status": "not_shown", "still_cut": cuts})
        return fit.model_copy(update={"confirmed_by": tuple(each.client.label for each in budgets if each.client)})

    def _can_fit(self, skills: Sequence[Skill], available: int) -> bool:
        return sum(_least_chars(skills, by_model=self.writer.info.paid).values()) <= available

    def _shorten(
        self, skills: Sequence[Skill], available: int, budgets: Sequence[Budget]
    ) -> tuple[dict[str, Version], tuple[Cut, ...]] | None:
        """The chosen versions, and who is still cut. A client may count otherwise, so its budget can be tightened."""
        menu = self._menu(skills, available)
        originals = {skill.name: skill.description for skill in skills}
        hidden = {(each.client.label, cut.skill) for each in budgets if each.client for cut in each.hidden}
        found = None
        for attempt in range(1 if self.settings.budget else _TIGHTENINGS):
            if (chosen := least_loss(menu, originals, int(available * _TIGHTER**attempt))) is None:
                break
            stage = self.stage.with_descriptions({name: version.text for name, version in chosen.items()})
            cuts = ((gauge.client.info.label, cut) for gauge in self.gauges for cut in gauge.cuts(stage.skills))
            found = chosen, tuple(cut for label, cut in cuts if (label, cut.skill) not in hidden)
            if not found[1]:
                break
        return found

    def _menu(self, skills: Sequence[Skill], available: int) -> Menu:
        """Whole versions only. A model rewords the chosen ones that lose much, and those that no cut can reach."""
        runner, paid = self.runner, self.writer.info.paid
        by_model = paid and sum(_least_chars(skills, by_model=False).values()) > available
        menu = {}
        for done, skill in enumerate(skills):
            if runner.monitor.cancelled.is_set():
                raise Interrupted
            runner.monitor.progress(Progress(phase="Finding shorter versions", done=done, total=len(skills)))
            menu[skill.name] = versions(skill, self.settings.seed, by_model=by_model)
        originals = {skill.name: skill.description for skill in skills}
        if paid and (chosen := least_loss(menu, originals, available)):
            writer = open_writer(self.writer, runner)
            asked = [s for s in skills if not chosen[s.name].whole or chosen[s.name].loss >= _WORTH_REWORDING]
            try:
                replies = runner.map(lambda skill: reworded(skill, chosen[skill.name], writer), asked, "Rewording")
            except WriterFailed as error:
                message = f"The descriptions were only cut, and not reworded. {error.message}"
                self.notices.append(Notice(code="writer_failed", message=message, next_step=error.next_step))
            else:
                for skill, version in zip(asked, replies, strict=True):
                    menu[skill.name] += [version] if version else []
        return {name: [version for version in options if version.whole] for name, options in menu.items()}

    def _cannot_fit(self, skills: Sequence[Skill], available: int, collisions: Sequence[Collision]) -> Fit:
        """Twins go first, as the catalog loses least by them; then the largest, so that the fewest have to."""
        chars = _least_chars(skills, by_model=False)
        twins: dict[str, str] = {}
        for pair in collisions:
            if (pair.merge or pair.kind == "near_copy") and len(set(pair.skills) & (chars.keys() - twins.keys())) == 2:
                kept, dropped = sorted(pair.skills, key=lambda name: (name not in twins.values(), chars[name]))
                twins |= {} if dropped in twins.values() else {dropped: kept}
        over, remove = sum(chars.values()) - available, []
        for name in sorted(chars, key=lambda name: (name not in twins, -chars[name])):
            if over > 0:
                over -= chars[name]
                remove.append(Removal(skill=name, chars=chars[name], merge_with=twins.get(name)))
        needed, least = needed_chars(skills), sum(chars.values())
        return Fit(status="cannot_fit", available=available, needed=needed, after=least, remove=tuple(remove))


def _least_chars(skills: Sequence[Skill], *, by_model: bool) -> dict[str, int]:
    return {skill.name: entry_chars(skill.name, shortest_text(skill, by_model=by_model)) for skill in skills}


def measured(fit: Fit, router: Router, stage: Setup, before: Sequence[Routing]) -> Fit:
    """The fit, with the routing of its texts beside that of the originals."""
    if fit.status != "fits" or router.errors:
        return fit
    shorter = stage.with_descriptions({each.skill: each.after for each in fit.shortened})
    after = router.route(shorter, "Routing the shorter descriptions")
    return fit.model_copy(update={"comparisons": tuple(map(compare, before, after))})


def fit_verdict(fit: Fit, routes: Sequence[Route]) -> Verdict:
    """No query chose the texts, so all of them judge."""
    if fit.status != "fits" or not fit.shortened:
        return "kept"
    paid = [each for each in fit.comparisons if each.after.client.paid]
    if not paid or any(each.before.error or each.after.error for each in paid):
        return "draft"
    if any(len(each.broke) > len(each.mended) for each in paid):
        return "kept"
    changes = paired.by_group(pair for each in paid for pair in _changes(each, routes))
    return "confirmed" if paired.p_value(changes) <= paired.ALPHA else "likely"


def _changes(comparison: Comparison, routes: Sequence[Route]) -> list[paired.GroupChange]:
    change = dict.fromkeys(comparison.mended, 1) | dict.fromkeys(comparison.broke, -1)
    return [
        paired.GroupChange(each.query.group or each.query.key, 1, change.get(each.query.text, 0)) for each in routes
    ]
