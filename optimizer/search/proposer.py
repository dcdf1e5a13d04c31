"""Proposes descriptions for one skill: the user's own, shortened ones, and then a writer's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.base.limits import OverLimit
from optimizer.base.monitor import Monitor, Progress
from optimizer.offline.vagueness import is_vague
from optimizer.queries.formats.structured import read_structured
from optimizer.queries.model import Query
from optimizer.search.candidates import DescriptionSearch, Proposal
from optimizer.skills.model import Skill
from optimizer.skills.upload import without_tags
from optimizer.trials.measurements import Measurements
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import query_results
from optimizer.writer.descriptions import ModelWriter
from optimizer.writer.protocol import Brief, TrainResult, Writer
from optimizer.writer.shorter import FINALISTS, shorter_versions

MAX_CANDIDATES = 200

_LOCAL_BATCH = 4
_SHAPE = 'Write a JSON list of descriptions, such as ["First text.", "Second text."].'
_TRAIN_SOLVED = "No train query fails, so the writer had nothing to learn from and was not asked."
_NOTHING_TO_CUT = "No clause of the description can be cut so that the rest is whole and within the limit."


@dataclass(frozen=True)
class SkillProposer:
    skill: Skill
    own: Sequence[str]
    """The user's candidates."""
    writer: Writer | None
    count: int
    """The most proposals to take from the writer."""
    shown_chars: int | None
    """How much of a description the clients show, where any of them cuts it."""
    seed: int
    monitor: Monitor

    def batches(self, search: DescriptionSearch) -> Iterator[Sequence[Proposal]]:
        name, left = self.skill.name, self.count
        if self.writer:
            search.loop.find_failures()
        yield [Proposal({name: text}, "user") for text in self.own]
        if not self.writer:
            return
        if search.method.goal != "better":
            count, train, limit = min(left, FINALISTS), search.split.train, search.method.max_chars
            shorter = shorter_versions(without_tags(self.skill), train, limit, self.writer, count=count, seed=self.seed)
            yield [Proposal({name: text}, "shortened") for text in shorter]
            left -= count
            if not shorter:
                search.notices.append(Notice(code="nothing_to_cut", message=_NOTHING_TO_CUT))
        elif self._is_done(search):
            search.notices.append(Notice(code="train_solved", message=_TRAIN_SOLVED))
        while left and not self._is_done(search):
            self.monitor.progress(Progress(phase="Writing candidates", done=self.count - left, total=self.count))
            count = min(self._at_once(search), left)
            written = self.writer.propose(self.brief(search), count)
            yield [Proposal({name: one.description}, "writer", "", one.strategy, one.altered) for one in written]
            left -= count

    def _at_once(self, search: DescriptionSearch) -> int:
        """A local model writes a few texts in little more time than one, and the offline writer only ever one."""
        if not isinstance(self.writer, ModelWriter):
            return 1
        return search.loop.schedule.texts_at_once if self.writer.client.info.paid else _LOCAL_BATCH

    def _is_done(self, search: DescriptionSearch) -> bool:
        """A vague description that an estimate finds no fault with still gets one candidate, which may tie with it."""
        owed = search.method.by_estimate and is_vague(self.skill) and not search.loop.candidates
        return search.loop.train_is_solved and not owed

    def brief(self, search: DescriptionSearch) -> Brief:
        # A text of the user's that copies a held-out query would show that query to the writer.
        split, name = search.with_drafts, self.skill.name
        unseen = (*split.held_out, *search.confirm)
        told = [each for each in search.proposals if each.origin != "user" or not search.copies(each, unseen)]
        leader = search.loop.train_leader
        if leader not in map(search.setup_of, told):
            leader = search.original
        return Brief(
            without_tags(self.skill),
            current=without_tags(leader.by_name[name]).description,
            # The leader may have met only the original's failures.
            train=train_results(search.method.table, [search.original, leader], name, split.train),
            neighbours=tuple(search.original.neighbours_of(name)),
            attempts=tuple(search.for_prompt(each, each.descriptions[name]) for each in told),
            max_chars=search.method.max_chars,
            shown_chars=self.shown_chars,
            insist=not search.loop.candidates,
        )


def train_results(
    table: Measurements[Setup], setups: Sequence[Setup], skill: str, queries: Sequence[Query]
) -> tuple[TrainResult, ...]:
    """What happened to each query, under the last of the set-ups that has a vote on it.

    With several clients, a query fails where it fails on any.
    """
    seen: dict[str, tuple[bool | None, str]] = {}
    for setup in setups:
        results = [
            each for client in table.clients for each in query_results(table, setup, client, skill, queries, "lean")
        ]
        # The last entry for a query counts: the last client that fails it, or else the first that passes it.
        known = [each for each in reversed(results) if each.passed] + [each for each in results if each.passed is False]
        seen |= {each.key: (each.vote.triggered, "".join(each.instead[:1])) for each in known}
    return tuple(TrainResult.of(query, *seen.get(query.key, (None, ""))) for query in queries)


def load_candidates(file: Path) -> list[str]:
    """The descriptions in the file that `--candidates` names."""
    if not file.exists():
        raise InputError(f"The candidates file {file} does not exist.", _SHAPE)
    data = read_structured(file)
    if isinstance(data, dict) and len(data) == 1:  # Such as {"candidates": [...]}.
        (data,) = data.values()
    if not isinstance(data, list) or not data:
        raise InputError(f"{file} holds no list of descriptions.", _SHAPE)
    if len(data) > MAX_CANDIDATES:
        raise OverLimit(f"{file} holds {len(data):,} candidates, over the limit of {MAX_CANDIDATES}.", "Try fewer.")
    texts = [item.get("description") if isinstance(item, dict) else item for item in data]
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"Item {number} of {file} is {'empty' if isinstance(text, str) else 'not text'}.", _SHAPE)
        if any("\ud800" <= char <= "\udfff" or (char < " " and char not in "\t\r\n") for char in text):
            raise InputError(f"Item {number} of {file} holds a control character or half an emoji.", "Remove it.")
    return [str(text).replace("\r\n", "\n").strip() for text in texts]
