"""Draws blocks as HTML: a whole report as one page, or some blocks as elements for the app to show."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from html import escape
from importlib.resources import files
from itertools import count, groupby, pairwise
from math import ceil
from typing import TypeAlias
from urllib.parse import quote

from optimizer.base.documents import RunDocument
from optimizer.reports import blocks as b
from optimizer.reports import words

_Content: TypeAlias = "str | HtmlElement | Iterable[_Content]"
_Ids: TypeAlias = Iterator[int]
"""Numbers for the elements of one page that need an id."""

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
{main}
</body>
</html>
"""
_SPAN_ELEMENTS = frozenset({"strong", "code", "mark", "ins", "del"})
_PARAGRAPH_CLASSES = {"soft": "soft", "strong": "strong", "bad": "notice bad", "warn": "notice"}
_HEAT_STEPS = 4

_CHART_WIDTH, _CHART_HEIGHT = 640, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 16, 14, 30
_MOST_X_LABELS = 8
_Y_STEPS = 4
_X_STEPS = 6
_LINE_COLOURS = 4


@dataclass(frozen=True)
class HtmlElement:
    """A string among the children is always text. The app builds its page from these, and so never parses markup."""

    tag: str
    attributes: dict[str, str]
    children: "tuple[str | HtmlElement, ...]"


def page(report: b.Report) -> str:
    """One page that needs no other file and runs no script."""
    ids, result = count(1), report.result
    when = f", {words.moment(result.created)} UTC" if isinstance(result, RunDocument) and result.created else ""
    next_step = _tag("section.next", _tag("strong", "Next:"), " ", _inline(b.with_commands(report.next_step)))
    main = _tag(
        "main.wide" if report.wide else "main",
        _tag("h1", report.title),
        _blocks(report.intro, ids),
        _blocks(report.conclusion, ids),
        next_step if report.next_step else "",
        _blocks(report.body, ids),
        _tag("footer", " ".join([f"optimize-description {result.kind}{when}.", *report.spent])),
    )
    return _PAGE.format(title=escape(words.printable(report.title)), style=style_sheet(), main=markup(main))


def drawn(blocks: Iterable[b.Block]) -> HtmlElement:
    """Blocks for the app, which has the same style sheet. Ids are unique only within one call."""
    return _tag("div", _blocks(blocks, count(1)))


def markup(node: str | HtmlElement) -> str:
    if isinstance(node, str):
        return escape(node, quote=False)
    attributes = "".join(f' {name}="{escape(value)}"' for name, value in node.attributes.items())
    return f"<{node.tag}{attributes}>{''.join(map(markup, node.children))}</{node.tag}>"


def style_sheet() -> str:
    return files("optimizer.reports").joinpath("style.css").read_text(encoding="utf-8")


def _tag(selector: str, *content: _Content, **attributes: object) -> HtmlElement:
    """An element such as `p.soft`. An attribute that is None is left out."""
    name, _, classes = selector.partition(".")
    named = {"class": classes.replace(".", " ").strip() or None, **attributes}
    kept = {key.replace("_", "-"): words.printable(str(value)) for key, value in named.items() if value is not None}
    return HtmlElement(name, kept, tuple(_flattened(content)))


def _flattened(content: _Content) -> Iterator[str | HtmlElement]:
    if isinstance(content, HtmlElement):
        yield content
    elif not isinstance(content, str):
        for part in content:
            yield from _flattened(part)
    elif content:
        yield words.printable(content)


def _inline(text: b.Inline) -> _Content:
    return map(_span, b.spans(text))


def _span(span: b.Span) -> _Content:
    if span.page:
        return _tag("a", span.text, href=f"./{quote(span.page, errors='surrogateescape')}")
    if span.link:
        return _tag("a", span.text, href=f"#{span.link}")
    if not span.style or not span.text:
        return span.text
    if span.style in _SPAN_ELEMENTS:
        return _tag(span.style, span.text)
    return _tag("span.soft" if span.style == "soft" else f"span.tag.{span.style}", span.text)


def _blocks(blocks: Iterable[b.Block], ids: _Ids) -> _Content:
    return [_draw(block, ids) for block in blocks if not block.brief]


def _more(left_out: int) -> _Content:
    return _tag("p.soft", f"And {left_out:,} more, in result.json.") if left_out else ""


@singledispatch
def _draw(block: b.Block, ids: _Ids) -> _Content:
    raise TypeError(f"The page cannot draw a {type(block).__name__}.")


@_draw.register
def _paragraph(block: b.Paragraph, ids: _Ids) -> _Content:
    return _tag(f"p.text.{_PARAGRAPH_CLASSES.get(block.style or '', '')}", _inline(block.text))


@_draw.register
def _heading(block: b.Heading, ids: _Ids) -> _Content:
    return _tag("h3", _inline(block.text))


@_draw.register
def _section(block: b.Section, ids: _Ids) -> _Content:
    title = _tag("h2", _inline(block.title)) if block.title else ""
    return "\n", _tag("section", title, _blocks(block.blocks, ids), id=block.anchor or None)


@_draw.register
def _details(block: b.Details, ids: _Ids) -> _Content:
    summary = _tag("summary", _inline(block.summary))
    attributes = {"open": "" if block.open else None, "data_key": block.key or None}
    return _tag(f"details.as-{block.look}", summary, _blocks(block.blocks, ids), **attributes)


@_draw.register
def _side_by_side(block: b.SideBySide, ids: _Ids) -> _Content:
    columns = (_tag("div", _blocks(column, ids)) for column in block.columns)
    return _tag("div.columns.narrow" if block.narrow else "div.columns", columns)


@_draw.register
def _items(block: b.Items, ids: _Ids) -> _Content:
    def listed(items: Sequence[b.Block]) -> _Content:
        if block.bullets:
            return _tag("ul.bullets", (_tag("li", _draw(item, ids)) for item in items))
        return _blocks(items, ids)

    shown, left_out = b.first(block.items, block.limit.page)
    in_view, folded = b.first(shown, block.fold_after)
    if not folded:
        return listed(shown), _more(left_out)
    summary = _tag("summary", f"{folded + left_out:,} more")
    return listed(in_view), _tag("details", summary, listed(shown[len(in_view) :]), _more(left_out))


@_draw.register
def _data_table(block: b.DataTable, ids: _Ids) -> _Content:
    def cell(column: b.TableColumn, content: b.Inline | b.TableCell) -> HtmlElement:
        if isinstance(content, b.TableCell):
            return _tag(f"td.as-{column.kind}", _inline(content.text), _blocks(content.more, ids))
        title = column.title if block.stacks and content else None
        return _tag(f"td.as-{column.kind}", _inline(content), data_title=title)

    rows, left_out = b.first(block.rows, block.limit.page)
    # A title also stands over the untitled columns that follow it.
    starts = [place for place, column in enumerate(block.columns) if column.title or not place]
    spans = pairwise([*starts, len(block.columns)])
    head = _tag("tr", (_tag("th", block.columns[start].title, colspan=end - start) for start, end in spans))
    body = (_tag("tr", map(cell, block.columns, row)) for row in rows)
    return _tag("div.scroll", _tag("table.stacks" if block.stacks else "table", head, body)), _more(left_out)


@_draw.register
def _notices(block: b.Notices, ids: _Ids) -> Iterator[HtmlElement]:
    for notice in block.notices:
        parts: list[b.Block] = [b.Paragraph([b.Span(notice.code, "warn"), " ", b.with_commands(notice.message)])]
        if notice.next_step:
            parts.append(b.Paragraph(b.with_commands(notice.next_step), "soft"))
        if notice.evidence:
            evidence = b.Items([b.Paragraph(line) for line in notice.evidence], bullets=True)
            parts.append(b.Details("Evidence", [evidence]))
        yield _tag("div.notice", _blocks(parts, ids))


@_draw.register
def _preformatted(block: b.Preformatted, ids: _Ids) -> _Content:
    return _tag("pre", block.text)


@_draw.register
def _line_diff(block: b.LineDiff, ids: _Ids) -> _Content:
    shown, left_out = b.first(block.lines, block.limit.page)
    elements = {"+": "ins", "-": "del"}
    return _tag("pre.lines", (_tag(elements.get(line[:1], "span"), line) for line in shown)), _more(left_out)


@_draw.register
def _figures(block: b.Figures, ids: _Ids) -> _Content:
    figures = (
        _tag("div", _tag("div.soft", name), _tag("strong", value), _tag("div.soft", remark))
        for name, value, remark in block.figures
    )
    return _tag("div.figures", figures)


@_draw.register
def _interval_bar(block: b.IntervalBar, ids: _Ids) -> _Content:
    interval = _tag("span", style=f"left: {block.low:.0%}; right: {1 - block.high:.0%}")
    return _tag("div.bar", interval, _tag("b", style=f"left: {block.value:.0%}"))


@_draw.register
def _meter(block: b.Meter, ids: _Ids) -> _Content:
    within = min(block.used, block.available)
    amounts = f"{block.used:,} of {block.available:,}"
    track = _tag(
        "div.track",
        _tag("i", style=f"width: {within / block.scale:.2%}"),
        _tag("i.over", style=f"width: {(block.used - within) / block.scale:.2%}"),
        _tag("b", style=f"left: {block.available / block.scale:.2%}", title="The budget"),
        role="img",
        aria_label=amounts,
    )
    return _tag("div.budget", _tag("span", block.title), track, _tag("span.number", amounts))


@_draw.register
def _confusion_matrix(block: b.ConfusionMatrix, ids: _Ids) -> _Content:
    def square(name: str, queries: int, trials: int, x: int, y: int) -> _Content:
        fill = "empty" if not queries else "right" if name == "right" else "wrong"
        return (
            _tag(f"rect.{fill}", x=x, y=y, width=146, height=85, rx=8),
            _tag("text.count", str(queries), x=x + 73, y=y + 42, text_anchor="middle"),
            _label(f"{name} · {words.count(trials, 'trial')}", x + 73, y + 65),
        )

    cells, trials = block.queries, block.trials
    summary = f"{cells.tp} rightly triggered, {cells.fn} missed, {cells.fp} false, {cells.tn} rightly quiet"
    return _tag(
        "svg.matrix",
        _label("Triggered", 157, 14),
        _label("Did not trigger", 307, 14),
        _label("Should", 76, 69, "end"),
        _label("Should not", 76, 158, "end"),
        square("right", cells.tp, trials.tp, 84, 22),
        square("missed", cells.fn, trials.fn, 234, 22),
        square("false", cells.fp, trials.fp, 84, 111),
        square("right", cells.tn, trials.tn, 234, 111),
        viewBox="0 0 380 200",
        role="img",
        aria_label=f"Confusion matrix: {summary}",
    )


@_draw.register
def _line_chart(chart: b.LineChart, ids: _Ids) -> _Content:
    xs = [_x((place + 0.5) / len(chart.labels)) for place in range(len(chart.labels))]
    labels = list(zip(xs, chart.labels, strict=True))[:: ceil(len(xs) / _MOST_X_LABELS)]
    marks = [(xs[place], title) for place, title in chart.marks.items()]
    axes = _axes(lambda share: chart.format_value(share * chart.highest), labels, marks)
    return _chart(chart.title, axes, {name: list(_line(chart, name, at, xs)) for at, name in enumerate(chart.series)})


def _line(chart: b.LineChart, name: str, number: int, xs: Sequence[float]) -> Iterator[HtmlElement]:
    radius = 5.5 - 1.5 * (number % 3)  # Later lines have smaller dots, so that equal values all show.
    for _, stretch in groupby(enumerate(chart.series[name]), key=lambda point: point[1] is None):
        if known := [(place, value) for place, value in stretch if value is not None]:
            yield _polyline((xs[place], _y(value / chart.highest)) for place, value in known)
        for place, value in known:
            title = _tag("title", f"{name}, {chart.labels[place]}: {chart.format_value(value)}")
            yield _tag("circle", title, cx=xs[place], cy=_y(value / chart.highest), r=radius)


@_draw.register
def _scatter_chart(chart: b.ScatterChart, ids: _Ids) -> _Content:
    most = max([1, *chart.marks, *(point.x for points in chart.series.values() for point in points)])
    step = next(each for power in count() for lead in (1, 2, 5) if (each := lead * 10**power) * _X_STEPS >= most)

    def dots(points: Sequence[b.ChartPoint], radius: float) -> Iterator[HtmlElement]:
        for point in points:
            x, y = _x(point.x / most), _y(point.share)
            yield _tag("circle", _tag("title", point.title), cx=x, cy=y, r=radius)
            if point.label:
                yield _tag("text.point", point.label, x=x, y=y - 12, text_anchor="middle")

    (name, joined), *others = chart.series.items()
    corners = ((_x(right.x / most), _y(each.share)) for left, right in pairwise(joined) for each in (left, right))
    start = [(_x(point.x / most), _y(point.share)) for point in joined[:1]]
    series = {name: [_polyline([*start, *corners]), *dots(joined, 3.5)] if joined else []}
    series |= {name: list(dots(points, 7)) for name, points in others}
    labels = [(_x(amount / most), f"{amount:,}") for amount in range(0, most + 1, step)]
    axes = _axes(words.percent, labels, [(_x(amount / most), title) for amount, title in chart.marks.items()])
    return _chart(chart.title, axes, series), _tag("p.soft.unit", chart.unit)


def _chart(title: str, axes: _Content, series: Mapping[str, Sequence[HtmlElement]]) -> _Content:
    """The legend and the picture. Each series is given as its shapes."""
    colours = {name: f"series-{number % _LINE_COLOURS}" for number, name in enumerate(series) if series[name]}
    legend = (_tag("span", _tag(f"span.{colour}", "●"), f" {name}") for name, colour in colours.items())
    shapes = (_tag(f"g.{colour}", series[name]) for name, colour in colours.items())
    size = f"0 0 {_CHART_WIDTH} {_CHART_HEIGHT}"
    return _tag("div.legend", legend), _tag("svg.chart", axes, shapes, viewBox=size, role="img", aria_label=title)


def _axes(
    name_level: Callable[[float], str], labels: Iterable[tuple[float, str]], marks: Iterable[tuple[float, str]]
) -> Iterator[HtmlElement]:
    """`name_level` words a share of the height. Each label and each upright mark is given with its x."""
    for share in (step / _Y_STEPS for step in range(_Y_STEPS + 1)):
        yield _tag("line.grid", x1=_LEFT, x2=_CHART_WIDTH, y1=_y(share), y2=_y(share))
        yield _label(name_level(share), _LEFT - 6, _y(share) + 4, "end")
    for x, label in labels:
        yield _label(label, x, _y(0) + 20)
    for x, title in marks:
        yield _tag("line.mark", _tag("title", title), x1=x, x2=x, y1=_TOP, y2=_y(0))


def _polyline(points: Iterable[tuple[float, float]]) -> HtmlElement:
    return _tag("polyline", points=" ".join(f"{x},{y}" for x, y in points))


def _x(share: float) -> float:
    return round(_LEFT + share * (_CHART_WIDTH - _LEFT - _RIGHT), 1)


def _y(share: float) -> float:
    return round(_CHART_HEIGHT - _BOTTOM - share * (_CHART_HEIGHT - _TOP - _BOTTOM), 1)


def _label(text: str, x: float, y: float, anchor: str = "middle") -> HtmlElement:
    return _tag("text.soft", text, x=x, y=y, text_anchor=anchor)


@_draw.register
def _heat_grid(grid: b.HeatGrid, ids: _Ids) -> _Content:
    """A square opens its blocks as a popover, which needs no script. Shades are classes: the app forbids styles."""
    panels: list[HtmlElement] = []

    def button(square: b.HeatSquare) -> HtmlElement:
        if not square.count:
            return _tag("button.zero", title=square.title, aria_label=square.label, tabindex=-1)
        panel = f"square-{next(ids)}"
        panels.append(_tag("div.card", _tag("h3", square.title), _blocks(square.blocks, ids), id=panel, popover=""))
        selector = f"button.{square.tone}.heat-{round(square.share * _HEAT_STEPS)}"
        return _tag(selector, str(square.count), title=square.title, aria_label=square.label, popovertarget=panel)

    def heading(name: str, scope: str) -> HtmlElement:
        return _tag("th", _tag("span", name), scope=scope)

    corner = _tag("td.soft", _tag("div", f"{grid.axes[1]} →"), _tag("div", f"{grid.axes[0]} ↓"))
    head = _tag("thead", _tag("tr", corner, (heading(name, "col") for name in grid.columns)))
    rows = (
        _tag("tr", heading(name, "row"), (_tag("td", button(square)) for square in squares))
        for name, squares in grid.rows.items()
    )
    table = _tag("table.heat", head, _tag("tbody", rows))
    return _tag("div.heat-layout", _tag("div.scroll", table), panels)
