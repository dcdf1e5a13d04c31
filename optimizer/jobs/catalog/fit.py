"""`--fit`: shorten descriptions until all are shown, have the clients confirm that, and judge the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import Interrupted
from optimizer.base.monitor import Progress
from optimizer.base.text import clip_at_word
from optimizer.clients.protocol import Client
from optimizer.jobs.catalog.budget import Gauge, entry_chars, needed_chars
from optimizer.jobs.catalog.queries import Route
from optimizer.jobs.catalog.results import Collision, Cut, Fit, ListingBudget, Removal, RoutingChange, Shortened
from optimizer.jobs.catalog.routing import Router, captions
from optimizer.jobs.settings import CatalogSettings
from optimizer.offline.shortening import Cuttable, best_cuts, estimated_losses, openings
from optimizer.search.results import Verdict
from optimizer.search.verdict import verdict_for
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill
from optimizer.skills.upload import without_tags
from optimizer.trials.runner import Runner, WriterFailed
from optimizer.writer.descriptions import open_writer
from optimizer.writer.protocol import UnusableReply, Writer

_TIGHTENINGS = 4
_TIGHTER = 0.95
_AFTER_HARM = "Disable some skills, so that less must be cut."
_WORTH_REWORDING = 0.1
"""The estimated loss from which a model is asked to do better than the cut, at the same length."""
_MOST_MODEL_LENGTHS = 8
"""About how many lengths below the shortest cut a model may be asked for."""
_FEWEST_CHARS = 60
"""A model is not asked to say what a skill is for in less."""
_PRICE_OF_AN_EDIT = 0.01
_STEEPNESS = 4
"""A large loss costs more than its size, or the least sum would gut one skill to spare the rest."""


@dataclass(frozen=True)
class Version:
    """A shorter description, and how much of the original's reach the offline estimate finds missing."""

    text: str
    loss: float
    whole: bool = True
    """False where it stops in mid-sentence. It then stands for what a model could write at that length."""


Menu = Mapping[str, Sequence[Version]]
"""Each skill's versions, by name."""


@dataclass(frozen=True)
class Fitter:
    runner: Runner
    settings: CatalogSettings
    skills: Sequence[Skill]
    """Those that may be shortened."""
    gauges: Sequence[Gauge]
    writer: Client
    notices: list[Notice]
    """The run's, to which it adds."""

    def fit(self, budgets: Sequence[ListingBudget], collisions: Sequence[Collision]) -> Fit:
        """`budgets` is not empty. A stated one comes first, and holds whatever the clients' are."""
        seen = [budget for budget in budgets if budget.client] or budgets
        hidden = set.intersection(*({cut.skill for cut in budget.hidden} for budget in seen))
        skills = [skill for skill in self.skills if skill.name not in hidden]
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
    def _confirmed(fit: Fit, budgets: Sequence[ListingBudget]) -> Fit:
        """A catalog may be within a stated budget and over a client's."""
        if cuts := tuple(cut for budget in budgets if budget.client for cut in budget.cut):
            return fit.model_copy(update={"status": "not_shown", "still_cut": cuts})
        return fit.model_copy(update={"confirmed_by": tuple(each.client.label for each in budgets if each.client)})

    def _can_fit(self, skills: Sequence[Skill], available: int) -> bool:
        return sum(_least_chars(skills, by_model=self.writer.info.has_model).values()) <= available

    def _shorten(
        self, skills: Sequence[Skill], available: int, budgets: Sequence[ListingBudget]
    ) -> tuple[dict[str, Version], tuple[Cut, ...]] | None:
        """The chosen versions, and who is still cut. A client may count otherwise, so its budget can be tightened."""
        menu = self._menu(skills, available)
        originals = {skill.name: skill.description for skill in skills}
        hidden = {(each.client.label, cut.skill) for each in budgets if each.client for cut in each.hidden}
        found = None
        for attempt in range(1 if self.settings.budget else _TIGHTENINGS):
            if (chosen := least_loss(menu, originals, int(available * _TIGHTER**attempt))) is None:
                break
            shorter = [s.with_description(chosen[s.name].text) if s.name in chosen else s for s in self.skills]
            cuts = ((gauge.client.info.label, cut) for gauge in self.gauges for cut in gauge.cuts(shorter))
            found = chosen, tuple(cut for label, cut in cuts if (label, cut.skill) not in hidden)
            if not found[1]:
                break
        return found

    def _menu(self, skills: Sequence[Skill], available: int) -> Menu:
        """Whole versions only. A model rewords the chosen ones that lose much, and those that no cut can reach."""
        runner, has_model = self.runner, self.writer.info.has_model
        by_model = has_model and sum(_least_chars(skills, by_model=False).values()) > available
        menu = {}
        for done, skill in enumerate(skills):
            if runner.monitor.cancelled.is_set():
                raise Interrupted
            runner.monitor.progress(Progress(phase="Finding shorter versions", done=done, total=len(skills)))
            menu[skill.name] = versions(skill, self.settings.seed, by_model=by_model)
        originals = {skill.name: skill.description for skill in skills}
        if has_model and (chosen := least_loss(menu, originals, available)):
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


def judge_fit(fit: Fit, router: Router, routes: Sequence[Route]) -> tuple[Verdict, list[Notice]]:
    """The verdict on the shorter descriptions, and the reason for it. No query chose them, so all of them judge."""
    if fit.status != "fits" or not fit.shortened:
        return "kept", []
    changes = [each for each in fit.comparisons if each.after.client.paid]
    if not changes or router.errors:
        return "draft", []
    owned = {each.skill: {route.query.caption for route in routes if route.label(each.skill)} for each in fit.shortened}
    if harm := next(filter(None, (_harm(each, owned, set(each.broke)) for each in changes)), None):
        return "kept", [notice("fit_harms", f"With the shorter descriptions, {harm}.", _AFTER_HARM)]
    for change in changes:
        unknown = set(captions(router.compare([change.before], [change.after], routes).unknown))
        if _harm(change, owned, {*change.broke, *unknown}):
            message = "The queries with no known outcome could show that the shorter descriptions route worse."
            next_step = "Fix what made those trials fail, and run the same command again."
            return "draft", [notice("fit_undecided", message, next_step, sorted(unknown))]
    if unchecked := [name for name, texts in owned.items() if not texts]:
        message = "Some shortened skills have no query of their own, so only the offline estimate has checked them."
        next_step = "Read their cuts, or draft queries with `optimize-description queries SKILL --draft 20`."
        return "draft", [notice("no_own_queries", message, next_step, unchecked)]
    comparison = router.compare([each.before for each in changes], [each.after for each in changes], routes)
    return verdict_for(comparison.p_value), []


def _harm(change: RoutingChange, owned: Mapping[str, set[str]], broken: set[str]) -> str | None:
    """What speaks against a change, if it breaks these queries. `owned` has each shortened skill's own."""
    fixed, client = set(change.mended), change.after.client.label
    if broken and len(broken) >= len(fixed):
        return f"{client} routes {len(broken)} of the queries worse and {len(fixed) or 'none'} better"
    if losers := [name for name, texts in owned.items() if len(texts & broken) > len(texts & fixed)]:
        return f"{client} routes the queries of {', '.join(losers)} worse"
    return None


def shortest_text(skill: Skill, *, by_model: bool) -> str:
    """The least that a description can come to. Unlike its versions, it takes no search to find."""
    source = without_tags(skill).description
    cuttable = Cuttable.of(source)
    text = min(skill.description, cuttable.without(cuttable.spans), *openings(source), key=len)
    return clip_at_word(text, _FEWEST_CHARS) if by_model else text


def versions(skill: Skill, seed: int, *, by_model: bool) -> list[Version]:
    """The description, and what is left of it as clauses or its end go. No query takes part, so all can judge."""
    source = without_tags(skill)
    shortest = shortest_text(skill, by_model=False)
    texts = dict.fromkeys([*best_cuts(source, (), seed), *openings(source.description), shortest], True)
    if by_model:
        for chars in range(_FEWEST_CHARS, len(shortest), max(len(shortest) // _MOST_MODEL_LENGTHS, _FEWEST_CHARS // 3)):
            texts.setdefault(clip_at_word(shortest, chars), False)
    texts.pop(skill.description, None)
    losses = estimated_losses(skill, (), list(texts))
    menu = [Version(skill.description, 0)]
    menu += [Version(text, loss, whole) for (text, whole), loss in zip(texts.items(), losses, strict=True)]
    return [each for each in menu if len(each.text) <= MAX_DESCRIPTION_CHARS] or menu[:1]


def reworded(skill: Skill, version: Version, writer: Writer) -> Version | None:
    """A model's wording of a version, no longer than it. None where the model gives none that can be used."""
    try:
        text = writer.repair(without_tags(skill), version.text, len(version.text))
    except UnusableReply:
        return None
    return Version(text, estimated_losses(skill, (), [text])[0])


def least_loss(menu: Menu, originals: Mapping[str, str], available: int) -> dict[str, Version] | None:
    """One version of each skill, within the budget. None where no choice fits.

    It is a multiple-choice knapsack, which an integer program solves exactly where a sampler could only come near.
    """
    import numpy as np
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import csr_array

    if sum(min(entry_chars(name, each.text) for each in options) for name, options in menu.items()) > available:
        return None
    flat = [(row, name, each) for row, (name, options) in enumerate(menu.items()) for each in options]
    costs = [v.loss + _STEEPNESS * v.loss**2 + _PRICE_OF_AN_EDIT * (v.text != originals[name]) for _, name, v in flat]
    chars = np.array([[entry_chars(name, each.text) for _, name, each in flat]])
    one_each = csr_array((np.ones(len(flat)), ([row for row, _, _ in flat], range(len(flat)))))
    constraints = [LinearConstraint(one_each, 1, 1), LinearConstraint(chars, 0, available)]
    solved = milp(costs, constraints=constraints, integrality=1, bounds=Bounds(0, 1))
    return {name: each for (_, name, each), taken in zip(flat, solved.x, strict=True) if taken > 0.5}
