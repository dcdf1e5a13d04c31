"""The room that a listing has for a catalog, and who is cut. Looking at a client's listing costs nothing."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from optimizer.base.errors import MeasureError
from optimizer.base.monitor import Monitor, Progress
from optimizer.clients.protocol import AgentCli, Listing
from optimizer.clients.registry import frontmatter_traps
from optimizer.jobs.catalog.results import Cut, ListingBudget
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.setup import Setup

_TIMEOUT = 120
_STUB_CHARS = 12
_PRECISION = 0.01
_FINEST_CHARS = 16


def entry_chars(name: str, description: str) -> int:
    return len(f"- {name}: {description}\n")


def needed_chars(skills: Iterable[Skill]) -> int:
    return sum(entry_chars(skill.name, skill.description) for skill in skills)


def is_offered(skill: Skill) -> bool:
    return not any(traps.hiding_flag(skill.fields) for traps in frontmatter_traps())


def stated_budget(skills: Sequence[Skill], available: int) -> ListingBudget:
    """With no client to ask, each skill in turn keeps its description if there is still room for it."""
    offered = list(filter(is_offered, skills))
    left = available - sum(len(f"- {skill.name}\n") for skill in offered)
    cut = []
    for skill in offered:
        if (chars := len(f": {skill.description}")) <= left:
            left -= chars
        else:
            cut.append(Cut(skill=skill.name, status="name_only"))
    cause = "It sets disable-model-invocation."
    hidden = tuple(Cut(skill=skill.name, status="absent", cause=cause) for skill in skills if not is_offered(skill))
    return ListingBudget(client=None, needed=needed_chars(offered), available=available, cut=tuple(cut), hidden=hidden)


class NothingShown(MeasureError):
    """The client would not show even one short description."""


@dataclass(frozen=True)
class Gauge:
    """Learns a client's budget by showing it listings of chosen sizes, so it needs no knowledge of its rules."""

    client: AgentCli
    around: Setup
    """The catalog's set-up without the catalog's own skills. What it has takes up room too."""
    monitor: Monitor

    def cuts(self, skills: Sequence[Skill]) -> list[Cut]:
        """The skills that are not shown in full, when these are installed."""
        return _cuts(self._listing(skills), skills)

    def budget(self, skills: Sequence[Skill]) -> ListingBudget:
        cuts = self.cuts(skills)
        hidden = self._hidden(skills, {cut.skill for cut in cuts}) if cuts else set()
        offered = [skill for skill in skills if skill.name not in hidden]
        return ListingBudget(
            client=self.client.info,
            needed=needed_chars(offered),
            available=self._available(offered) if len(cuts) > len(hidden) else None,
            cut=tuple(cut for cut in cuts if cut.skill not in hidden),
            hidden=tuple(cut for cut in cuts if cut.skill in hidden),
        )

    def _hidden(self, skills: Sequence[Skill], cut: Collection[str]) -> set[str]:
        """Those that more room would not help: with every description a stub, they are left out or misread."""
        stubs = [_clipped(skill, _STUB_CHARS) for skill in skills]
        listing = self._listing(stubs)
        if not any(listing.entries.values()):
            return set()
        return {
            each.skill for each in _cuts(listing, stubs) if each.skill in cut and listing.entries.get(each.skill) != ""
        }

    def _available(self, skills: Sequence[Skill]) -> int:
        """The largest listing that is shown whole, with the client's own skills no more cut than beside one stub."""
        stub = _clipped(skills[0], _STUB_CHARS)
        least = self._listing([stub])
        if (shown := describe(least, stub)).status != "full":
            message = f"{self.client.info.label} would not show even one short description. {shown.cause}"
            raise NothingShown(f"{message} No trial was paid for.", shown.cure)
        own = {name: len(text) for name, text in least.entries.items() if name != stub.name}
        low, high, steps = needed_chars([stub]), needed_chars(skills), 0
        while (gap := high - low) > (fine := max(_FINEST_CHARS, int(_PRECISION * low))):
            total = steps + (gap // fine).bit_length()
            self.monitor.progress(Progress(phase="Finding the listing budget", done=steps, total=total))
            middle, steps = (low + high) // 2, steps + 1
            sized = _sized(skills, middle)
            listing = self._listing(sized)
            whole = not _cuts(listing, sized) and all(len(listing.entries.get(n, "")) >= own[n] for n in own)
            low, high = (middle, high) if whole else (low, middle)
        return low

    def _listing(self, skills: Sequence[Skill]) -> Listing:
        setup = replace(self.around, skills=(*self.around.skills, *skills))
        return capture_listing(self.client, setup, timeout=_TIMEOUT, cancelled=self.monitor.cancelled)


def _cuts(listing: Listing, skills: Sequence[Skill]) -> list[Cut]:
    seen = ((skill, describe(listing, skill)) for skill in skills)
    return [
        Cut(skill=skill.name, status=shown.status, cause=shown.cause) for skill, shown in seen if shown.status != "full"
    ]


def _clipped(skill: Skill, chars: int) -> Skill:
    return replace(skill, description=" ".join(skill.description.split())[:chars].rstrip())


def _sized(skills: Sequence[Skill], chars: int) -> list[Skill]:
    """The catalog in at most this many characters: each description cut by the same share, or else fewer skills."""
    stubs = [_clipped(skill, _STUB_CHARS) for skill in skills]
    if (spare := chars - needed_chars(stubs)) < 0:
        totals = accumulate(needed_chars([stub]) for stub in stubs)
        return [stub for stub, total in zip(stubs, totals, strict=True) if total <= chars]
    wants = [max(min(len(skill.description), MAX_DESCRIPTION_CHARS) - _STUB_CHARS, 0) for skill in skills]
    share = min(spare / max(sum(wants), 1), 1)
    ends = [int(total * share) for total in accumulate(wants, initial=0)]
    return [
        _clipped(skill, _STUB_CHARS + end - start) for skill, (start, end) in zip(skills, pairwise(ends), strict=True)
    ]
