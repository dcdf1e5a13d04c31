"""Make one set from the queries of several files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_QUERIES
from optimizer.queries.model import LABEL_NAMES, Query, Side
from optimizer.queries.reading import Reading, too_many
from optimizer.queries.replacement import SUFFIX
from optimizer.queries.vocabulary import side_of, side_words


def merge(readings: Sequence[Reading], skill_name: str, *, keep_conflicts: bool) -> tuple[list[Query], list[Notice]]:
    """Each text once. With `keep_conflicts`, once for each label; without, two labels raise `InputError`."""
    if sum(len(reading.found) for reading in readings) > MAX_QUERIES:
        raise too_many("The trigger set")
    located = list(_located(readings, skill_name))
    by_user = {query.text for _, query in located if not query.unreviewed}
    kept: dict[tuple[str, object], tuple[str, Query]] = {}
    first: dict[str, tuple[str, Query]] = {}
    duplicates, on_both_sides = [], []
    for place, query in located:
        if query.unreviewed and query.text in by_user:
            duplicates.append(f"{place}: {query.text}")
            continue
        first_place, rival = first.setdefault(query.text, (place, query))
        if not keep_conflicts and _claim(rival, skill_name) != _claim(query, skill_name):
            raise InputError(
                f"The query {query.text[:80]!r} is {_claim(rival, skill_name)} in {first_place}, "
                f"and {_claim(query, skill_name)} in {place}.",
                "Remove or relabel one of them.",
            )
        identity = (query.text, _claim(query, skill_name))
        if identity in kept:
            earlier = kept[identity][1]
            duplicates.append(f"{place}: {query.text}")
            on_both_sides += [query.text] * (len({earlier.side, query.side} - {None}) == 2)
            query = _combined(earlier, query)
        kept[identity] = (place, query)
    return [query for _, query in kept.values()], list(_notices(duplicates, on_both_sides))


def _claim(query: Query, skill_name: str) -> str:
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
    return Path(path.name.removesuffix(SUFFIX)).stem.replace(skill_name, "")


def _combined(earlier: Query, later: Query) -> Query:
    update = {name: getattr(earlier, name) or getattr(later, name) for name in Query.model_fields}
    return Query(**{**update, "side": "train" if "train" in (earlier.side, later.side) else update["side"]})


def _notices(duplicates: Sequence[str], on_both_sides: Sequence[str]) -> Iterator[Notice]:
    if duplicates:
        rows = "1 row repeats" if len(duplicates) == 1 else f"{len(duplicates):,} rows repeat"
        yield notice("duplicates", f"{rows} another. Each query counts once.", "Remove the repeats.", duplicates)
    if on_both_sides:
        message = "Some queries are in both train and held-out. They count as train."
        yield notice("on_both_sides", message, "Keep each on one side.", on_both_sides)
