"""Where candidates come from, and which of them enter the search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from optimizer.base.monitor import Monitor, Progress
from optimizer.base.words import copies_a_query, plain
from optimizer.queries.model import Query
from optimizer.queries.split import Split
from optimizer.search.core import Search
from optimizer.search.probe import Probe
from optimizer.search.results import Origin
from optimizer.skills.model import Skill
from optimizer.writer.protocol import Brief, EarlierCandidate, Observed, Writer


@dataclass(frozen=True)
class Entry:
    description: str
    origin: Origin
    refusal: str = ""


@dataclass
class Field:
    """Every text that was put forward, the refused ones too."""

    search: Search[str]
    probe: Probe
    skill: Skill
    split: Split
    fresh: Sequence[Query]
    max_chars: int
    shorten: bool
    why_unshown: Callable[[str], str]
    entries: list[Entry] = field(default_factory=list)

    def enter(self, texts: Sequence[str], origin: Origin) -> None:
        first = len(self.entries)
        for text in texts:
            self.entries.append(Entry(text, origin, self._refusal(text, origin)))
        self.search.enter([entry.description for entry in self.entries[first:] if not entry.refusal])

    def ask(
        self, writer: Writer, count: int, neighbours: Sequence[Skill], shown_chars: int | None, monitor: Monitor
    ) -> None:
        """Enter up to `count` of the writer's proposals, each written in view of the train results before it."""
        for done in range(count):
            if self.search.train_is_solved:
                return
            monitor.progress(Progress(phase="Writing a candidate", done=done, total=count))
            brief = Brief.of(
                self.skill,
                self.split,
                self._observed(self.search.train_leader),
                current=self.search.train_leader,
                neighbours=neighbours,
                attempts=[self._attempt(entry) for entry in self.entries if not self._leaks(entry)],
                max_chars=self.max_chars,
                shown_chars=shown_chars,
            )
            self.enter([writer.propose(brief).strip()], "writer")

    def _refusal(self, text: str, origin: Origin) -> str:
        original = self.skill.description
        earlier = [original, *(entry.description for entry in self.entries)]
        if len(text) > self.max_chars:
            return f"It has {len(text)} characters, over the limit of {self.max_chars}."
        if self.shorten and len(text) >= len(original):
            return "It is no shorter than the original."
        # A user may want to test a comma. From a writer, the same words again are no new candidate.
        if text in earlier or (origin == "writer" and plain(text) in map(plain, earlier)):
            return "It repeats an earlier description."
        if origin != "user" and copies_a_query(text, original, (query.text for query in self.split.train)):
            return "It copies a train query, which would not carry over to other requests."
        return self.why_unshown(text)

    def _leaks(self, entry: Entry) -> bool:
        """Only a user can know these queries. Judging a writer by them would itself tell it something."""
        unseen = (query.text for query in (*self.split.held_out, *self.fresh))
        return entry.origin == "user" and copies_a_query(entry.description, self.skill.description, unseen)

    def _observed(self, text: str) -> dict[str, Observed]:
        """With several clients, a query fails where it fails on any."""
        observed: dict[str, Observed] = {}
        keys = {query.text: query.key for query in self.split.train}
        for client in self.probe.clients:
            for result in self.probe.results(text, client, self.split.train):
                if result.passed is False or (result.passed and keys[result.query] not in observed):
                    observed[keys[result.query]] = Observed(result.vote.triggered, "".join(result.instead[:1]))
        return observed

    def _attempt(self, entry: Entry) -> EarlierCandidate:
        if entry.refusal:
            return EarlierCandidate(entry.description, refusal=entry.refusal)
        board = self.search.train
        reach = board.rank(board.leads(entry.description))[0]
        if board.untried(entry.description):
            return EarlierCandidate(entry.description, refusal=f"Stopped early: it could score at most {reach:.0%}.")
        return EarlierCandidate(entry.description, reach)
