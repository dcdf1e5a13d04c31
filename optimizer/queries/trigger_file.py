"""Read one file's queries for one skill, or for a catalog.

`formats` parses the file. `other_tools` gives its rows if it is another tool's, and otherwise `find_rows` finds them.
`read_rows` reads what each row says about any skill. This module turns that into labels for the skill in hand, and says
what was skipped or doubtful.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from optimizer.base.decoding import decode_input
from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_QUERIES, OverLimit
from optimizer.queries import vocabulary as v
from optimizer.queries.columns import misspelt, misspelt_notice
from optimizer.queries.conversation import changed_conversations
from optimizer.queries.find_rows import FoundRow, find_rows
from optimizer.queries.fixtures import find_fixtures
from optimizer.queries.formats.files import Parsed
from optimizer.queries.model import NO_SKILL, FaultyRow, Query, SkippedRow, Source
from optimizer.queries.other_tools import read_suite
from optimizer.queries.other_tools.as_rows import query_rows
from optimizer.queries.other_tools.suite import Suite
from optimizer.queries.read_rows import QueryRow, listing, read_rows, with_label
from optimizer.queries.rows import Label, Strength, key_label, title_label
from optimizer.queries.vocabulary import bare_name, full_name, key, plugin_in, side_of, skill_key
from optimizer.skills.model import Skill

_Labelled = tuple[bool, str | None]
"""Whether the skill should trigger, and the skill that should load where the file says."""

_MAX_ROWS = 4 * MAX_QUERIES
# In YAML, ` #` starts a comment even where the author meant an issue or a channel.
_CUT_BY_COMMENT = re.compile(r"(?m)^ *+(?:- ++)?(?:\w++: ++)?([^\s\"'#][^#\n]*) #\w")
_REMARK = re.compile(r"[.?!] \([^()]+\)$| (?:→|->|=>) ")


class ForOtherSkills(InputError):
    """A file has the queries of several skills, and the skill in hand is not among them."""

    def __init__(self, message: str, next_step: str, skills: Sequence[str]) -> None:
        super().__init__(message, next_step)
        self.skills = ", ".join(skills[:8])


@dataclass
class Reading:
    """All that was read from one file."""

    parsed: Parsed
    entries: list[QueryRow]
    """Every row with a query, labelled or not."""
    skipped: list[SkippedRow]
    stands_for: str
    """Another skill's name, where the file's labels for that skill were read as this one's."""
    found: list[tuple[QueryRow, Query]] = field(default_factory=list)
    """The labelled queries, each with the row that it came from."""
    notices: list[Notice] = field(default_factory=list)
    suite: Suite | None = None
    """What the file was read as, where it is another tool's."""
    unknown_keys: str = ""
    """The keys of its first row, where no row has a query."""

    @property
    def labelled(self) -> list[QueryRow]:
        """The rows that say something of any skill, whether or not they are this one's queries."""
        return [entry for entry in self.entries if entry.expects.says_anything]

    @property
    def parts(self) -> list[Path]:
        """The other files that were read as part of this one."""
        return self.suite.parts if self.suite else []

    @property
    def source(self) -> Source:
        positives = sum(query.should_trigger for _, query in self.found)
        shapes = dict.fromkeys(_shape(entry) for entry, _ in self.found)
        return Source(
            path=self.parsed.path,
            shape=f"{self.parsed.format}, {self.suite.tool if self.suite else ' and '.join(shapes)}",
            positives=positives,
            negatives=len(self.found) - positives,
            skipped=tuple(self.skipped),
        )


def read_queries(parsed: Parsed, skill: Skill | None, *, golden: bool = False) -> Reading:
    """A file's queries for one skill. With no skill, the queries that name the skill that should load.

    `golden` says that the file's folder holds golden examples, in which an unmarked row is a positive.
    """
    names = (skill.name, skill.folder.name) if skill else ()
    suite = read_suite(parsed, skill)
    rows = _rows(parsed, suite, names)
    results = list(_results(rows, parsed.path, names))
    entries = [result for result in results if isinstance(result, QueryRow)]
    if golden or any(map(is_golden_mark, entries)):
        entries = [_as_golden(entry, parsed.path) for entry in entries]
    labelled = [entry for entry in entries if entry.expects.says_anything]
    if len(labelled) > MAX_QUERIES:
        raise too_many(str(parsed.path))
    skill_labels = _SkillLabels(labelled, parsed.path, names, skill.folder if skill else Path())
    skill_labels.lists_negatives &= not suite  # Another tool's test forbids a skill only for itself.
    skipped = [row for row in results if isinstance(row, SkippedRow)]
    reading = Reading(parsed, entries, skipped, skill_labels.stands_for, suite=suite)
    if rows and not results:
        reading.unknown_keys = listing(rows[0].fields)
    _report_unlabelled(reading)
    sides = {entry.side for entry in labelled}
    left_out: list[str] = []
    for entry in labelled:
        said = skill_labels.for_skill(entry) if skill else skill_labels.for_catalog(entry)
        if isinstance(said, str):
            reading.skipped.append(SkippedRow(row=entry.row.place, reason=said))
            continue
        fixtures = find_fixtures(entry.files, parsed.path, skill.folder if skill else None, entry.files_root)
        left_out += [f"{entry.row.place}: {reason}" for reason in fixtures.left_out]
        query = Query(
            text=entry.text,
            should_trigger=said[0],
            group=entry.group,
            side=side_of(entry.side, sides),
            expected_skill=skill_labels.as_in_queries(said[1]),
            files=fixtures.files,
            files_root=fixtures.root,
            unreviewed=entry.unreviewed,
            history=entry.history,
            real=entry.real,
        )
        reading.found.append((entry, query))
    _require_most_rows(reading, len(labelled))
    reading.notices += _notices(reading, left_out)
    reading.notices += misspelt_notice(parsed.path, ((row.place, dict(row.fields.all)) for row in rows))
    return reading


def _require_most_rows(reading: Reading, labelled: int) -> None:
    """Refuse a file of which only the smaller part could be read, since that part may be misread too."""
    faulty = [row for row in reading.skipped if isinstance(row, FaultyRow)]
    if reading.found and len(faulty) > labelled:
        raise InputError(
            f"{reading.parsed.path}: {len(faulty):,} of its {len(faulty) + labelled:,} rows could not be read. "
            f"The first is {faulty[0].row}: {faulty[0].reason.rstrip('.')}.",
            "Mend or remove them. If a column's name is not known, name it with --column, as in --column label=NAME.",
        )


def _report_unlabelled(reading: Reading) -> None:
    """Report the rows that have no label. One among labelled rows is skipped, and a whole list gets a notice."""
    labelled_lists = {entry.row.collection for entry in reading.labelled}
    other_lists: dict[int, list[str]] = {}
    for entry in reading.entries:
        if entry.expects.says_anything:
            continue
        if entry.row.collection in labelled_lists or not labelled_lists:
            reason = entry.expects.doubt or "; ".join(["it has no label", *misspelt(dict(entry.row.fields.all))])
            is_case = bool(entry.keys & v.OUTPUT_KEYS)  # An output case needs no label.
            reading.skipped.append((SkippedRow if is_case else FaultyRow)(row=entry.row.place, reason=reason))
        elif not entry.keys & v.OUTPUT_KEYS and (" " in entry.text or not entry.text.isascii()):
            other_lists.setdefault(entry.row.collection, []).append(entry.row.place)
    if other_lists:
        message = f"{reading.parsed.path.name} also has lists with no labels, which were not read."
        evidence = [f"{places[0]} on ({len(places)} in all)" for places in other_lists.values()]
        reading.notices.append(notice("unlabelled_list", message, "If they are queries, label them.", evidence))


def is_golden_mark(entry: QueryRow) -> bool:
    """Whether the row has `expect.skill_should_not_match`, with which golden examples mark their negatives.

    A golden example is a sample input with its expected output. Those without this mark are positives.
    """
    return "skillshouldnotmatch" in entry.keys or any(
        key_label(name) == Label(False, Strength.EXPLICIT) and isinstance(value, bool)
        for name, value in _expectations(entry).items()
    )


def too_many(subject: str) -> OverLimit:
    return OverLimit(f"{subject} has more than the limit of {MAX_QUERIES:,} queries.", "Use a sample of them.")


def _rows(parsed: Parsed, suite: Suite | None, names: Sequence[str]) -> list[FoundRow]:
    titles = (parsed.path.name.partition(".")[0], parsed.path.absolute().parent.name)
    labels = [label for title in titles if (label := title_label(title, names[0] if names else ""))]
    # The name of a file or its folder labels only the rows that do not say otherwise.
    label = next((Label(x.value, Strength.HINT) for x in labels if x != Label(True, Strength.HINT)), None)
    if suite:
        return query_rows(suite, label)
    rows = list(islice(find_rows(parsed.document, parsed.path, names, label), _MAX_ROWS + 1))
    if len(rows) > _MAX_ROWS:
        raise too_many(str(parsed.path))
    return rows


def _results(rows: Sequence[FoundRow], path: Path, names: Sequence[str]) -> Iterator[QueryRow | SkippedRow]:
    collections: dict[int, list[FoundRow]] = {}
    for row in rows:
        collections.setdefault(row.collection, []).append(row)
    for collection in collections.values():
        yield from read_rows(collection, path, names)


def _expectations(entry: QueryRow) -> dict[str, Any]:
    fields = entry.row.value.items() if isinstance(entry.row.value, dict) else ()
    return next((x for name, x in fields if key(name) in ("expect", "expected") and isinstance(x, dict)), {})


def _as_golden(entry: QueryRow, path: Path) -> QueryRow:
    if entry.expects.says_anything or not entry.text.strip() or not _expectations(entry):
        return entry
    return with_label(entry, Label(True, Strength.EXPLICIT), path)


def _shape(entry: QueryRow) -> str:
    if entry.expects.label is None:
        return "rows with an expected skill"
    return "lists by label" if entry.row.context.label else "labelled rows"


def _is_labelled_by_skill_column(entry: QueryRow) -> bool:
    is_stated = entry.keys & (v.ROUTE_KEYS | v.LABEL_KEYS - v.OWNER_KEYS) or _expectations(entry)
    return bool(entry.expects.routes and not entry.expects.label and entry.keys & v.OWNER_KEYS and not is_stated)


def _notices(reading: Reading, left_out: Sequence[str]) -> Iterator[Notice]:
    path = reading.parsed.path
    if reading.stands_for:
        message = f"{path.name} names the skill {reading.stands_for}. Its labels were read as this skill's."
        yield notice("other_skill_named", message, "If the skill was renamed, change the name in the file.")
    if left_out:
        message = f"{path.name} names files that trials will not have."
        yield notice("fixture_left_out", message, "Put them beside it, and give their paths from there.", left_out)
    yield from changed_conversations(path, [f"{e.row.place}: {each}" for e, _ in reading.found for each in e.changes])
    yield from _merged_parts(reading)
    if reading.suite:
        places = {entry.row.place for entry, _ in reading.found}
        used = [
            test for test in reading.suite.tests if test.place in places or test.unreadable or not test.grades_output
        ]
        yield from reading.suite.notices(used, grading=False)
    if any(map(_is_labelled_by_skill_column, reading.entries)):
        message = f"{path.name} has no label that is known, so each row's `skill` was read as the one that should load."
        yield notice("skill_as_label", message, "If another column holds the labels, name it with --column label=NAME.")
    yield from _doubtful_texts(reading)


def _merged_parts(reading: Reading) -> Iterator[Notice]:
    """Warn when several parts of a file each have both labels, since they may be the sets of different skills.

    Raises `InputError` if all those parts are named as skills are.
    """
    path = reading.parsed.path
    labels: dict[str, set[bool]] = {}
    for entry, query in reading.found:
        if entry.row.context.section and entry.expects.label and not entry.row.context.owner:
            labels.setdefault(entry.row.context.section, set()).add(query.should_trigger)
    sections = [section for section, found in labels.items() if len(found) == 2]
    if len(sections) > 1 and all(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", section) for section in sections):
        raise ForOtherSkills(
            f"{path} has parts named {', '.join(sections[:8])}, which may be other skills. None is named for this one.",
            "Name this skill's part after it, or put the parts in one list if all are its own.",
            sections,
        )
    if len(sections) > 1:
        message = f"The parts of {path.name} were all read as this skill's queries."
        yield notice("parts_merged", message, "If they are for several skills, name each after its skill.", sections)


def _doubtful_texts(reading: Reading) -> Iterator[Notice]:
    path = reading.parsed.path
    is_prose = reading.parsed.format.startswith(("Markdown", "text"))
    if is_prose and (remarked := [query.text for _, query in reading.found if _REMARK.search(query.text)]):
        message = f"In {path.name}, these queries were read whole, with what may be a remark at the end."
        yield notice("remark_kept", message, "Put quotation marks round the query alone.", remarked)
    is_table = reading.parsed.format.startswith(("CSV", "TSV", "xlsx"))
    if is_table and (marked := [query.text for _, query in reading.found if query.text.startswith(("# ", "// "))]):
        message = f"In {path.name}, these rows start as comments do, but have labels, so they were read as queries."
        yield notice("comment_read", message, "To leave a row out, delete it, or add a `skip` column.", marked)
    if reading.parsed.format.startswith("YAML"):
        cut = {text.strip() for text in _CUT_BY_COMMENT.findall(decode_input(reading.parsed.data, path).text)}
        if texts := [query.text for _, query in reading.found if query.text in cut]:
            message = f"In {path.name}, YAML takes what follows ` #` for a comment, so these queries end there."
            yield notice("cut_at_comment", message, "Put quotation marks round the whole query.", texts)


class _SkillLabels:
    """Turns what a file says about any skills into labels for the skill with these names, or routes for a catalog."""

    def __init__(self, entries: Sequence[QueryRow], path: Path, names: Sequence[str], folder: Path) -> None:
        self._skill = names[0] if names else ""
        self._names = {skill_key(name) for name in names}
        positives = [entry for entry in entries if entry.expects.label and entry.expects.label.value]
        self._subjects = {skill_key(name): name for e in positives for name in e.expects.routes or [e.owner] if name}
        self.stands_for = ""
        mentioned = {name for entry in entries for name in entry.mentions}
        self._other_plugins = _other_plugins([n for n in mentioned if skill_key(n) in self._names], path, folder)
        if names and not any(map(self._is_own, mentioned)):
            self._read_as_other(entries, path)
        self._has_own_lists = any(self._is_own(entry.owner) for entry in entries)
        # With this skill's name on a negative row, that column holds the skill under test, not the one to load.
        self._owners_are_tested = any(
            self._is_own(e.expects.owner) and e.expects.label and not e.expects.label.value for e in entries
        )
        self.lists_negatives = any(
            entry.keys & v.NOT_ROUTE_KEYS and any(map(self._is_own, entry.expects.not_routes)) for entry in entries
        )

    def _read_as_other(self, entries: Sequence[QueryRow], path: Path) -> None:
        """Read a file that names one other skill, and never this one, as this skill's.

        Such a file was probably written before the skill was renamed or copied.
        """
        owners = {skill_key(name): name for e in entries if e.expects.label and (name := e.row.context.owner)}
        owners = owners or {skill_key(name): name for name in self._subjects.values()}
        if len(owners) == 1:
            self.stands_for = bare_name(next(iter(owners.values())))
            self._names |= {*owners, *(self._subjects if len(self._subjects) == 1 else ())}
        elif owners and any(entry.owner for entry in entries):
            raise ForOtherSkills(
                f"{path} has queries for {', '.join(list(owners.values())[:8])}, and none for {self._skill}.",
                f"Add a list for {self._skill}, or name another file with --queries.",
                list(owners.values()),
            )

    def for_skill(self, entry: QueryRow) -> _Labelled | str:
        """The entry as this skill's query, or the reason why it is not one."""
        expects, owner = entry.expects, entry.owner
        named = any(map(self._is_own, expects.routes))
        route = expects.routes[0] if expects.routes else None
        if any(map(self._is_own, expects.not_routes)):
            return "it both expects this skill and rules it out" if named else (False, route)
        if expects.label is None:
            return self._by_route(route, named) if route else "it says nothing of this skill"
        if owner and not self._is_own(owner):
            is_tested = self._owners_are_tested or skill_key(owner) in self._subjects
            if expects.owner and not expects.label.value and not is_tested:
                return False, route or bare_name(owner)
            return (True, self._skill) if named and not self._has_own_lists else "it is for another skill"
        if expects.label.value:
            return self._by_route(route, named) if route else (True, None)
        if named:
            return False, None  # Some files name the skill under test on every row.
        if not owner and route and skill_key(route) in self._subjects:
            return "it is for another skill"
        return False, route

    def for_catalog(self, entry: QueryRow) -> _Labelled | str:
        """The skill that should load for the entry, or the reason why it is left out."""
        expects, owner = entry.expects, full_name(entry.owner)
        route = expects.routes[0] if expects.routes else None
        if expects.label and expects.label.value:
            route = route or owner
        elif expects.label and route and skill_key(route) in ({skill_key(owner)} if owner else self._subjects):
            route = None
        return (route != NO_SKILL, route) if route else "it names no expected skill"

    def _by_route(self, route: str, named: bool) -> _Labelled | str:
        if named:
            return True, self._skill
        if self.lists_negatives and route != NO_SKILL:
            return "it is for another skill, and the file lists this skill's negatives by name"
        return False, route

    def _is_own(self, name: str) -> bool:
        return skill_key(name) in self._names and plugin_in(name) not in self._other_plugins

    def as_in_queries(self, name: str | None) -> str | None:
        """A plugin's prefix is kept only where it may be needed: in a catalog, and for a namesake of this skill."""
        return name and (name if not self._skill or plugin_in(name) in self._other_plugins else bare_name(name))


def _other_plugins(spellings: Sequence[str], path: Path, folder: Path) -> set[str]:
    """Where a file names the skill in several plugins, those that the skill in `folder` does not lie in."""
    plugins = set(map(plugin_in, spellings)) - {""}
    others = plugins - set(folder.parts) if len(plugins) > 1 else set()
    if others and len(plugins - others) != 1:
        names = " and ".join(sorted(set(map(full_name, filter(plugin_in, spellings)))))
        raise InputError(
            f"{path} names {names}, and it is not clear which is {folder}.",
            "Give this skill's rows its name without a prefix, and the other's rows `should_trigger: false`.",
        )
    return others
