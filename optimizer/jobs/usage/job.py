"""The `usage` job: count each skill's loads in the user's stored conversations, and find its misses."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, cast

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor, PreparedJob
from optimizer.base.text import encodable
from optimizer.clients.registry import AGENT_CLIS, ESTIMATES, open_client
from optimizer.clients.tokens import CHARS_PER_TOKEN
from optimizer.jobs.apply import description_changes
from optimizer.jobs.catalog.budget import is_offered, needed_chars
from optimizer.jobs.catalog.workspace import workspaces_of
from optimizer.jobs.settings import UsageSettings
from optimizer.jobs.usage.activity import Activity
from optimizer.jobs.usage.known import KnownSkill, KnownSkills
from optimizer.jobs.usage.misses import RequestFit, called_after, fitting, judged_locally, miss_of, suspected
from optimizer.jobs.usage.results import Period, SkillUsage, UsageResult

if TYPE_CHECKING:
    from optimizer.clients.local.client import LocalClient


def prepare(settings: UsageSettings, monitor: Monitor) -> PreparedJob:
    return PreparedJob(Usage(settings, monitor).result)


class Usage:
    """One reading of the stores. It checks the settings at once, and reads only when something is asked of it."""

    def __init__(self, settings: UsageSettings, monitor: Monitor) -> None:
        self._settings, self._monitor = settings, monitor
        if settings.project and not settings.project.is_dir():
            raise InputError(f"{settings.project} is not a folder.", "Give --project the folder that you worked in.")
        names = {spec: spec.partition(":")[0] for spec in settings.client}
        if other := next((spec for spec, name in names.items() if name not in (*AGENT_CLIS, *ESTIMATES)), None):
            raise InputError(
                f"{other} is no client that stores conversations.",
                f"Name one of {', '.join(AGENT_CLIS)}, or `local` to have a local model rank the suspected misses.",
            )
        self._clients = [name for name in AGENT_CLIS if name in names.values()] or list(AGENT_CLIS)
        self._judge = open_client(next((spec for spec, name in names.items() if name == "local"), "offline"), None, {})
        self.known = KnownSkills(settings.skills, settings.project)

    @cached_property
    def activity(self) -> Activity:
        return Activity(self.known, self._settings.since, self._settings.project).read(self._clients, self._monitor)

    @cached_property
    def fits(self) -> dict[KnownSkill, list[RequestFit]]:
        fits = fitting(self.known, self.activity)
        if self._judge.info.name != "local":
            return fits
        client = cast("LocalClient", self._judge)
        client.fetch(self._monitor, agreed=self._settings.yes)
        return judged_locally(fits, client, self._monitor)

    def result(self) -> UsageResult:
        activity, rows = self.activity, list(map(self._row, self.known.subjects))
        others = set() if self._settings.skills else activity.uses.keys() - {row.name for row in rows}
        return UsageResult(
            skills=tuple(sorted(rows, key=lambda row: (-row.automatic - row.explicit, row.name))),
            conversations=activity.conversations,
            requests=activity.requests,
            first_request=_as_time(min(map(min, activity.request_times.values()), default=None)),
            other_skills=dict(Counter({encodable(n): len(activity.uses[n]) for n in sorted(others)}).most_common()),
            unread=activity.access.unread,
            estimate=self._judge.info.estimate,
            notices=tuple(self.notices()),
        )

    def notices(self) -> Iterator[Notice]:
        yield from self.known.notices
        if not self.activity.requests:
            narrowed = self._settings.since or self._settings.project or len(self._clients) < len(AGENT_CLIS)
            next_step = "Leave out --since, --project or --client." if narrowed else "Use an agent CLI for a while."
            yield notice("no_conversations", "No stored conversation was found.", next_step)
        if self.activity.has_older:
            message = f"Suspected misses were sought only in the latest {len(self.activity.recent):,} requests."
            yield notice("only_recent_compared", message, "To reach older ones, narrow it with --project or --client.")
        if warning := getattr(self._judge, "warning", ""):
            yield notice("weak_model", warning)

    def _row(self, known: KnownSkill) -> SkillUsage:
        skill, uses = known.skill, self.activity.uses.get(known.skill.name, [])
        # A skill that is meant to load only by hand misses nothing, unless the user asks why it did not load.
        by_hand = called_after(known, self.activity) if is_offered(skill) or self._settings.skills else []
        suspects = suspected(known, self.fits[known], self.activity)
        most = self._settings.misses
        misses = [miss_of(known, turn) for turn in by_hand[:most]]
        misses += [miss_of(known, fit.turn, fit.score) for fit in suspects[: most - len(misses)]]
        return SkillUsage(
            name=skill.name,
            path=skill.folder,
            clients=tuple(name for name in AGENT_CLIS if name in known.clients),
            automatic=sum(not use.by_hand for use in uses),
            explicit=sum(use.by_hand for use in uses),
            last_used=_as_time(max((use.seconds for use in uses), default=None)),
            listing_tokens=needed_chars([skill]) // CHARS_PER_TOKEN if is_offered(skill) else 0,
            manual_only=not is_offered(skill),
            misses=tuple(misses),
            miss_counts={"invoked_by_hand": len(by_hand), "estimate": len(suspects)},
            periods=tuple(self._periods(known)),
        )

    def _periods(self, known: KnownSkill) -> Sequence[Period]:
        """The counts between one change of the description and the next."""
        found = (description_changes(c, workspaces_of(c.folder, self._settings.workspace)) for c in known.copies)
        by_time = {change.time.timestamp(): change for changes in found for change in changes}
        if not (starts := sorted(by_time)):
            return ()
        uses = self.activity.uses.get(known.skill.name, [])
        # Only the requests that could have loaded the skill count, or work elsewhere would move its rate.
        used_in = {use.place for use in uses}
        requests = Counter(
            bisect_right(starts, seconds)
            for place, times in self.activity.request_times.items()
            if place in used_in or (known.is_installed_for(place.client) and known.is_installed_in(place.folder))
            for seconds in times
        )
        loads = Counter((bisect_right(starts, use.seconds), use.by_hand) for use in uses)
        return [
            Period(
                start=change and change.time,
                change=change and ("undone" if change.undo else "applied"),
                run_dir=change and change.run_dir,
                requests=requests[number],
                automatic=loads[number, False],
                explicit=loads[number, True],
            )
            for number, change in enumerate([None, *(by_time[start] for start in starts)])
        ]


def _as_time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
