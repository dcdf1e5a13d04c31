"""Draft labelled queries with a model: for a trigger set, a round of a search, or the boundary between two skills.

Every draft goes the same way. It is written, screened, labelled again without its first label, and given a group.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from optimizer.base.monitor import Progress
from optimizer.base.words import plain
from optimizer.clients.local.client import LocalClient
from optimizer.clients.protocol import Client
from optimizer.queries.fixtures import folder_for, write_files
from optimizer.queries.grouping import AUTO_PREFIX, already_used, group_queries
from optimizer.queries.model import Query
from optimizer.skills.model import Skill
from optimizer.trials.needs import missing_files
from optimizer.trials.plan import Workload
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup
from optimizer.writer import draft_prompts, local_drafts
from optimizer.writer.draft_brief import NO, YES, DraftBrief, DraftedRow, as_label
from optimizer.writer.draft_files import may_bring, paths_to_show
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.protocol import TrainResult, UnusableReply
from optimizer.writer.replies import Refused

USUAL_COUNT = 20
"""How many queries one call is asked for, and how many are drafted when the user gives no number."""

CALLS_A_BATCH = 2
"""One writes the drafts, and one labels them again."""
_SPARE_BATCHES = 2
_SPARE_SHARE = 0.2
"""A set is asked for with this many more, since some drafts are dropped."""
_MAX_GROUP = 3
_MIN_GROUPS = 2
"""Each label needs one group for train and one to hold out."""

_DOUBTED = "whose label a second labelling did not confirm"
_LACKS_A_FILE = "that named a file which a trial would not have"
_BAD_FILE = "with a file that a trial may not be given"


@dataclass(frozen=True)
class DraftRound:
    queries: tuple[Query, ...] = ()
    """They are unreviewed, and have groups but no sides."""
    dropped: int = 0
    """How many more were written, and dropped because the second labelling disagreed or was unsure."""


@dataclass(frozen=True)
class Drafter:
    """Drafts queries for a skill. It writes only to the workspace, which gets the files that drafts bring."""

    skill: Skill
    """The skill with its author's description."""
    writer: Client
    runner: Runner
    setup: Setup
    """It gives the neighbours, and the files that a draft may name."""
    language: str | None = None

    def round(
        self,
        number: int,
        should: int,
        should_not: int,
        *,
        failures: Sequence[TrainResult] = (),
        train: Sequence[Query] = (),
        known: Sequence[Query] = (),
        rival: Skill | None = None,
    ) -> DraftRound:
        """One batch for a search, which may be smaller than was asked for, or empty. An unusable reply gives none.

        The model is shown `failures` and `train`. `known` serves only to drop repeats and paraphrases, and nothing of
        it reaches a prompt. With a `rival`, it writes only the `should` queries, as `for_boundary` does.
        """
        if not (wanted := +Counter(self._halves(rival, should) if rival else {YES: should, NO: should_not})):
            return DraftRound()
        steering = [each for each in failures if rival or (YES if each.should_trigger else NO) in wanted]
        steering.sort(key=lambda each: not each.real)  # A prompt has room for only the first few.
        shown = {each.query for each in steering}
        covered = [query.text for query in reversed(train) if query.text not in shown]
        drafts = _Drafts(self, [self.skill, *filter(None, [rival])], wanted, [*known, *train], fresh=True)
        try:
            drafts.try_once(replace(drafts.brief(number, wanted, covered), failures=steering, insist=False))
        except UnusableReply as error:
            self.runner.monitor.note(f"This round of drafting gave no queries. {error.message}")
        return drafts.finish()

    def for_set(self, count: int, known: Sequence[Query] = (), *, fresh: bool = False) -> DraftRound:
        """Up to `count` queries that even out the labels of `known`, and repeat none of its queries.

        Raises `UnusableReply` if the drafts and `known` together have too few groups to be split, though `count`
        allowed enough. With `fresh`, the drafts are a set of their own, and none is a paraphrase of a known query.
        The model never sees the text of a known query.
        """
        kept = () if fresh else known
        positives = sum(query.should_trigger for query in kept)
        share = min(max((len(kept) + count + 1) // 2 - positives, 0), count)
        return _Drafts(self, [self.skill], {YES: share, NO: count - share}, known, fresh).fill()

    def for_boundary(self, rival: Skill, count: int) -> DraftRound:
        """Up to `count` queries near the line between this skill and a rival, half with each as `expected_skill`."""
        return _Drafts(self, [self.skill, rival], self._halves(rival, count)).fill()

    def _halves(self, rival: Skill, count: int) -> dict[str, int]:
        return {as_label(self.skill.name): count - count // 2, as_label(rival.name): count // 2}


def draft_workload(writer: Client, count: int) -> Workload:
    """For the plan: the writer calls of `Drafter.for_set` or `for_boundary`."""
    batches = math.ceil(count / USUAL_COUNT)
    most = (batches + _SPARE_BATCHES) * CALLS_A_BATCH * MAX_TRIES
    return Workload(writer, "complete", batches * CALLS_A_BATCH, most)


@dataclass
class _Drafts:
    """The queries that are wanted, and the drafts that have been taken or dropped so far."""

    drafter: Drafter
    skills: Sequence[Skill]
    quotas: Mapping[str, int]
    """How many are wanted of each label."""
    known: Sequence[Query] = ()
    fresh: bool = False
    """Whether the drafts must stand apart from `known`: no paraphrase of it, and no group in common."""
    taken: list[DraftedRow] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)
    """Why each other draft was dropped, by its plain text."""

    def brief(self, number: int, wanted: Mapping[str, int], covered: Sequence[str]) -> DraftBrief:
        setup = self.drafter.setup
        return DraftBrief(
            self.skills,
            wanted,
            number,
            self.drafter.language,
            neighbours=[other for other in setup.skills if all(other.name != each.name for each in self.skills)],
            covered=covered,
            paths=paths_to_show(self.skills, setup, number),
            has_project=setup.project is not None,
        )

    def try_once(self, brief: DraftBrief) -> None:
        """Take what one batch gives. A repeat is no reason to ask again, since that would tell the model of `known`."""
        self._take(self._new(self._write(brief), brief.wanted), brief)

    def fill(self) -> DraftRound:
        """Ask in a few batches, because a model seldom gives all that it is asked for at once."""
        count, runner, numbers = sum(self.quotas.values()), self.drafter.runner, itertools.count(1)
        tries = math.ceil(count / USUAL_COUNT) + _SPARE_BATCHES
        while tries and self._left():
            runner.monitor.progress(Progress(phase="Drafting queries", done=len(self.taken), total=count))
            taken, recalled = len(self.taken), runner.recalled_replies
            try:
                self._top_up(next(numbers))
            except UnusableReply:
                if not self.taken:
                    raise
                break
            # A batch that an earlier run made, and that adds nothing, has failed before. So it does not count.
            if len(self.taken) > taken or runner.recalled_replies == recalled:
                tries -= 1
        runner.monitor.progress(Progress(phase="Drafting queries", done=count, total=count))
        drafts = self.finish()
        self._require_groups(drafts.queries)
        return drafts

    def finish(self) -> DraftRound:
        """Write the drafts' files, and say what was dropped."""
        runner, reasons = self.drafter.runner, Counter(self.dropped.values())
        if reasons:
            said = "; ".join(f"{count} {reason}" for reason, count in reasons.items())
            runner.monitor.note(f"Kept {len(self.taken)} of the drafted queries, and dropped {said}.")
        for row in self.taken:
            if row.files:
                runner.workspace.create()
                write_files(row.contents, runner.workspace.folder)
        return DraftRound(self._grouped(), reasons[_DOUBTED])

    def _top_up(self, number: int) -> None:
        left = self._left()
        scale = min(USUAL_COUNT / left.total(), 1) * (1 + _SPARE_SHARE)
        brief = self.brief(number, {label: math.ceil(count * scale) for label, count in left.items()}, self._covered())
        rows = self._new(self._write(brief), brief.wanted)
        try:
            self._take(rows, brief)
        except UnusableReply as error:
            # Unlike a search's drafts, these are saved for the user to review, so they are still worth having.
            self.drafter.runner.monitor.note(f"The drafts could not be labelled again, so review them. {error.message}")
            self.taken += _within(rows, left)

    def _write(self, brief: DraftBrief) -> list[DraftedRow]:
        writer, runner = self.drafter.writer, self.drafter.runner
        if isinstance(writer, LocalClient):
            return self._sound(local_drafts.write_rows(brief, writer, runner))

        def read(rows: Sequence[DraftedRow]) -> list[DraftedRow]:
            if sound := self._sound(rows):
                return sound
            raise Refused(f"holds only requests {self._fault(rows[0])}")

        return draft_prompts.write_rows(brief, writer, runner, read)

    def _sound(self, rows: Sequence[DraftedRow]) -> list[DraftedRow]:
        """The rows that a trial can be run for. The others are recorded as dropped."""
        faults = [self._fault(row) for row in rows]
        self.dropped |= {plain(row.query): fault for row, fault in zip(rows, faults, strict=True) if fault}
        return [row for row, fault in zip(rows, faults, strict=True) if not fault]

    def _fault(self, row: DraftedRow) -> str | None:
        if not may_bring(row.contents, self.drafter.setup):
            return _BAD_FILE
        return _LACKS_A_FILE if missing_files(self._query(row), self.drafter.setup) else None

    def _new(self, rows: Sequence[DraftedRow], wanted: Mapping[str, int]) -> list[DraftedRow]:
        """The rows that repeat nothing, up to the number wanted of each label."""
        seen = {plain(query.turns[0]) for query in self.known} | {plain(row.query) for row in self.taken}
        seen |= {text for text, reason in self.dropped.items() if reason == _DOUBTED}
        if self.fresh:
            seen |= {plain(query.text) for query in already_used(list(map(self._query, rows)), self.known)}
        new: dict[str, DraftedRow] = {}
        for row in rows:
            if plain(row.query) not in seen:
                new.setdefault(plain(row.query), row)
        return _within(new.values(), wanted)

    def _take(self, rows: Sequence[DraftedRow], brief: DraftBrief) -> None:
        """Take the rows that get the same label a second time."""
        writer, runner = self.drafter.writer, self.drafter.runner
        if not rows:
            return
        if isinstance(writer, LocalClient):
            labels = local_drafts.label_rows(rows, brief, writer, runner)
        else:
            labels = draft_prompts.label_rows(rows, brief, writer, runner)
        agreed = [row for row, label in zip(rows, labels, strict=True) if label == row.label]
        self.dropped |= {plain(row.query): _DOUBTED for row in rows if row not in agreed}
        self.taken += _within(agreed, self._left())

    def _left(self) -> Counter[str]:
        return Counter(self.quotas) - Counter(row.label for row in self.taken)

    def _covered(self) -> list[str]:
        """The names of the groups so far. No query's text is given, since it may be held out now or later."""
        groups = [(row.group, row.query) for row in reversed(self.taken)]
        groups += [] if self.fresh else [(query.group, query.text) for query in self.known]
        named = (group for group, text in groups if group and plain(group) != plain(text))
        unseen = [f"{len(self.known)} requests that you are not shown"] if self.known else []
        return [*unseen, *dict.fromkeys(group for group in named if not group.startswith(AUTO_PREFIX))]

    def _query(self, row: DraftedRow) -> Query:
        root = folder_for(row.contents, self.drafter.runner.workspace.folder) if row.files else None
        owners = {as_label(skill.name): skill.name for skill in self.skills} if len(self.skills) > 1 else {}
        return Query(
            text=row.query,
            should_trigger=bool(owners) or row.label == YES,
            expected_skill=owners.get(row.label),
            files=tuple(root / name for name in row.files) if root else (),
            files_root=root,
            unreviewed=True,
        )

    def _grouped(self) -> tuple[Query, ...]:
        """Make queries of the rows. Paraphrases share a group, which takes the model's name for it if it has one.

        A name that the model gave to many rows is a category and not one need, so it is ignored.
        """
        sizes = Counter(row.group for row in self.taken)
        most = min(_MAX_GROUP, max(len(self.taken) // (2 * _MIN_GROUPS), 1))
        known = () if self.fresh else self.known
        by_text = group_queries([*known, *map(self._query, self.taken)])[len(known) :]
        stated = {query.group for query in known}
        in_use = set(map(plain, stated))
        own_names: dict[str, str] = {}
        names: dict[str, str] = {}
        for query, row in zip(by_text, self.taken, strict=True):
            if query.group not in stated and row.group and sizes[row.group] <= most:
                # A name that another group has, now or later, would tie the draft to that group's side of the split.
                may_clash = self.fresh or plain(row.group) in in_use
                name = own_names.setdefault(row.group, f"{row.group}-{query.key[:6]}" if may_clash else row.group)
                names.setdefault(query.group, name)
        return tuple(query.model_copy(update={"group": names.get(query.group, query.group)}) for query in by_text)

    def _require_groups(self, drafts: Sequence[Query]) -> None:
        labelled = [(YES if query.should_trigger else NO, query.group) for query in self.known if not self.fresh]
        labelled += [(row.label, query.group) for row, query in zip(self.taken, drafts, strict=True)]
        groups = Counter(label for label, _ in set(labelled))
        for label, quota in self.quotas.items():
            if groups[label] < min(quota, _MIN_GROUPS):
                kind = {YES: "should trigger", NO: "should not trigger"}.get(label, f"are for {label}")
                raise UnusableReply(
                    f"The writer, {self.drafter.writer.info.label}, drafted {groups[label]} distinct request(s) that "
                    f"{kind}, and a split needs {_MIN_GROUPS}. No file was written.",
                    "Name another model with --writer NAME:MODEL, or write the queries yourself.",
                )


def _within(rows: Iterable[DraftedRow], quotas: Mapping[str, int]) -> list[DraftedRow]:
    """The first rows of each label, up to its quota."""
    places = {label: itertools.count() for label in quotas}
    return [row for row in rows if row.label in quotas and next(places[row.label]) < quotas[row.label]]
