"""Filling an order for queries over a few rounds, because a model seldom gives all that it is asked for."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from optimizer.base.monitor import Progress
from optimizer.base.words import plain
from optimizer.clients.protocol import Client
from optimizer.queries.grouping import AUTO_PREFIX, group_queries
from optimizer.queries.model import Query
from optimizer.trials.runner import Runner
from optimizer.writer.engine import Outputs, predict
from optimizer.writer.excerpts import clip
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.query_rows import Row, read_rows
from optimizer.writer.replies import Refused

_BATCH = 20
_SPARE_ROUNDS = 2
_TOPIC_CHARS = 600
_MAX_GROUP = 3
_MIN_GROUPS = 2
"""Of each label: one for train and one to hold out."""


@dataclass(frozen=True)
class Order:
    """The queries that are wanted, and the program that asks for them."""

    signature: Any
    inputs: Mapping[str, str]
    label_key: str
    quotas: Mapping[str, int]
    """How many are wanted of each label, which is named as in `Row.label`."""
    query: Callable[[Row], Query]
    label: Callable[[Query], str]
    known: Sequence[Query] = ()
    fresh: bool = False
    """The queries are a set of their own, and not an addition to `known`."""

    def fill(self, client: Client, runner: Runner) -> tuple[Query, ...]:
        count = sum(self.quotas.values())
        rows: list[Row] = []
        for _ in range(rounds_for(count)):
            runner.monitor.progress(Progress(phase="Drafting queries", done=len(rows), total=count))
            try:
                rows = predict(
                    self.signature,
                    client,
                    runner,
                    read=partial(self._extended, rows),
                    **self.inputs,
                    covered=self._covered(rows),
                    wanted=self._wanted(rows),
                )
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

    def _extended(self, rows: Sequence[Row], outputs: Outputs) -> list[Row]:
        offered = [row for row in read_rows(outputs["queries"], self.label_key) if row.label in self.quotas]
        if not offered:
            raise Refused(f"holds no JSON object with a query and a valid {self.label_key}")
        seen = {plain(query.text) for query in self.known} | {plain(row.text) for row in rows}
        taken, left = list(rows), self._left(rows)
        for row in offered:
            if left[row.label] > 0 and plain(row.text) not in seen and not self._is_stale(row):
                seen.add(plain(row.text))
                left[row.label] -= 1
                taken.append(row)
        if len(taken) == len(rows):
            raise Refused("holds no new request of the kinds wanted")
        return taken

    def _is_stale(self, row: Row) -> bool:
        if not self.fresh:
            return False
        from optimizer.queries.similarity import PARAPHRASE, similarity, terms

        own = terms(row.text)
        return any(similarity(own, terms(query.text)) >= PARAPHRASE for query in self.known)

    def _left(self, rows: Sequence[Row]) -> Counter[str]:
        return Counter(self.quotas) - Counter(row.label for row in rows)

    def _wanted(self, rows: Sequence[Row]) -> str:
        left = self._left(rows)
        scale = min(_BATCH / left.total(), 1)
        parts = [f"{math.ceil(n * scale)} requests with {self.label_key} {label}" for label, n in left.items()]
        return f"{', and '.join(parts)}. Make each about a different need."

    def _covered(self, rows: Sequence[Row]) -> str:
        """Counts and group names. A query's text stays out, since it may be held out, now or later."""
        if not (total := len(self.known) + len(rows)):
            return "Nothing yet."
        if self.fresh:
            return f"{total} requests that you are not shown. Look past the most obvious wordings."
        both: list[Row | Query] = [*reversed(rows), *self.known]
        named = [one for one in both if plain(one.group) != plain(one.text)]
        topics = dict.fromkeys(one.group for one in named if one.group and not one.group.startswith(AUTO_PREFIX))
        return f"{total} requests. Their groups: {clip(', '.join(topics), _TOPIC_CHARS) or 'unnamed'}"

    def _grouped(self, rows: Sequence[Row]) -> tuple[Query, ...]:
        """Keep the model's groups, but for those that look like categories, and never part two paraphrases."""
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


def rounds_for(count: int) -> int:
    return math.ceil(count / _BATCH) + _SPARE_ROUNDS
