"""Which cases are negative, and which lack their input on purpose."""

import re
from collections.abc import Sequence

from optimizer.jobs.quality.fields import Row, as_text, listed
from optimizer.jobs.quality.results import CaseKind
from optimizer.queries.vocabulary import key, skill_key
from optimizer.skills.model import Skill

_NO_SKILL = frozenset({"none", "null"})
_NEGATIVE_LABELS = frozenset({"negative", "negativecontrol", "outofscope"})
# "negative-1" is a label, and "negative-balances" and "false-negative" are subjects.
_NEGATIVE_NAME = re.compile(r"negative(-(case|control|test|\d+)(-.*)?)?|.*(?<!false)(?<!non)-negative(-\d+)?")
_MISSING_NAME = re.compile(r"(.*-)?missing-inputs?(-.*)?")


def kinds_of(rows: Sequence[Row], skill: Skill) -> list[CaseKind]:
    """Another skill's name marks a negative only where some case names this one: the skill may have been renamed."""
    own = {skill_key(skill.name), skill_key(skill.folder.name)}
    is_named = any(own & _routes(row) for row in rows)
    elsewhere = [own.isdisjoint(_routes(row)) if is_named else _routes(row) <= _NO_SKILL for row in rows]
    return [_kind(row, away and row.has("expected_skill")) for row, away in zip(rows, elsewhere, strict=True)]


def _routes(row: Row) -> set[str]:
    return {skill_key(as_text(route)) for route in listed(row.get("expected_skill"))}


def _kind(row: Row, routed_away: bool) -> CaseKind:
    stated = row.each("kind type category scenario_type tags")
    labels = {key(as_text(item)) for value in stated for item in listed(value)}
    names = [re.sub(r"[\W_]+", "-", as_text(name).lower()[:200]) for name in row.each("id name")]
    if "ordinary" in labels:
        return "ordinary"
    if row.flag("missing_input") or "missinginput" in labels or any(map(_MISSING_NAME.fullmatch, names)):
        return "missing_input"
    expect = row.get("expect")
    signs = (
        routed_away,
        row.flag("negative") or row.flag("should_trigger") is False,
        isinstance(expect, dict) and Row(expect).flag("skill_should_not_match"),
        labels & _NEGATIVE_LABELS,
        *map(_NEGATIVE_NAME.fullmatch, names),
    )
    return "negative" if any(signs) else "ordinary"
