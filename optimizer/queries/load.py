"""Load a skill's trigger set, or those of a tree of skills."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

from optimizer.base.commands import short_path
from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError, from_os_error
from optimizer.base.limits import MAX_QUERIES
from optimizer.base.text import count
from optimizer.queries.central import HOW_TO_NAME, CentralData
from optimizer.queries.discovery import REPLACEMENT_SUFFIX, USUAL_REASONS, discover, find_replacement, why_empty
from optimizer.queries.formats.files import Parsed
from optimizer.queries.grouping import group_queries, loosen_groups
from optimizer.queries.model import LABEL_NAMES, NO_SKILL, Query, Side, TriggerSet
from optimizer.queries.other_tools import parts_of
from optimizer.queries.owners import Owners, is_part_of
from optimizer.queries.paths import CentralPath, FoundFile, are_named_files
from optimizer.queries.trigger_file import Reading, read_queries, too_many
from optimizer.queries.vocabulary import side_of, side_words
from optimizer.skills.model import EVALS_FOLDER, Skill

READER_REVISION = 5
"""Raise it when the same file gives other queries than before, so that no baseline's rows stand in for reading it."""

_CLEAN_ROW = '{"query": "…", "should_trigger": true}'
_DRAFT = "`optimize-description queries SKILL --draft 20`"


class NoTriggerSet(InputError):
    """The skill has no labelled query of its own, under its `evals/` or in central data."""


@dataclass(frozen=True)
class TriggerSets:
    """The trigger sets of a tree. Each skill's folder is in `sets` or in `errors`."""

    sets: Mapping[Path, TriggerSet]
    errors: Mapping[Path, InputError]
    """`NoTriggerSet` for a skill that has no query of its own, or else why its queries cannot be read."""
    notices: tuple[Notice, ...] = ()
    """What concerns no one skill, such as a central file that matches none or cannot be read."""
    shared: tuple[Query, ...] = ()
    """The shared negatives. Every set has them too."""
    label_files: tuple[Path, ...] = ()
    """The files of `--queries` that trials must not see."""


def load_trigger_set(
    skill: Skill,
    files: Sequence[Path] = (),
    *,
    exclude: Sequence[Path] = (),
    keep_conflicts: bool = False,
    grouped: bool = True,
) -> TriggerSet:
    """The skill's grouped queries. `files` is what `--queries` names, and the files in `exclude` are not discovered.

    Files that are named for this skill are its whole set. Central data adds to the sets under its `evals/`.

    A text with both labels, whatever its case and spacing, raises `InputError`, unless `keep_conflicts` keeps both for
    an audit. Grouping by similarity takes seconds, so a caller that scores nothing may turn `grouped` off.
    """
    if not files:
        readings, notices = _discovered(skill, None, exclude)
    elif not is_central(skill, files):
        readings, notices = _named(skill, files)
    else:
        central = _central_for(skill, files)
        if central.unread:
            raise next(iter(central.unread.values()))
        try:
            readings, notices = _discovered(skill, central, exclude)
        except NoTriggerSet as error:
            unmatched = (each.message for each in central.notices() if each.code != "shared_negatives")
            raise NoTriggerSet(" ".join([error.message, *unmatched]), error.next_step) from None
        notices += central.notices()
    return _as_set(skill, readings, notices, keep_conflicts=keep_conflicts, grouped=grouped)


def load_files(skill: Skill, files: Sequence[Path]) -> TriggerSet:
    """The queries of these files and no others, such as those of `--confirm`."""
    return _as_set(skill, *_named(skill, files))


def load_trigger_sets(skills: Sequence[Skill], files: Sequence[Path] = (), *, grouped: bool = True) -> TriggerSets:
    """Each skill's set, as `load_trigger_set` gives it from central data. Each central file is parsed once.

    Raises `InputError` only where a path of `files` gives nothing. A fault in one skill's files stops no other skill.
    """
    if len(skills) == 1 and files and not is_central(skills[0], files):
        found = _each(skills, lambda skill: load_trigger_set(skill, files, grouped=grouped))
        return replace(found, label_files=label_files(skills[0], files))
    return _shared_out(skills, _open_central(skills, files), grouped=grouped)


def load_catalog_queries(skills: Sequence[Skill], files: Sequence[Path]) -> tuple[TriggerSets, tuple[Query, ...]]:
    """The skills' own sets, and apart from them the queries of the common files that say where they should go.

    Those are read once, where `load_trigger_sets` would make each a negative of every other skill.
    """
    central = _open_central(skills, files, must_match=False)
    routes, notices = central.take_routes() if central else [], list[Notice]()
    if central and not routes:
        _require_a_match(central, files)
    found = _shared_out(skills, central)
    queries, common = list[Query](), {reading.parsed.path for reading in routes}
    for routed, said in map(_routes, routes):
        queries += routed
        notices += said
    sources = (source for each in found.sets.values() for source in each.sources if source.path in found.label_files)
    if skipped := [
        f"{each.path.name}, {row.row}: {row.reason}"
        for each in sources
        for row in each.skipped
        if each.path not in common
    ]:
        notices.append(notice("rows_skipped", "Not every row of --queries was read.", "Give each a label.", skipped))
    return replace(found, notices=(*found.notices, *notices)), tuple(queries)


def is_central(skill: Skill, files: Sequence[Path]) -> bool:
    """Whether `files` is data for any skills, and not a list of this skill's own files.

    A shell turns a glob into files, which are then known by their being named after several skills, or by
    their having one name in the folders of several.
    """
    if not are_named_files(files):
        return True
    if len(files) < 2:
        return False
    owners = Owners([skill])
    names = Counter(file.name for file in files)
    alike = [FoundFile(path, path.parent, True) for file in files if names[file.name] > 1 for path in [file.absolute()]]
    by_name = {each.folder for file in files for each in owners.in_title(file.stem)}
    by_folder = {each.folder for found in owners.of_files(alike).values() for each in found or ()}
    return len(by_name) > 1 or len(by_folder) > 1


def label_files(skill: Skill, files: Sequence[Path]) -> tuple[Path, ...]:
    """The files of `--queries` that trials of this skill must not see. Other skills' central files are among them."""
    if is_central(skill, files):
        return _central_for(skill, files).label_files
    return (*files, *(part for file in files for part in parts_of(file) if not is_part_of(skill, part.absolute())))


def _open_central(skills: Sequence[Skill], files: Sequence[Path], *, must_match: bool = True) -> CentralData | None:
    if not (skills and files):
        return None
    central = _central_for(skills[0], files) if len(skills) == 1 else CentralData(files, skills)
    if must_match:
        _require_a_match(central, files)
    return central


def _central_for(skill: Skill, files: Sequence[Path]) -> CentralData:
    return CentralData(files, [skill], for_one_skill=not any(isinstance(file, CentralPath) for file in files))


def _require_a_match(central: CentralData, files: Sequence[Path]) -> None:
    """Files that were named one by one, and of which none is of any use, are a mistake."""
    if central.is_usable or not are_named_files(files):
        return
    raise next(iter(central.unread.values()), None) or InputError(
        " ".join(each.message for each in central.notices()) or f"{files[0]} holds no labelled query.", HOW_TO_NAME
    )


def _each(skills: Sequence[Skill], load: Callable[[Skill], TriggerSet]) -> TriggerSets:
    sets, errors = {}, {}
    for skill in skills:
        try:
            sets[skill.folder] = load(skill)
        except (InputError, OSError) as error:
            errors[skill.folder] = from_os_error(error) if isinstance(error, OSError) else error
    return TriggerSets(sets, errors)


def _shared_out(skills: Sequence[Skill], central: CentralData | None, *, grouped: bool = True) -> TriggerSets:
    found = _each(skills, lambda skill: _as_set(skill, *_discovered(skill, central), grouped=grouped))
    if not central:
        return found
    shared = {query.key: query for file in central.common for _, query in file.shared.found}
    return replace(
        found, notices=tuple(central.notices()), shared=tuple(shared.values()), label_files=central.label_files
    )


def _as_set(
    skill: Skill,
    readings: Sequence[Reading],
    notices: Sequence[Notice],
    *,
    keep_conflicts: bool = False,
    grouped: bool = True,
) -> TriggerSet:
    queries, merged = _merge(readings, skill.name, keep_conflicts=keep_conflicts)
    final, loosened = loosen_groups(group_queries(queries)) if grouped else (tuple(queries), [])
    return TriggerSet(
        queries=final,
        sources=tuple(reading.source for reading in readings),
        notices=(*notices, *(found for reading in readings for found in reading.notices), *merged, *loosened),
    )


def _routes(reading: Reading) -> tuple[tuple[Query, ...], list[Notice]]:
    """The queries that name an expected skill. `should_trigger` is false where that is `NO_SKILL`."""
    queries, merged = _merge([reading], "", keep_conflicts=False)
    skipped = [f"{each.row}: {each.reason}" for each in reading.skipped]
    message = f"Not every row of {reading.parsed.path.name} was read."
    unread = [notice("rows_skipped", message, "Give each `expected_skill`.", skipped)] if skipped else []
    return group_queries(queries), [*unread, *reading.notices, *merged]


def require_both_labels(trigger_set: TriggerSet) -> None:
    """Raise `InputError`, saying what to add, for a set that cannot be scored because it lacks a label."""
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


def _read(file: Path, skill: Skill, next_step: str) -> Reading:
    if not file.exists():
        raise InputError(f"{file} does not exist.", "Check the path.")
    reading = read_queries(Parsed.of(file.absolute()), skill)
    if not reading.found:
        raise InputError(f"{file} holds {why_empty(reading)}.", next_step)
    return reading


def _named(skill: Skill, files: Sequence[Path]) -> tuple[list[Reading], list[Notice]]:
    distinct = list({file.absolute(): file for file in files}.values())
    readings = [
        _read(file, skill, f"Write rows such as {_CLEAN_ROW}, or name the columns with --column.") for file in distinct
    ]
    return readings, [
        notice("edits_elsewhere", f"Edits to {file.name} were saved in {edited.path}.", "Name that file to use them.")
        for file in distinct
        if (edited := find_replacement(skill, file))
    ]


def _discovered(
    skill: Skill, central: CentralData | None, exclude: Sequence[Path] = ()
) -> tuple[list[Reading], list[Notice]]:
    """The sets under the skill's `evals/`, and its share of the central data."""
    evals = skill.folder / EVALS_FOLDER
    found = central.sets_of(skill, exclude) if central else discover(skill, exclude)
    passed = [
        f"{path.relative_to(skill.folder)}: {why.rstrip('.')}"
        for path, why in sorted(found.passed_over.items())
        if not (found.readings and why in USUAL_REASONS)
    ]
    if not found.readings:
        looked = f" Passed over {'; '.join(passed[:8])}." if passed else ""
        if central:
            raise NoTriggerSet(
                f"No trigger set for {skill.name} was found in {short_path(evals)} or by --queries.{looked}",
                f"{HOW_TO_NAME} Or run {_DRAFT}.",
            )
        raise NoTriggerSet(
            f"No trigger set was found in {short_path(evals)}.{looked}",
            f"Add a JSON list of {_CLEAN_ROW} there, name a file with --queries, or run {_DRAFT}.",
        )
    if passed:
        message = f"Not everything in {EVALS_FOLDER}/ was read as a trigger set."
        found.notices.append(notice("passed_over", message, "To read a file anyway, name it with --queries.", passed))
    return found.readings, found.notices


def _merge(readings: Sequence[Reading], skill_name: str, *, keep_conflicts: bool) -> tuple[list[Query], list[Notice]]:
    """Make one set from several files, with each query once. With `keep_conflicts` it comes once for each label."""
    if sum(len(reading.found) for reading in readings) > MAX_QUERIES:
        raise too_many("The trigger set")
    located = list(_located(readings, skill_name))
    by_user = {query.wording for _, query in located if not query.unreviewed}
    kept: dict[tuple[str, str], Query] = {}
    first: dict[tuple[str, ...], tuple[str, Query]] = {}
    duplicates, on_both_sides = [], []
    for place, query in located:
        text, claim = query.wording, _claim(query, skill_name)
        if query.unreviewed and text in by_user:  # The user's own row overrules a model's draft.
            duplicates.append(f"{place}: {query.caption}")
            continue
        first_place, rival = first.setdefault(text, (place, query))
        if not keep_conflicts and _claim(rival, skill_name) != claim:
            spelling = "" if rival.text == query.text else f", where it is written {query.text[:80]!r}"
            after = ", after the same earlier turns" if query.history else ""
            raise InputError(
                f"The query {rival.text[:80]!r} is {_claim(rival, skill_name)} in {first_place}, "
                f"and {claim} in {place}{after}{spelling}.",
                "Remove or relabel one of them.",
            )
        if earlier := kept.get((query.key, claim)):
            duplicates.append(f"{place}: {query.caption}")
            if earlier.side and query.side and earlier.side != query.side:
                on_both_sides.append(query.caption)
            query = _combined(earlier, query)
        kept[query.key, claim] = query
    return list(kept.values()), list(_repeat_notices(duplicates, on_both_sides))


def _claim(query: Query, skill_name: str) -> str:
    """What is said of a query: its label, or in a routing file the skill that it is for."""
    return LABEL_NAMES[query.should_trigger] if skill_name else f"for {query.expected_skill}"


def _located(readings: Sequence[Reading], skill_name: str) -> Iterator[tuple[str, Query]]:
    """Each query and its place, with its file's side and one spelling of its group's name."""
    sides = _file_sides([reading.parsed.path for reading in readings], skill_name)
    spellings: dict[str, str] = {}
    for reading, side in zip(readings, sides, strict=True):
        for entry, query in reading.found:
            group = spellings.setdefault(normalize("NFKC", query.group).casefold().rstrip("."), query.group)
            if group != query.group or (side and not query.side):
                query = query.model_copy(update={"group": group, "side": query.side or side})
            yield f"{reading.parsed.path.name}, {entry.row.place}", query


def _file_sides(paths: Sequence[Path], skill_name: str) -> list[Side | None]:
    """The sides that the names of files or their folders give. One file alone is the whole set, whatever its name."""
    stems = [_stem(path, skill_name) for path in paths]
    folders = side_words([path.absolute().parent.name for path in paths])
    named = [word or folder for word, folder in zip(side_words(stems), folders, strict=True)]
    sides = [side_of(word, named) for word in named]
    return sides if len(set(sides)) > 1 else [None] * len(paths)


def _stem(path: Path, skill_name: str) -> str:
    return Path(path.name.removesuffix(REPLACEMENT_SUFFIX)).stem.replace(skill_name, "")


def _combined(earlier: Query, later: Query) -> Query:
    """One query with all that two rows state. It is in train if either of them is."""
    update = {name: getattr(earlier, name) or getattr(later, name) for name in Query.model_fields}
    return Query(**{**update, "side": "train" if "train" in (earlier.side, later.side) else update["side"]})


def _repeat_notices(duplicates: Sequence[str], on_both_sides: Sequence[str]) -> Iterator[Notice]:
    if duplicates:
        rows = count(len(duplicates), "row repeats", "rows repeat")
        yield notice("duplicates", f"{rows} another. Each query counts once.", "Remove the repeats.", duplicates)
    if on_both_sides:
        message = "Some queries are in both train and held-out. They count as train."
        yield notice("on_both_sides", message, "Keep each on one side.", on_both_sides)
