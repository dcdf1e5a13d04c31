"""benchmark.md, the Markdown report of `quality`."""

import re
from collections.abc import Iterable, Iterator, Sequence

from optimizer.base.documents import Notice
from optimizer.jobs.quality.results import QualityResult
from optimizer.reports import quality_words as wording
from optimizer.reports import words


def render(result: QualityResult) -> str:
    lines = [
        f"# {_plain(result.skill.name)}: iteration {result.iteration}",
        "",
        f"**{wording.headline(result)}**",
        "",
        _plain(f"On {words.client_line(result.client)}. {wording.setting(result)} {wording.since_previous(result)}"),
        "",
        *(f"- {name}: {size}" + (f" ({span})" if span else "") for name, size, span in wording.differences(result)),
    ]
    for title, summary in wording.tables(result):
        lines += ["", f"## {title or 'Arms'}", "", *_table(wording.COLUMNS, wording.arm_rows(summary))]
    lines += ["", "## Cases", "", *_table(wording.case_columns(result), map(wording.case_row, wording.ordered(result)))]
    warnings = result.revision.warnings if result.revision else ()
    if notices := (*result.diagnosis, *result.flags, *warnings, *result.notices):
        lines += ["", "## Notes", "", *_notices(notices)]
    return "\n".join([*lines, "", f"Spent: {words.spend_line(result.spend)}.", ""])


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(columns)} |"
    yield "|---" * len(columns) + "|"
    yield from (f"| {' | '.join(map(_plain, row))} |" for row in rows)


def _notices(notices: Sequence[Notice]) -> Iterator[str]:
    for notice in notices:
        yield f"- `{notice.code}` {_plain(f'{notice.message} {notice.next_step}')}"
        yield from (f"  - {_plain(line)}" for line in notice.evidence)


def _plain(text: str) -> str:
    """On one line, with nothing that Markdown would act on."""
    printable = "".join(letter for letter in " ".join(text.split()) if letter.isprintable())
    return re.sub(r"([\\`*\[\]<>|~&#@$]|(?<!\w)_|_(?!\w)|:(?=//))", r"\\\1", printable)
