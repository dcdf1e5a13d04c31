"""Load a skill's trigger set, or a catalog's routing file."""

from collections.abc import Callable, Sequence
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.queries.discovery import USUAL_REASONS, discover, why_empty
from optimizer.queries.grouping import group_queries, loosen_groups
from optimizer.queries.merging import merge
from optimizer.queries.model import LABEL_NAMES, NO_SKILL, Query, TriggerSet
from optimizer.queries.reading import Parsed, Reading, read_queries
from optimizer.queries.replacement import find_replacement
from optimizer.skills.model import EVALS_FOLDER, Skill

_CLEAN_ROW = '{"query": "…", "should_trigger": true}'


class NoTriggerSet(InputError):
    """Nothing under the skill's `evals/` holds labelled queries."""


def load_trigger_set(
    skill: Skill,
    files: Sequence[Path] = (),
    *,
    exclude: Sequence[Path] = (),
    keep_conflicts: bool = False,
    grouped: bool = True,
) -> TriggerSet:
    """The grouped queries of `files`, or else of the sets under `evals/` other than those in `exclude`.

    A text with both labels raises `InputError`, unless `keep_conflicts` keeps both for an audit. Grouping by
    similarity takes seconds, so a caller that scores nothing may turn `grouped` off.
    """
    readings, notices = _named(skill, files) if files else _discovered(skill, exclude)
    queries, merged = merge(readings, skill.name, keep_conflicts=keep_conflicts)
    final, loosened = loosen_groups(group_queries(queries)) if grouped else (tuple(queries), [])
    return TriggerSet(
        queries=final,
        sources=tuple(reading.source for reading in readings),
        notices=(*notices, *(found for reading in readings for found in reading.notices), *merged, *loosened),
    )


def load_routes(file: Path, report: Callable[[Notice], object] = lambda notice: None) -> tuple[Query, ...]:
    """The queries that name an expected skill. `should_trigger` is false where that is `NO_SKILL`."""
    reading = _read(file, None, 'Write rows such as {"query": "…", "expected_skill": "NAME"}, with none for no skill.')
    queries, merged = merge([reading], "", keep_conflicts=False)
    if skipped := [f"{each.row}: {each.reason}" for each in reading.skipped]:
        report(
            notice("rows_skipped", f"Not every row of {file.name} was read.", "Give each `expected_skill`.", skipped)
        )
    for found in (*reading.notices, *merged):
        report(found)
    return group_queries(queries)


def require_both_labels(trigger_set: TriggerSet) -> None:
    for label, name in LABEL_NAMES.items():
        if any(query.should_trigger is label for query in trigger_set.queries):
            continue
        files = ", ".join(source.path.name for source in trigger_set.sources)
        others = sorted({query.expected_skill or NO_SKILL for query in trigger_set.queries} - {NO_SKILL})
        if label and others:
            raise InputError(
                f"The trigger set ({files}) has no {name} query: it expects only {', '.join(others[:8])}.",
                "Check that it spells this skill's name as SKILL.md does, or add queries for it.",
            )
        wanted = "requests that the skill is for" if label else "near misses that the skill should leave alone"
        raise InputError(
            f"The trigger set ({files}) has no {name} query.", f"Add {wanted}, or draft some with `queries --draft 10`."
        )


def _read(file: Path, skill: Skill | None, next_step: str) -> Reading:
    if not file.exists():
        raise InputError(f"{file} does not exist.", "Check the path.")
    reading = read_queries(Parsed.of(file.absolute()), skill)
    if not reading.found:
        raise InputError(f"{file} holds {why_empty(reading)}.", next_step)
    return reading


def _named(skill: Skill, files: Sequence[Path]) -> tuple[list[Reading], list[Notice]]:
    distinct = list({file.absolute(): file for file in files}.values())
    readings = [
        _read(file, skill, f"Write rows such as {_CLEAN_ROW}, or columns with those names.") for file in distinct
    ]
    return readings, [
        notice("edits_elsewhere", f"Edits to {file.name} were saved in {edited.path}.", "Name that file to use them.")
        for file in distinct
        if (edited := find_replacement(skill, file))
    ]


def _discovered(skill: Skill, exclude: Sequence[Path]) -> tuple[list[Reading], list[Notice]]:
    found = discover(skill, exclude)
    passed = [
        f"{path.relative_to(skill.folder)}: {why.rstrip('.')}"
        for path, why in sorted(found.passed_over.items())
        if not (found.readings and why in USUAL_REASONS)
    ]
    if not found.readings:
        looked = f" Passed over {'; '.join(passed[:8])}." if passed else ""
        raise NoTriggerSet(
            f"No trigger set was found in {skill.folder / EVALS_FOLDER}.{looked}",
            f"Add a JSON list of {_CLEAN_ROW} there, name a file with --queries, or run `queries --draft 20`.",
        )
    if passed:
        message = f"Not everything in {EVALS_FOLDER}/ was read as a trigger set."
        found.notices.append(notice("passed_over", message, "To read a file anyway, name it with --queries.", passed))
    return found.readings, found.notices
