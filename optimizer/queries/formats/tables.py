"""Read tables: delimited text, workbooks, and the grids that other formats hold.

A table becomes lists and mappings as in JSON, with `Located` and `Outline`, so one set of rules reads every format.
"""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.base.limits import (
    MAX_QUERIES,
    MAX_TRIGGER_FILE_BYTES,
    MAX_UNPACKED_BYTES,
    MAX_VALUES,
    MIB,
    OverLimit,
)
from optimizer.queries.columns import clean_name, named_columns
from optimizer.queries.model import SkippedRow
from optimizer.queries.rows import Strength, key_label, title_label, truth, value_label
from optimizer.queries.vocabulary import ALL_TEXT_KEYS, CATEGORY_KEYS, LABEL_KEYS, ROUTE_KEYS, key

Line = tuple[str, Sequence[Any]]
"""A row's place in its file, and its cells."""

_DELIMITERS = ",;\t|"
_COMMENT = re.compile(r"(?:#++|//)(?: (?! *[,;|])|\r?$)")
_BETWEEN_NAMES = re.compile(r"\s*(?:<tab>|\\t|[\t,;|]|  )\s*", re.I)
_HEADER_WITHIN = 30
_MAX_COLUMNS = 256
_SHEET_ROWS = 1_048_576


@dataclass(frozen=True, slots=True)
class Located:
    """A list item that knows its place in the file, such as `line 12`."""

    place: str
    value: Any


@dataclass
class Outline:
    """Headings or sheets, with what is under each. Unlike a mapping's keys, titles may repeat or be empty."""

    sections: list[tuple[str, Any]] = field(default_factory=list)


def parse_delimited(text: str, path: Path) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TRIGGER_FILE_BYTES))
    if re.search(rf"(?m)^(?:[^,;\t|\n\"]*+[,;\t|]){{{100 * _MAX_COLUMNS}}}", text):
        raise OverLimit(f"{path} has over {100 * _MAX_COLUMNS:,} columns.", "Check that it is the right file.")
    delimiter = delimiter_of(text)
    try:
        grid = read_grid(_lines(text, delimiter, strict=True), path)
    except csv.Error as error:
        if delimiter == "\t":  # Most writers of TSV quote nothing, so a query may start with a quotation mark.
            return read_grid(_lines(text, delimiter, quoting=csv.QUOTE_NONE), path)
        raise InputError(
            f"{path}, {error}: a quotation mark is unclosed or out of place.",
            'Put the whole cell in quotation marks, and write each one inside it as "".',
        ) from error
    if delimiter in ",;":
        _refuse_cut_queries(grid, text.split("\n"), delimiter, path)
    return grid


def delimiter_of(text: str) -> str:
    """The delimiter that gives a header. The commas in queries mislead `csv.Sniffer`."""
    return max(_DELIMITERS, key=lambda delimiter: _fit(text, delimiter))


def _refuse_cut_queries(grid: Any, lines: Sequence[str], delimiter: str, path: Path) -> None:
    """Refuse a query that an unquoted comma has cut. The sign is that only this separator has a space after it."""
    for _, rows in grid.sections if isinstance(grid, Outline) else ():
        for row in (row for row in rows if isinstance(row.value, dict)):
            line = lines[int(row.place.removeprefix("line ")) - 1]
            for query in (cell for name, cell in row.value.items() if cell and _is_text(name)):
                before, cut, after = line.partition(f"{query}{delimiter} ")
                is_odd = before.endswith(delimiter) or (not before and re.match(rf'[^"]*?{delimiter}\S', after))
                first, *rest = map(value_label, after.split(delimiter, _MAX_COLUMNS))
                if cut and is_odd and after[:1] not in ('"', "") and (not first or any(rest)):
                    raise InputError(
                        f"{path}, {row.place}: the query may go on after {query[-40:]!r}, into the next column.",
                        f"Put quotation marks round the query, or remove the space after the {delimiter!r}.",
                    )


def rows_of_columns(node: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of a table that is stored by column, as data frames are. Empty for any other mapping."""
    columns = {
        "label" if key(name) == "labels" else name: list(cells.values()) if isinstance(cells, dict) else cells
        for name, cells in node.items()
        if isinstance(cells, list | dict) and cells
    }
    indexes = {tuple(cells) for cells in node.values() if isinstance(cells, dict)}
    is_table = len({len(cells) for cells in columns.values()}) == 1 and len(indexes) < 2
    if not is_table or not any(all(truth(cell) is not None for cell in cells) for cells in columns.values()):
        return []
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return rows if any(_is_text(name) and isinstance(cell, str) for name, cell in rows[0].items()) else []


def is_delimited(text: str) -> bool:
    """Whether some delimiter gives a header that names both queries and labels."""
    return any(_fit(text, delimiter)[0] >= 2 for delimiter in _DELIMITERS)


def parse_workbook(data: bytes, path: Path) -> Outline:
    """Each visible sheet, under its name. A formula gives the value that was saved with it."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise OverLimit(f"{path} unpacks to over {MAX_UNPACKED_BYTES // MIB} MiB.", "Save the sheet as CSV.")
            warnings.simplefilter("ignore")
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return Outline([(sheet.title, read_grid(_sheet_lines(sheet), path)) for sheet in sheets])
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise InputError(f"{path} is not a readable workbook ({error}).", "Save it again as xlsx or CSV.") from error


def read_grid(lines: Iterable[Line], path: Path) -> Any:
    """A table's rows as mappings. Where the columns are named for labels, one list of queries for each column."""
    filled = list(_filled(lines, path))
    is_wide = any(len(cells) > 1 for _, cells in filled)
    rows = [line for line in filled if not _is_comment(line[1], is_wide)]
    start = max(range(len(rows[:_HEADER_WITHIN])), key=lambda index: _header_score(rows[index][1]), default=0)
    if rows and _header_score(rows[start][1]):
        header, after = [str(cell).strip() for cell in rows[start][1]], filled.index(rows[start]) + 1
    elif header := _unstated_header(rows, (cells[0] for _, cells in filled if _is_comment(cells, is_wide))):
        after = 0
    else:
        return _with_unknown_header(rows)
    names = [key(name) for name in header]
    body = [line for line in filled[after:] if not _repeats(line[1], names)]
    if not _is_two_lists(header):
        # A title such as "Should trigger" labels the table under it.
        title = next((cells[0] for _, cells in filled[:after] if len(cells) == 1 and title_label(str(cells[0]))), "")
        return _in_sections(str(title), body, header, path)
    table = [(place, _fitted(place, cells, header, path)) for place, cells in body if not _is_comment(cells, False)]
    columns = [(name, [Located(place, cells[i]) for place, cells in table]) for i, name in enumerate(header)]
    return Outline([(name, cells) for name, cells in columns if title_label(name)])


def _repeats(cells: Sequence[Any], names: Sequence[str]) -> bool:
    """Whether a row is the header again, as in files that were joined."""
    return len(cells) == len(names) and all(key(str(cell)) == name for cell, name in zip(cells, names, strict=True))


def table_rows(table: Any) -> list[tuple[str, dict[str, Any]]]:
    """The rows of a parsed table as one list, each with its place."""
    if isinstance(table, Outline):
        return [row for _, section in table.sections for row in table_rows(section)]
    cells = [(row.place, row.value) for row in table if not isinstance(row.value, SkippedRow)]
    return [(place, value if isinstance(value, dict) else {"query": value}) for place, value in cells]


def _in_sections(title: str, body: Iterable[Line], header: list[str], path: Path) -> Outline:
    outline, has_labels = Outline([(title, [])]), _header_score(list(map(clean_name, header))) == 2
    for place, cells in body:
        label = title_label(cells[0]) if len(cells) == 1 and isinstance(cells[0], str) else None
        if label and label.strength > Strength.HINT and (title or not has_labels):
            outline.sections.append((cells[0], []))
        elif not _is_comment(cells, has_labels):
            outline.sections[-1][1].append(Located(place, _row(place, cells, header, path)))
        elif _may_be_a_row(cells[0], header):
            reason = "it is a comment. If it is a query, put quotation marks round it"
            outline.sections[-1][1].append(Located(place, SkippedRow(row=place, reason=reason)))
    return outline


def _is_comment(cells: Sequence[Any], needs_label: bool) -> bool:
    """Whether a row starts with `# ` or `// `, and is no header and has no label.

    Where each row needs a label, `#note` alone is a comment too, but `#12 is failing` is not.
    """
    if not str(cells[0]).startswith(("#", "//")) or any(map(value_label, cells[1:])):
        return False
    if len(cells) > 1:
        return bool(_COMMENT.match(cells[0])) and cells[0] != "#" and not _header_score(cells)
    return bool(_COMMENT.match(cells[0])) or (needs_label and not cells[0][1:2].isdigit())


def _may_be_a_row(comment: str, header: Sequence[str]) -> bool:
    cells = re.split(r"\t|[,;|](?! )", comment)
    return len(cells) == len(header) > 1 and not _header_score(cells)


def _row(place: str, cells: Sequence[Any], header: Sequence[str], path: Path) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, cell in zip(header, _fitted(place, cells, header, path), strict=True):
        if name and row.setdefault(name, cell) != cell and _header_score([name, "query"]) + _is_text(name) > 1:
            raise InputError(f"{path}, {place}: two columns named {name!r} disagree.", "Remove or rename one.")
    return row


def _fitted(place: str, cells: Sequence[Any], header: Sequence[str], path: Path) -> list[Any]:
    """The row with one cell for each column."""
    if len(cells) > len(header):
        raise InputError(
            f"{path}, {place}: the row has {len(cells)} cells, and the header has {len(header)}.",
            "Put quotation marks round a query that holds the separator, or give the column a name.",
        )
    return [cell for cell, _ in zip_longest(cells, header, fillvalue="")]


def _unstated_header(rows: list[Line], comments: Iterable[str]) -> list[str]:
    """The names of the columns where no row gives them: from the user, from a comment, or for a query and a label."""
    width = max((len(cells) for _, cells in rows), default=0)
    numbers = [str(number) for number in range(1, width + 1)]
    if not named_columns().keys().isdisjoint(numbers):
        return numbers
    for names in map(_names_in, comments):
        if _header_score(names) == 2 and len(names) >= width:
            return [name.partition(" (")[0] for name in names]
    for side in (1, 0):
        if rows and all(len(cells) == 2 for _, cells in rows[:2]) and _starts_with_label(rows, side):
            return ["text", "label"] if side else ["label", "text"]  # Unlike `query`, `text` may be any data.
    return []


def _names_in(comment: str) -> list[str]:
    """The columns that a comment would name if it were like `# Each line: prompt<TAB>expected`."""
    return _BETWEEN_NAMES.split(re.sub(r"^[#/ ]*(?:[^:,;\t|<]*:)?", "", comment[:2000]).strip())


def _with_unknown_header(rows: list[Line]) -> list[Located]:
    """Single cells are queries. Otherwise the first row names the columns."""
    if all(len(cells) == 1 for _, cells in rows):
        return [Located(place, cells[0]) for place, cells in rows]
    header = [str(cell) for cell in rows[0][1]]
    return [Located(place, dict(zip(header, cells, strict=False))) for place, cells in rows[1:] or rows]


def _starts_with_label(rows: list[Line], column: int) -> bool:
    """Whether the first cell is a label. `should_trigger` is one above `should_not_trigger`, but not above `no`."""
    first, second = (cells[column] for _, cells in (rows * 2)[:2])
    return bool(value_label(first)) and (truth(first) is not None or truth(second) is None)


def _is_text(name: str) -> bool:
    return key(clean_name(name)) in ALL_TEXT_KEYS


def _is_two_lists(names: Sequence[str]) -> bool:
    labels = {label.value for name in names if (label := title_label(name))}
    return len(labels) == 2 and not any(map(_is_text, names))


def _header_score(cells: Sequence[Any]) -> int:
    """How much a row looks like a header: 2 if it names both queries and labels, 1 if either, and otherwise 0."""
    names = [clean_name(cell) for cell in cells if isinstance(cell, str) and not cell.isdigit()]
    if _is_two_lists(names):
        return 2
    named = any(key(name) in LABEL_KEYS | ROUTE_KEYS | CATEGORY_KEYS for name in names)
    if any(map(_is_text, names)):
        return 1 + (named or any(map(key_label, names)))
    return int(len(cells) > 1 and any(key(name) in LABEL_KEYS | ROUTE_KEYS for name in names))


def _fit(text: str, delimiter: str) -> tuple[int, ...]:
    """How well a delimiter fits: the score of the best header, and then the signs that break a tie."""
    lines = (cells for _, cells in _lines(text[:200_000], delimiter) if any(cells) and not _is_comment(cells, False))
    top = list(islice(lines, 10 * _HEADER_WITHIN))
    divided = [cells for cells in top if len(cells) > 1]
    labelled = sum(any(map(value_label, cells[:_MAX_COLUMNS])) for cells in divided)
    has_tabs = delimiter == "\t" and 2 * len(divided) > len(top)
    return max(map(_header_score, top[:_HEADER_WITHIN]), default=0), has_tabs, labelled, divided == top


def _lines(text: str, delimiter: str, **dialect: Any) -> Iterator[Line]:
    """The rows of delimited text. A comment is one cell, whatever separators and quotation marks it holds."""
    lines, number = enumerate(io.StringIO(text), 1), 0
    try:
        for number, line in lines:
            # The reader takes further lines only while a quoted cell is open.
            row = chain([line], (more for _, more in lines))
            reader = csv.reader(row, delimiter=delimiter, skipinitialspace=True, **dialect)
            yield f"line {number}", [line] if _is_comment_line(line.strip(), delimiter) else next(reader, [])
    except csv.Error as error:
        raise csv.Error(f"line {number}") from error


def _is_comment_line(line: str, delimiter: str) -> bool:
    """A program writes a query such as `# of rows` with no quotation marks, so a line with a label is a row."""
    if not _COMMENT.match(line):
        return False
    cells = re.split(f"[{delimiter}](?! )", line, maxsplit=_MAX_COLUMNS)
    return not any(map(value_label, cells[1:])) or _header_score(_names_in(line)) == 2


def _sheet_lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs state the wrong size.
    for number, cells in enumerate(islice(sheet.iter_rows(values_only=True), _SHEET_ROWS), 1):
        yield f"sheet {sheet.title!r}, row {number}", cells[:_MAX_COLUMNS]


def _filled(lines: Iterable[Line], path: Path) -> Iterator[Line]:
    """The rows that are not blank, without their empty last cells."""
    rows = values = 0
    for place, raw in lines:
        cells = ["" if cell is None else cell.strip() if isinstance(cell, str) else cell for cell in raw]
        while cells and cells[-1] == "":
            cells.pop()
        if not cells:
            continue
        rows, values = rows + 1, max(values, len(cells))
        if rows > MAX_QUERIES + _HEADER_WITHIN or rows * values > MAX_VALUES:
            raise OverLimit(f"{path} has over {MAX_QUERIES:,} rows or {MAX_VALUES:,} cells.", "Use a sample of them.")
        yield place, cells
