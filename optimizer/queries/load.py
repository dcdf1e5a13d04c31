"""Load a skill's trigger set."""

import json
from collections.abc import Sequence
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.queries.grouping import group_queries
from optimizer.queries.model import LABEL_NAMES, NO_SKILL, Query, Source, TriggerSet
from optimizer.skills.model import Skill


class NoTriggerSet(InputError):
    """The skill has no labelled queries."""


def load_trigger_set(skill: Skill, files: Sequence[Path] = ()) -> TriggerSet:
    queries: list[Query] = []
    sources = []
    for file in files or sorted((skill.folder / "evals").glob("*.json")):
        found = _read(file, skill.name)
        if found:
            positives = sum(query.should_trigger for query in found)
            sources.append(Source(path=file, shape="JSON rows", positives=positives, negatives=len(found) - positives))
            queries += found
    if not queries:
        raise NoTriggerSet(f"No trigger set was found for {skill.name}.", "Name one with --queries FILE.")
    return TriggerSet(queries=group_queries(queries), sources=tuple(sources))


def load_routes(file: Path) -> tuple[Query, ...]:
    return group_queries(_read(file, ""))


def require_both_labels(trigger_set: TriggerSet) -> None:
    for label, name in LABEL_NAMES.items():
        if not any(query.should_trigger is label for query in trigger_set.queries):
            raise InputError(f"The trigger set has no {name} query.", "Add some.")


def _read(file: Path, name: str) -> list[Query]:
    try:
        data = json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file} is not JSON: {error}.", "Mend it.") from error
    found = []
    for row in data.get("queries", []) if isinstance(data, dict) else data:
        if "query" in row and ("should_trigger" in row or "expected_skill" in row):
            route = (row["expected_skill"] or NO_SKILL) if "expected_skill" in row else None
            found.append(
                Query(
                    text=row["query"],
                    should_trigger=row.get("should_trigger", route == name if name else route != NO_SKILL),
                    group=row.get("group", ""),
                    side=row.get("split"),
                    expected_skill=route,
                    unreviewed=row.get("reviewed") is False,
                )
            )
    return found
