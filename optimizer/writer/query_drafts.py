"""Draft labelled queries with a model, for one skill or for the boundary between two. Nothing here touches a file."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from optimizer.base.monitor import Progress
from optimizer.base.text import clip_at_word
from optimizer.base.words import plain
from optimizer.clients.local.client import LocalClient
from optimizer.clients.protocol import Client
from optimizer.offline.sentences import read_scope
from optimizer.queries.grouping import AUTO_PREFIX, group_queries
from optimizer.queries.model import Query
from optimizer.queries.rows import value_label
from optimizer.skills.model import Skill
from optimizer.trials.plan import Workload
from optimizer.trials.runner import Runner
from optimizer.writer.engine import MAX_TRIES, Outputs, predict
from optimizer.writer.excerpts import PromptSize, body_excerpt, neighbour_lines
from optimizer.writer.local_drafts import BodyScope, DraftKind, draft_rows
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.replies import Refused, json_objects

USUAL_COUNT = 20
"""How many queries are drafted when the user gives no number."""

BODY_CHARS = 2400
_MIN_BODY_CHARS = 300
_BATCH = 20
_SPARE_ROUNDS = 2
_TOPIC_CHARS = 600
_MAX_GROUP = 3
_MIN_GROUPS = 2
"""Each label needs one group for train and one to hold out."""

_TEXT_KEYS = ("query", "request", "prompt", "text")
_MAX_QUERY_CHARS = 1500
_MAX_GROUP_CHARS = 40
_LABEL_SYNONYMS = {"yes": "true", "no": "false"}


def draft_queries(
    skill: Skill,
    count: int,
    client: Client,
    runner: Runner,
    *,
    neighbours: Sequence[Skill] = (),
    known: Sequence[Query] = (),
    fresh: bool = False,
) -> tuple[Query, ...]:
    """Draft up to `count` unreviewed queries that even out the labels of `known` and repeat none of its queries.

    Raises `UnusableReply` if the drafts and `known` together have too few groups to be split, though `count` allowed
    enough. With `fresh`, the drafts are a set of their own, and none is a paraphrase of a known query. The writer never
    sees the text of a known query.
    """
    kept = () if fresh else known
    positives = sum(query.should_trigger for query in kept)
    share = min(max((len(kept) + count + 1) // 2 - positives, 0), count)
    order = _QueryOrder(
        signature=_queries_signature(),
        inputs={
            "skill_name": skill.name,
            "skill_body": _scope(skill),
            "neighbours": neighbour_lines(skill, neighbours, PromptSize(1400)),
        },
        label_key="should_trigger",
        quotas={"true": share, "false": count - share},
        query=lambda row: Query(text=row.text, should_trigger=row.label == "true", unreviewed=True),
        label=lambda query: str(query.should_trigger).lower(),
        kinds=[DraftKind("true", _short_scope(skill)), DraftKind("false", _short_scope(skill), inside=False)],
        known=known,
        fresh=fresh,
    )
    return order.fill(client, runner)


def draft_boundary_queries(
    first: Skill, second: Skill, count: int, client: Client, runner: Runner
) -> tuple[Query, ...]:
    """Up to `count` unreviewed queries near the line between two skills, half with each as `expected_skill`."""
    names = {skill.name.lower(): skill.name for skill in (first, second)}
    order = _QueryOrder(
        signature=_boundary_signature(),
        inputs={
            field: f"Name: {skill.name}\n{_scope(skill, BODY_CHARS * 2 // 3)}"
            for field, skill in (("first_skill", first), ("second_skill", second))
        },
        label_key="expected_skill",
        quotas={first.name.lower(): count - count // 2, second.name.lower(): count // 2},
        query=lambda row: Query(text=row.text, should_trigger=True, expected_skill=names[row.label], unreviewed=True),
        label=lambda query: (query.expected_skill or "").lower(),
        kinds=[
            DraftKind(own.name.lower(), _short_scope(own), rival=_short_scope(rival))
            for own, rival in ((first, second), (second, first))
        ],
    )
    return order.fill(client, runner)


def draft_workload(writer: Client, count: int) -> Workload:
    """For the plan: the writer calls of a draft of `count` queries."""
    return Workload(writer, "complete", math.ceil(count / _BATCH), draft_calls(count))


def draft_calls(count: int) -> int:
    """The most writer calls that a draft of `count` queries makes."""
    return _rounds_for(count) * MAX_TRIES


def _rounds_for(count: int) -> int:
    return math.ceil(count / _BATCH) + _SPARE_ROUNDS


def _scope(skill: Skill, chars: int = BODY_CHARS) -> str:
    """What a skill is for, from its body. Queries drafted from the description under test would flatter it."""
    if len(skill.body.strip()) < _MIN_BODY_CHARS:
        return f"{skill.description}\n{skill.body.strip()}"
    return "\n".join(
        [body_excerpt(skill.body, PromptSize(chars, compact=True)), *read_scope(skill.description).excluded]
    )


def _short_scope(skill: Skill) -> BodyScope:
    return BodyScope(skill.name, _scope(skill, BODY_CHARS // 2))


@dataclass(frozen=True)
class DraftedRow:
    """One query as the model wrote it."""

    text: str
    label: str
    """The label in lower case: `true`, `false`, or a skill's name."""
    group: str


@dataclass(frozen=True)
class _QueryOrder:
    """The queries that are wanted, and how to ask a model for them."""

    signature: Any
    inputs: Mapping[str, str]
    label_key: str
    quotas: Mapping[str, int]
    """How many are wanted of each label, which is named as in `DraftedRow.label`."""
    query: Callable[[DraftedRow], Query]
    label: Callable[[Query], str]
    kinds: Sequence[DraftKind]
    """What a local model is told of each label, in place of the signature and its inputs."""
    known: Sequence[Query] = ()
    fresh: bool = False
    """Whether the queries are a set of their own, and not an addition to `known`."""

    def fill(self, client: Client, runner: Runner) -> tuple[Query, ...]:
        """Ask in a few rounds, because a model seldom gives all that it is asked for at once."""
        count = sum(self.quotas.values())
        rows: list[DraftedRow] = []
        for _ in range(_rounds_for(count)):
            runner.monitor.progress(Progress(phase="Drafting queries", done=len(rows), total=count))
            try:
                rows = self._after_round(rows, client, runner)
            except UnusableReply:
                if not rows:
                    raise
                break
            if len(rows) == count:
                break
        runner.monitor.progress(Progress(phase="Drafting queries", done=count, total=count))
        queries = self._grouped(rows)
        self._require_groups(queries, client)
        return queries

    def _after_round(self, rows: Sequence[DraftedRow], client: Client, runner: Runner) -> list[DraftedRow]:
        if isinstance(client, LocalClient):
            return self._after_local_round(rows, client, runner)
        covered = self._covered(rows)
        read, inputs = partial(self._extended, rows), {**self.inputs, "covered": covered, "wanted": self._wanted(rows)}
        extended: list[DraftedRow] = predict(self.signature, client, runner, read=read, **inputs)
        return extended

    def _after_local_round(self, rows: Sequence[DraftedRow], client: LocalClient, runner: Runner) -> list[DraftedRow]:
        """An attempt that came whole from the journal and adds nothing has failed before, so it does not count."""
        left, work, attempt = self._left(rows), runner.local(client), 0
        wanted, written = {kind: left[kind.label] for kind in self.kinds if left[kind.label]}, work.written
        while True:
            drafted = (_row(each, "label") for each in draft_rows(wanted, client, runner, attempt))
            if len(extended := self._with_new(rows, filter(None, drafted))) > len(rows) or work.written > written:
                return extended
            attempt += 1

    def _extended(self, rows: Sequence[DraftedRow], outputs: Outputs) -> list[DraftedRow]:
        """`rows`, and the reply's new rows that are still wanted. Raises `Refused` if the reply adds none."""
        offered = [row for row in read_rows(outputs["queries"], self.label_key) if row.label in self.quotas]
        if not offered:
            raise Refused(f"holds no JSON object with a query and a valid {self.label_key}")
        if len(taken := self._with_new(rows, offered)) == len(rows):
            raise Refused("holds no new request of the kinds wanted")
        return taken

    def _with_new(self, rows: Sequence[DraftedRow], offered: Iterable[DraftedRow]) -> list[DraftedRow]:
        seen = {plain(query.turns[0]) for query in self.known} | {plain(row.text) for row in rows}
        taken, left = list(rows), self._left(rows)
        for row in offered:
            if left[row.label] > 0 and plain(row.text) not in seen and not self._paraphrases_known(row):
                seen.add(plain(row.text))
                left[row.label] -= 1
                taken.append(row)
        return taken

    def _paraphrases_known(self, row: DraftedRow) -> bool:
        """Whether a set that must be fresh would gain a paraphrase of a known query."""
        if not self.fresh:
            return False
        from optimizer.queries.similarity import paraphrases_any, terms

        return paraphrases_any(terms(row.text), (terms(*query.turns) for query in self.known))

    def _left(self, rows: Sequence[DraftedRow]) -> Counter[str]:
        return Counter(self.quotas) - Counter(row.label for row in rows)

    def _wanted(self, rows: Sequence[DraftedRow]) -> str:
        left = self._left(rows)
        scale = min(_BATCH / left.total(), 1)
        parts = [f"{math.ceil(n * scale)} requests with {self.label_key} {label}" for label, n in left.items()]
        return f"{', and '.join(parts)}. Make each about a different need."

    def _covered(self, rows: Sequence[DraftedRow]) -> str:
        """Tell the model what is tested already. No query's text is given, since it may be held out now or later."""
        if not (total := len(self.known) + len(rows)):
            return "Nothing yet."
        if self.fresh:
            return f"{total} requests that you are not shown. Look past the most obvious wordings."
        both: list[DraftedRow | Query] = [*reversed(rows), *self.known]
        named = [one for one in both if plain(one.group) != plain(one.text)]
        topics = dict.fromkeys(one.group for one in named if one.group and not one.group.startswith(AUTO_PREFIX))
        return f"{total} requests. Their groups: {clip_at_word(', '.join(topics), _TOPIC_CHARS) or 'unnamed'}"

    def _grouped(self, rows: Sequence[DraftedRow]) -> tuple[Query, ...]:
        """Make queries of the rows. Paraphrases share a group, which takes the model's name for it if it has one.

        A name that the model gave to many rows is a category and not one need, so it is ignored.
        """
        sizes = Counter(row.group for row in rows)
        most = min(_MAX_GROUP, max(len(rows) // (2 * _MIN_GROUPS), 1))
        known = () if self.fresh else self.known
        by_text = group_queries([*known, *map(self.query, rows)])[len(known) :]
        stated = {query.group for query in known}
        names: dict[str, str] = {}
        for query, row in zip(by_text, rows, strict=True):
            if query.group not in stated and row.group and sizes[row.group] <= most:
                # A name that a known group has would tie the new query to that group's side of the split.
                clash = any(row.group == other.group for other in self.known)
                names.setdefault(query.group, f"{row.group}-{len(self.known)}" if clash else row.group)
        return tuple(query.model_copy(update={"group": names.get(query.group, query.group)}) for query in by_text)

    def _require_groups(self, queries: Sequence[Query], client: Client) -> None:
        whole = [*(() if self.fresh else self.known), *queries]
        for label, quota in self.quotas.items():
            groups = len({query.group for query in whole if self.label(query) == label})
            if groups < min(quota, _MIN_GROUPS):
                raise UnusableReply(
                    f"The writer, {client.info.label}, drafted {groups} distinct request(s) with {self.label_key} "
                    f"{label}, and a split needs {_MIN_GROUPS}. No file was written.",
                    "Name another model with --writer NAME:MODEL, or write the queries yourself.",
                )


def read_rows(reply: str, label_key: str) -> Iterator[DraftedRow]:
    """Each whole JSON object in the reply that has a request and a label, even if the list was cut short."""
    for found in json_objects(reply):
        lists = [value for value in found.values() if isinstance(value, list)]
        for item in [found, *(item for items in lists for item in items)]:
            if isinstance(item, dict) and (row := _row(item, label_key)):
                yield row


def _row(item: Mapping[str, Any], label_key: str) -> DraftedRow | None:
    text = next((item[key] for key in _TEXT_KEYS if isinstance(item.get(key), str)), "").strip()
    hidden = any(unicodedata.category(char) in ("Cc", "Cs") and char not in "\n\t" for char in text)
    if label_key not in item or hidden or len(text) > _MAX_QUERY_CHARS or sum(map(str.isalpha, text)) < 2:
        return None
    label = str(item[label_key]).strip().lower()
    group = "-".join(re.findall(r"[^\W_]+", str(item.get("group") or "").lower()))[:_MAX_GROUP_CHARS]
    # A group such as "negative" names no need, and would be read from the file as a second label.
    return DraftedRow(text, _LABEL_SYNONYMS.get(label, label), "" if value_label(group) else group)


@cache
def _queries_signature() -> Any:
    import dspy

    class DraftQueries(dspy.Signature):  # type: ignore[misc]
        """Draft test requests that show whether an agent loads a skill at the right times.

        Write what real users would type, in the language of the skill, without its name or its own phrases. Mix these:
        terse (a few words), indirect (the problem, not the task), messy (typos, lower case, background), and boundary (just
        inside the skill's scope). Put any data in the request itself, as no file comes with it.

        should_trigger is true where the skill is the right tool. It is false for a near miss: a request with the same
        words or topic that needs something else, such as a neighbour. An unrelated request tests nothing.

        group is a name of two or three words for the need. Only rewordings of one need share a group.
        """  # noqa: E501

        skill_name: str = dspy.InputField()
        skill_body: str = dspy.InputField(desc="its instructions, perhaps abridged")
        neighbours: str = dspy.InputField(desc="other installed skills")
        covered: str = dspy.InputField(desc="what is tested already, and need not be again")
        wanted: str = dspy.InputField()
        queries: str = dspy.OutputField(
            desc='a JSON list of objects like {"query": "...", "should_trigger": true, "group": "..."}'
        )

    return DraftQueries


@cache
def _boundary_signature() -> Any:
    import dspy

    class DraftBoundary(dspy.Signature):  # type: ignore[misc]
        """Draft test requests that show whether an agent can tell two similar skills apart.

        Each request must belong to exactly one of the skills, yet share words or a topic with the other. Write what real
        users would type, without the skills' names or their own phrases. Mix terse, indirect and messy ones. Put any data
        in the request itself, as no file comes with it.

        expected_skill is the name of the skill that should load. group is a name of two or three words for the need. Only
        rewordings of one need share a group.
        """  # noqa: E501

        first_skill: str = dspy.InputField()
        second_skill: str = dspy.InputField()
        covered: str = dspy.InputField(desc="what is tested already, and need not be again")
        wanted: str = dspy.InputField()
        queries: str = dspy.OutputField(
            desc='a JSON list of objects like {"query": "...", "expected_skill": "...", "group": "..."}'
        )

    return DraftBoundary
