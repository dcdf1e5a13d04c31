"""Write changed rows into CSV, TSV, Markdown or plain text. Only the cells and the items that differ are replaced."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from optimizer.queries.formats.files import Parsed
from optimizer.queries.formats.markdown import QUOTES
from optimizer.queries.formats.splices import FORMER, Address, FileText, RowChange, Splice, Unwritable, spliced
from optimizer.queries.formats.tables import delimiter_of
from optimizer.queries.rows import title_label
from optimizer.queries.vocabulary import key

_ITEM = re.compile(r"( *).*\n(?:\n*\1 +\S.*\n)*")
_HEADING = re.compile(r"^(?:#+ (.+)|(\w.*):)\n\n?", re.MULTILINE)
_LEAD = re.compile(r"""[ >]*(?:(?:[-*+•]|(\d+)[.)]) +)?(?:\[[ xX]\] +)?""")
_REMARK = re.compile(rf"[{''.join(QUOTES.values())}] \w")
_FORMULA = re.compile(r"=|[-+@][\w+]+[(|]")


class LineWriter:
    def __init__(self, parsed: Parsed, file: FileText) -> None:
        self._text, self._starts = file.text, file.line_starts
        self._is_markdown = parsed.format.startswith("Markdown")
        self._is_sheet = parsed.format.startswith(("CSV", "TSV"))
        self._delimiter = mark = delimiter_of(file.text) if self._is_sheet else "|"
        quoted = r' *"(?:[^"]|"")*+"' if self._is_sheet else r"(?:\\\||[^|\n])*"
        self._cell = re.compile(rf"({quoted}|[^{mark}\n]*)([{mark}\n])")
        self._rows: dict[int, Any] = {}
        self._headers: dict[tuple[str, ...], tuple[int | None, list[str]]] = {}
        self._emptied: set[str] = set()

    def address(self, place: str, value: Any) -> Address | None:
        """A row has one if it is a row of a table, or an item that holds only a query."""
        if not re.fullmatch(r"line \d+", place):
            return None
        line = int(place.removeprefix("line ")) - 1
        self._rows[line] = value
        if isinstance(value, dict):
            is_found = self._is_sheet or self._header(line)[0] is not None
        else:
            is_table = self._is_markdown and self._text.startswith("|", self._starts[line])
            is_found = len(self._cells(line)) == 1 if self._is_sheet else not is_table and bool(self._query(line))
        return (line,) if is_found else None

    def splices(self, changes: Sequence[RowChange]) -> Iterator[Splice]:
        added = self._new_columns(changes)
        rows = {int(change.address[0]): change for change in changes if change.address}
        every = {line: RowChange((line,), row, row) for line, row in self._rows.items()} | rows
        staying = _former_columns(change.new for change in (*every.values(), *changes))
        self._emptied = _former_columns(change.old for change in changes if self._is_sheet) - staying
        if added or self._emptied:  # Every row of a table gains or loses a cell with a column.
            rows = every
            for header, names in {self._header(line)[0]: self._header(line)[1] for line in rows}.items():
                if header is None or not self._is_sheet:
                    raise Unwritable
                yield from self._fill(header, [*names, *added], {}, {name: name for name in added})
        for line, change in rows.items():
            if change.after or change.new is None:
                yield Splice(self._starts[line], self._end(line))
            else:
                yield from self._patch(line, change.new, added)
        yield from self._join(changes, added)

    def _join(self, changes: Sequence[RowChange], added: Sequence[str]) -> Iterator[Splice]:
        """Put each row that is new or moves at the end of its list."""
        joining: dict[Address, list[RowChange]] = defaultdict(list)
        for change in changes:
            if change.after:
                joining[change.after].append(change)
        for (last, *heading), group in sorted(joining.items(), key=lambda each: len(each[0])):
            lines = "".join(self._row_after(int(last), change, added, n) for n, change in enumerate(group, 1))
            end = self._end(int(last))
            yield self._new_list(str(heading[0]), lines) if heading else Splice(end, end, lines)

    def _new_list(self, name: str, lines: str) -> Splice:
        """No row has this label yet. The lines go under the file's heading for it, or else under a new one."""
        text, wanted = self._text, title_label(name)
        for found in _HEADING.finditer(text):
            if title_label(found[1] or found[2]) == wanted:
                gap = "\n" * (self._is_markdown and bool(text[found.end() : found.end() + 1].strip()))
                return Splice(found.end(), found.end(), lines + gap)
        title = name.replace("_", " ").capitalize()
        return Splice(len(text), len(text), (f"\n## {title}\n\n" if self._is_markdown else f"\n{title}:\n") + lines)

    def _new_columns(self, changes: Sequence[RowChange]) -> list[str]:
        added: list[str] = []
        for change in (change for change in changes if change.new is not None):
            like = self._rows[int((change.after or change.address or ())[0])]
            if isinstance(like, dict) != isinstance(change.new, dict):
                raise Unwritable
            added += [name for name in change.new if name not in like] if isinstance(like, dict) else []
        return list(dict.fromkeys(added))

    def _patch(self, line: int, new: Any, added: Sequence[str]) -> Iterator[Splice]:
        old = self._rows[line]
        if isinstance(new, dict):
            yield from self._fill(line, [*self._header(line)[1], *added], old, new)
        elif self._is_sheet:
            yield from self._fill(line, [""], {"": old}, {"": new})
        elif new != old and (query := self._query(line)):
            yield Splice(query.start(), query.end(), new)
            if _REMARK.match(self._text, query.end()) and not new.endswith((".", "?", "!")):
                yield Splice(query.end() + 1, query.end() + 1, " —")  # Otherwise the sentence would seem to go on.

    def _row_after(self, last: int, change: RowChange, added: Sequence[str], number: int) -> str:
        """The lines of a row that is new or moves, in the form of the row `last`."""
        if self._is_sheet or isinstance(change.new, dict):
            row = change.new if isinstance(change.new, dict) else {"": change.new}
            names = [*self._header(last)[1], *added] if isinstance(change.new, dict) else [""]
            names = [name for name in names if name not in self._emptied]
            likes = [cell[1] for cell in self._cells(last)] + [""] * len(names)
            cells = (self._spelt(row.get(name), like) for name, like in zip(names, likes, strict=False))
            return self._delimiter.join(cells) + "\n"
        lead = self._lead(last)
        start = lead[0].replace(lead[1], str(int(lead[1]) + number)) if lead[1] else lead[0]
        if change.address:  # Its remark goes with it.
            line = int(change.address[0])
            patches = self._patch(line, change.new, ())
            return start + spliced(self._text, patches, self._lead(line).end(), self._end(line))
        opening = self._text[lead.end()]
        return f"{start}{opening}{change.new}{QUOTES[opening]}\n" if opening in QUOTES else f"{start}{change.new}\n"

    def _fill(self, line: int, names: Sequence[str], old: dict[str, Any], new: dict[str, Any]) -> Iterator[Splice]:
        cells = self._cells(line)
        for name, cell in zip(names, cells, strict=False):
            before, after = old.get(name, ""), new.get(name, "")
            if name in self._emptied:
                yield Splice(cell.start() - 1, cell.end(1))
            if name in self._emptied or before == after:
                continue
            at = -1 if self._is_sheet or not before else cell[1].find(before)
            if at < 0:
                yield Splice(*cell.span(1), self._spelt(after, cell[1]))
            else:  # A cell of Markdown may have marks and a remark round its value.
                yield Splice(cell.start() + at, cell.start() + at + len(before), self._spelt(after, ""))
        lacking = (name for name in names[len(cells) :] if name not in self._emptied)
        more = "".join(self._delimiter + self._spelt(new.get(name), "") for name in lacking)
        if more.strip(self._delimiter) or (old and names[-1] not in old):
            yield Splice(cells[-1].end(1), cells[-1].end(1), more)

    def _spelt(self, value: Any, like: str) -> str:
        """A value as a cell, with the quotation marks and the spaces of the cell `like`."""
        value = value[0] if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str) else value
        text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
        space = " " if like.startswith(" ") else ""
        if not self._is_sheet:
            return space + text.replace("|", r"\|") + space
        if _FORMULA.match(text):
            raise Unwritable  # A spreadsheet would run it.
        marks = f"{self._delimiter}\n" if self._delimiter == "\t" else f'{self._delimiter}\n"'
        is_quoted = re.fullmatch(r' *".*"', like, re.S) or text.startswith(('"', "#", "//")) or set(marks) & set(text)
        return space + ('"' + text.replace('"', '""') + '"' if is_quoted else text)

    def _cells(self, line: int) -> list[re.Match[str]]:
        cells = []
        for cell in self._cell.finditer(self._text, self._starts[line]):
            cells.append(cell)
            if cell[2] == "\n":
                break
        return cells

    def _header(self, line: int) -> tuple[int | None, list[str]]:
        """The line that names a row's columns, if any does, and the row's key for each column."""
        keys = tuple(self._rows[line])
        if keys not in self._headers:
            named = {key(name): name for name in keys}
            lines = ((n, [key(cell[1].strip(' "')) for cell in self._cells(n)]) for n in reversed(range(line)))
            above = ((n, [named.get(name, "") for name in names]) for n, names in lines if named.keys() <= set(names))
            self._headers[keys] = next(above, (None, list(keys)))
        return self._headers[keys]

    def _end(self, line: int) -> int:
        if self._is_sheet or isinstance(self._rows[line], dict):
            return self._cells(line)[-1].end()
        item = _ITEM.match(self._text, self._starts[line]) if self._is_markdown else None
        return item.end() if item else self._starts[line + 1]

    def _lead(self, line: int) -> re.Match[str]:
        """What comes before an item's text, such as its bullet."""
        return next(_LEAD.finditer(self._text, self._starts[line]))

    def _query(self, line: int) -> re.Match[str] | None:
        words = re.compile(r"\s+".join(map(re.escape, str(self._rows[line]).split())))
        return words.search(self._text, self._lead(line).end(), self._end(line))


def _former_columns(rows: Iterable[Any]) -> set[str]:
    """The `former_` columns in which any of the rows has a value. Such a column goes with its last value."""
    return {name for row in rows if isinstance(row, dict) for name, x in row.items() if x and name.startswith(FORMER)}
