"""How an agent's files are shown."""

import re
from importlib.resources import files

import pytest

from optimizer.server.pages.rendering import MAX_CHARS, MAX_ROWS, markdown_nodes, render_file, render_markdown


def flat(nodes):
    return [each for node in nodes for each in (node, *flat(node.children))]


def text_of(nodes):
    return "".join(node.text for node in flat(nodes))


@pytest.fixture
def render(tmp_path):
    def rendered(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return render_file(tmp_path / name)

    return rendered


def test_markdown_keeps_its_structure():
    nodes = flat(
        markdown_nodes("# Title\n\n3. *one* `x`\n\n|a|\n|-|\n|b|\n\n```\n<i>\n```\n[docs](https://example.com)")
    )
    tags = [node.tag for node in nodes if node.tag not in ("text", "span")]
    assert " ".join(tags) == "h3 ol li em code table thead tr th tbody tr td pre p a"
    assert [node.start for node in nodes if node.start] == [3]
    assert [node.href for node in nodes if node.href] == ["https://example.com"]


@pytest.mark.parametrize(
    "target", ["javascript:alert(1)", "JaVa&#115;cript:x", "data:image/png;x", "/api/runs", "#/runs"]
)
def test_only_web_and_mail_links_are_links(target):
    nodes = markdown_nodes(f"[press]({target}) ![chart]({target}) <b onclick=x>bold</b>")
    assert {node.tag for node in flat(nodes)} <= {"p", "span", "text"}
    assert all(word in text_of(nodes) for word in ("press", "chart", "<b onclick=x>bold</b>"))


def test_markdown_that_nests_too_deeply_is_shown_as_text():
    text = "**" * 500 + "deep" + "**" * 500
    assert (render_markdown(text).view, render_markdown(text).text) == ("text", text)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'name,sum\r\n"Lé, A",3\r\n'.encode("utf-8-sig")),
        ("a.CSV", "Sums, by name\rname;sum\rLé, A;3\rBo;4\r"),
        ("a.tsv", "name\tsum\nLé, A\t3\n".encode("utf-16")),
    ],
)
def test_delimited_files_are_tables(render, name, content):
    assert {("name", "sum"), ("Lé, A", "3")} <= set(render(name, content).tables[0].rows)


def test_a_stray_semicolon_does_not_divide_a_single_column(render):
    assert render("a.csv", "note\nfirst; second\n").tables[0].rows == (("note",), ("first; second",))


def test_a_workbook_shows_each_sheet_with_its_formulas(render, tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["total", None, "=1+1"])
    book.create_sheet("Notes").append([3])
    book.save(tmp_path / "made.xlsx")
    tables = render_file(tmp_path / "made.xlsx").tables
    assert [(table.title, table.rows) for table in tables] == [
        ("Sheet", (("total", "", "=1+1"),)),
        ("Notes", (("3",),)),
    ]
    assert "cannot be read" in render("broken.xlsx", "not a zip").note


def test_what_is_cut_or_cannot_be_shown_says_so(render):
    long_text, long_table = render("a.log", "x" * (MAX_CHARS + 1)), render("a.csv", "a,b\n" * (MAX_ROWS + 1))
    assert (len(long_text.text), len(long_table.tables[0].rows)) == (MAX_CHARS, MAX_ROWS)
    assert "Only its start" in long_text.note
    assert "Only its start" in long_table.note
    assert not render("a.log", "x" * MAX_CHARS).note
    assert "no preview" in render("a.pdf", "%PDF-1.7").note


def test_no_script_of_the_app_parses_html():
    static = files("optimizer.server") / "static"
    scripts = [static / "app.js", *(static / "lib").iterdir(), *(static / "pages").iterdir()]
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|srcdoc|DOMParser|\beval\(")
    assert [script.name for script in scripts if sinks.search(script.read_text(encoding="utf-8"))] == []
