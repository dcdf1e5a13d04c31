"""Share out central data among skills: the files of `--queries` that are kept for a whole repository.

A file is one skill's if its path or all of its rows name that skill. Any other file gives each skill the rows that
speak of it, and its negatives that name no skill are shared: they hold for all. Each file is parsed once.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.text import count, some
from optimizer.queries.discovery import (
    FOR_CONFIRMING,
    USUAL_REASONS,
    Discovered,
    choose_sets,
    discover,
    doubt_about,
    read_candidate,
    replaced_file,
    why_empty,
)
from optimizer.queries.formats.files import Parsed
from optimizer.queries.model import NO_SKILL
from optimizer.queries.other_tools import parts_of
from optimizer.queries.owners import Owners, has_plain_name, is_named_as_shared, is_part_of
from optimizer.queries.paths import FoundFile, find_files
from optimizer.queries.read_rows import QueryRow
from optimizer.queries.trigger_file import ForOtherSkills, Reading, read_queries
from optimizer.queries.vocabulary import bare_name, keys_of, plugin_in, skill_key
from optimizer.skills.model import EVALS_FOLDER, Skill

HOW_TO_NAME = "Name each file or its folder after its skill, or give its rows `expected_skill`."

_RowKey = tuple[str, str]
"""What tells a row from the others of its file, for whichever skill the file is read."""


@dataclass
class CommonFile:
    """A file whose rows, and not its path, say whom they are for."""

    shared: Reading
    """The file with only its shared negatives."""
    readers: Collection[str]
    """The skills that get more than those, as `skill_key` spells them."""
    is_negatives: bool = False
    """It is a file of shared negatives, so a skill that a row names is the one that should load instead."""
    routed: Collection[_RowKey] = ()
    """The rows that a catalog has taken."""
    as_negatives: Reading | None = None
    """Where each row only names one expected skill: all of them as negatives, so that no skill reads the file again."""
    subject: str = ""
    """The one skill whose file it is, if any. Another skill gets only the rows that rule it out."""

    def reading_for(self, skill: Skill) -> Reading:
        names, shared = keys_of(skill), {_key(entry): query for entry, query in self.shared.found}
        reading = self.shared if names.isdisjoint(self.readers) else self._read(skill)
        found = [
            (entry, shared.get(_key(entry), query))
            for entry, query in reading.found
            if _key(entry) not in self.routed
            and (not self.subject or not names.isdisjoint([self.subject, *map(skill_key, entry.expects.not_routes)]))
            and (
                query.should_trigger or not self.is_negatives or names.isdisjoint(map(skill_key, entry.expects.routes))
            )
        ]
        return replace(reading, found=found)

    def _read(self, skill: Skill) -> Reading:
        if self.as_negatives is None:
            return read_queries(self.shared.parsed, skill)
        names, own = keys_of(skill), {"should_trigger": True, "expected_skill": bare_name(skill.name)}
        found = [
            (entry, query.model_copy(update=own) if skill_key(entry.expects.routes[0]) in names else query)
            for entry, query in self.as_negatives.found
        ]
        return replace(self.as_negatives, found=found)

    def take_routes(self) -> Reading:
        reading, shared = _read_routes(self.shared), {_key(entry) for entry, _ in self.shared.found}
        found = [*(row for row in reading.found if _key(row[0]) not in shared), *self.shared.found]
        labelled = {_key(entry) for entry in self.shared.labelled}
        self.routed = {_key(entry) for entry, _ in found}
        if labelled <= self.routed:
            self.readers = ()
        places = {place for place, _ in labelled}
        return replace(reading, found=found, skipped=[row for row in reading.skipped if row.row not in places])


class CentralData:
    """Making one raises `InputError` only for a path that gives no file."""

    def __init__(self, paths: Sequence[Path], skills: Sequence[Skill], *, for_one_skill: bool = False) -> None:
        """`for_one_skill` says that the paths were given for the only skill, so a plainly named file may be its own."""
        self.parse: Callable[[Path], Parsed] = cache(Parsed.of)
        self.common: list[CommonFile] = []
        self.unread: dict[Path, InputError] = {}
        """The broken files that could be any skill's."""
        self.unmatched: dict[Path, str] = {}
        """The files with labelled queries that no skill gets, each with the reason."""
        self._skills, self._owners = skills, Owners(skills)
        self._own: dict[Path, list[Path]] = defaultdict(list)
        self._passed_over: dict[Path, str] = {}
        self._unused: dict[Path, str] = {}
        self.files = find_files(paths, self._passed_over)
        owners = self._owners.of_files(self.files)
        named = {skill.folder for found in owners.values() for skill in found or ()}
        self._is_alone = (for_one_skill or len(self._owners.all) == 1) and named <= {skills[0].folder}
        self._holders = {part: file.path for file in self.files for part in parts_of(file.path, self.parse)}
        for file in sorted(self.files, key=lambda file: file.path in self._holders):
            if file.path in self._holders and self._holders[file.path] not in (*self.unmatched, *self.unread):
                continue  # It is read with the file that refers to it.
            if (found := owners[file.path]) is None:
                self.unmatched[file.path] = "its path could name several skills"
            elif found:
                self._give(file, found)
            else:
                self._sort_by_rows(file)

    @property
    def is_usable(self) -> bool:
        return bool(self._own or self.common)

    @property
    def label_files(self) -> tuple[Path, ...]:
        """The files that may hold labels, for whichever skill. No trial may see them."""
        others = {path for path, why in self._passed_over.items() if why != FOR_CONFIRMING}
        referred_to = (part for part, holder in self._holders.items() if holder not in others)
        parts = (part for part in referred_to if not any(is_part_of(skill, part) for skill in self._owners.all))
        return tuple(dict.fromkeys([*(file.path for file in self.files if file.path not in others), *parts]))

    def sets_of(self, skill: Skill, exclude: Sequence[Path]) -> Discovered:
        """The skill's own central files, those under its `evals/`, and its rows of the other files.

        Raises `InputError` for a broken file of its own.
        """
        # Where only a part of `evals/` was named, the rest is not wanted.
        is_part = any(file.top.is_relative_to(skill.folder / EVALS_FOLDER) for file in self.files)
        local = Discovered() if is_part else discover(skill, [*exclude, *(file.path for file in self.files)])
        replaced = filter(None, (replaced_file(each.parsed) for each in local.readings))
        unwanted = {os.path.realpath(path) for path in (*exclude, *replaced)}

        def is_wanted(path: Path) -> bool:
            return os.path.realpath(path) not in unwanted

        found = choose_sets(filter(is_wanted, self._own.get(skill.folder, [])), skill, self.parse, are_sets=True)
        for reading in [each for each in found.readings if self._owners.called(each.stands_for)]:
            found.readings.remove(reading)
            found.passed_over[reading.parsed.path] = f"its rows are for the skill {reading.stands_for}"
        self._unused |= found.passed_over
        common = [(file, file.reading_for(skill)) for file in self.common if is_wanted(file.shared.parsed.path)]
        readings = [*local.readings, *found.readings]
        # The negatives that hold for every skill are no trigger set by themselves.
        if readings or any(
            not query.shared for file, each in common if not file.is_negatives for _, query in each.found
        ):
            readings += [reading for _, reading in common if reading.found]
        return Discovered(readings, local.passed_over, local.notices + found.notices)

    def take_routes(self) -> list[Reading]:
        """For a catalog, the rows that say where a query should go, of the files that are no one skill's.

        From then on, `sets_of` gives only the other rows of those files.
        """
        routes = [file.take_routes() for file in self.common]
        for file in self.files:
            left_out = [each for each in (self.unmatched, self.unread, self._passed_over) if file.path in each]
            if file.is_named and left_out:  # It may name only skills from outside the catalog's folders.
                with contextlib.suppress(InputError, OSError):  # It is reported as it is.
                    if (reading := read_queries(self.parse(file.path), None)).found:
                        routes.append(reading)
                        del left_out[0][file.path]
        return routes

    def notices(self) -> Iterator[Notice]:
        """What was shared, and what was not read. Ask after `sets_of`, which finds more of that."""
        for error in self.unread.values():
            yield notice("queries_unread", f"A file of --queries was left out. {error.message}", error.next_step)
        if lines := self._listed(self.unmatched):
            files = count(len(lines), "file of --queries matches", "files of --queries match")
            yield notice(
                "queries_unmatched",
                f"{files} no skill: {some(lines, 3)}.",
                f"{HOW_TO_NAME} Remove one whose skill is gone.",
                lines,
            )
        if lines := self._listed(self._passed_over | self._unused):
            message = f"Not everything that --queries names is a trigger set: {some(lines, 3)}."
            yield notice("passed_over", message, evidence=lines)
        # In a catalog's routing file, the rows for no skill need no remark.
        sharing = [each.shared for each in self.common if len(each.routed) <= len(each.shared.found)]
        if counts := {each.parsed.path: len(each.found) for each in sharing if each.found}:
            lines = self._listed({path: f"{rows:,}" for path, rows in counts.items()})
            names = some([path.name for path in counts], 3)
            message = (
                f"No skill should load for the queries in {names} that name none ({sum(counts.values()):,} in all)."
            )
            yield notice("shared_negatives", message, evidence=lines)

    def _listed(self, reasons: dict[Path, str]) -> list[str]:
        start = os.path.commonpath([file.top for file in self.files])
        unusual = sorted((path, why) for path, why in reasons.items() if why not in USUAL_REASONS)
        return [f"{os.path.relpath(path, start)} ({why.rstrip('.')})" for path, why in unusual]

    def _give(self, file: FoundFile, skills: Sequence[Skill]) -> None:
        for skill in skills:
            self._own[skill.folder].append(file.path)

    def _sort_by_rows(self, file: FoundFile) -> None:
        """Decide whose a file is, where its path does not say."""
        reading = self._first_reading(file)
        if isinstance(reading, ForOtherSkills):
            self.unmatched[file.path] = f"it has queries for {reading.skills}"
        elif isinstance(reading, InputError):
            self.unread[file.path] = reading
        elif isinstance(reading, str):
            self._passed_over[file.path] = reading
        elif not reading.labelled:
            self._passed_over[file.path] = why_empty(reading)
        else:
            self._sort_labelled(file, reading)

    def _sort_labelled(self, file: FoundFile, reading: Reading) -> None:
        rows = reading.labelled
        subjects = {skill_key(name): name for entry in rows for name in _subjects(entry)}
        spoken_of = {skill_key(name) for entry in rows for name in entry.mentions}
        ruled_out = {skill_key(name) for entry in rows for name in entry.expects.not_routes}
        everyone = {key for skill in self._skills for key in keys_of(skill)}
        is_shared, is_meant = is_named_as_shared(file), file.is_named or has_plain_name(file)
        if not file.is_named and not reading.stands_for and (doubt := doubt_about(reading)):
            self.unmatched[file.path] = doubt
        elif any(map(_is_anyones_positive, rows)):
            if self._is_alone and is_meant:
                self._give(file, self._skills)
            else:
                self.unmatched[file.path] = "it does not say which skill should load"
        elif is_shared:
            is_mixed = spoken_of and not subjects
            self.common.append(CommonFile(_only_shared(reading), everyone if is_mixed else spoken_of, not subjects))
        elif subjects and not any(map(self._owners.called, {*subjects, *ruled_out})):
            self.unmatched[file.path] = f"it has queries for {', '.join(list(subjects.values())[:8])}"
        elif len(subjects) == 1:  # It is that skill's file, negatives and all.
            self.common.append(CommonFile(replace(reading, found=[]), {*subjects, *ruled_out}, subject=min(subjects)))
        elif reading.suite and ruled_out and not subjects:  # One pattern may rule out several skills.
            self.common.append(CommonFile(_only_shared(reading), everyone))
        elif subjects or is_meant or reading.suite or all(entry.expects.routes for entry in rows):
            self.common.append(CommonFile(_only_shared(reading), spoken_of, as_negatives=_as_negatives(reading)))
        else:
            self.unmatched[file.path] = "its negatives name no skill, and it is not called `negatives` or `shared`"

    def _first_reading(self, file: FoundFile) -> Reading | InputError | str:
        """The file as `read_candidate` reads it, if possible for a skill that it speaks of.

        Only a skill's name shows that the keys or headings of a file are skills, so the reader needs one.
        """
        for skill in self._written_in(file.path):
            reading = read_candidate(file.path, skill, self.parse, is_set=file.is_named)
            entries = reading.entries if isinstance(reading, Reading) else ()
            if any(skill_key(name) in keys_of(skill) for entry in entries for name in entry.mentions):
                return reading
        return read_candidate(file.path, self._skills[0], self.parse, is_set=file.is_named)

    def _written_in(self, path: Path) -> list[Skill]:
        """The skills whose names stand anywhere in a file."""
        try:
            text = "".join(filter(str.isalnum, repr(self.parse(path).document).casefold()))
        except (InputError, OSError):
            return []
        return [skill for skill in self._owners.all if any(key in text for key in keys_of(skill))]


def _subjects(entry: QueryRow) -> list[str]:
    """The skills whose queries the row is among. A negative's other skill is only a remark."""
    if entry.expects.label and (entry.owner or not entry.expects.label.value):
        return [entry.owner] if entry.owner else []
    return [name for name in entry.expects.routes if name != NO_SKILL]


def _is_anyones_positive(entry: QueryRow) -> bool:
    return bool(entry.expects.label and entry.expects.label.value and not _subjects(entry))


def _is_for_no_skill(entry: QueryRow) -> bool:
    """Whether the row says that no skill should load, or is a negative that names none."""
    expects = entry.expects
    return not entry.mentions if expects.label else expects.routes == (NO_SKILL,)


def _only_shared(reading: Reading) -> Reading:
    """What is left out or doubtful for one skill, as another's row is, says nothing of these."""
    shared = {"shared": True, "expected_skill": NO_SKILL}
    found = [(entry, query.model_copy(update=shared)) for entry, query in reading.found if _is_for_no_skill(entry)]
    labelled = {entry.row.place for entry in reading.labelled}
    skipped = [row for row in reading.skipped if row.row not in labelled]
    notices = [each for each in reading.notices if each.code != "other_skill_named"]
    return replace(reading, found=found, skipped=skipped, notices=notices, stands_for="")


def _as_negatives(reading: Reading) -> Reading | None:
    if reading.suite or not all(map(_only_routes, reading.labelled)):
        return None
    found = [
        (entry, query.model_copy(update={"should_trigger": False, "expected_skill": entry.expects.routes[0]}))
        for entry, query in reading.found
    ]
    return replace(reading, found=found)


def _only_routes(entry: QueryRow) -> bool:
    """Whether the row reads alike for every skill. A plugin's prefix and a fixture depend on where the skill lies."""
    expects = entry.expects
    says_more = expects.label or expects.not_routes or entry.owner or entry.files
    return not says_more and len(expects.routes) == 1 and not plugin_in(expects.routes[0])


def _read_routes(reading: Reading) -> Reading:
    """The same file, read for no skill. Some can be read only with a skill's name, and then give no row."""
    try:
        return read_queries(reading.parsed, None)
    except InputError:
        return replace(reading, found=[])


def _key(entry: QueryRow) -> _RowKey:
    return entry.row.place, entry.text
