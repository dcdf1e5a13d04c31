from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from optimizer.skills.edit import CannotSplice, with_body, with_description, with_description_of
from optimizer.skills.frontmatter import parse_skill_text
from tests.support.frontmatters import HARD_TEXTS, SOUND, skill_file

PIECES = st.sampled_from(
    [*" :#-\"'\\\n\t\r[]{}&*!|>%@`,?\x85\u2028\ufeff\xa0é郵📬", "---", ": ", " #", "mail ", "null"]
)
TEXTS = st.lists(PIECES | st.characters(codec="utf-8"), min_size=1).map("".join).map(str.strip).filter(bool)


def parse(text):
    return parse_skill_text(text, Path("SKILL.md"))


def front(source):
    return source.text[source.front_start : source.front_end]


@pytest.mark.slow
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(SOUND)), TEXTS, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_any_text_is_read_back_alike_by_other_parsers_and_nothing_else_changes(style, text, newline, bom):
    old = parse(bom + skill_file(SOUND[style][0]).replace("\n", newline))
    new = with_description(old, text)

    expected = yaml.safe_load(front(old)) | {"description": text}
    assert yaml.safe_load(front(new)) == expected
    assert YAML(typ="safe", pure=True).load(front(new)) == expected
    assert "---" not in front(new)
    entry = old.entry("description")
    assert new.text.startswith(old.text[: entry.start])
    assert new.text.endswith(old.text[entry.end :])
    assert new.text.count("\n") == new.text.count(newline)
    assert with_description_of(new, old).text == old.text


@pytest.mark.parametrize(
    ("before", "text", "after"),
    [
        ("description: Old one", "New one, it's short.", "description: New one, it's short."),
        ("description: Old one", "Use when: asked", 'description: "Use when: asked"'),
        ("description: 'Old'  # why", "New one", 'description: "New one"  # why'),
        ("description: Old  # why", "New one", 'description: "New one"  # why'),
        ("description: |  # why\n    Old\n\nx: 1", "New: one", "description: >-  # why\n    New: one\n\nx: 1"),
        ("description: >  # why\n  Old", "Two\nlines", 'description: "Two\\nlines"  # why'),
        ("description: Use when: old\n  and wrapped\nx: 1", "New one", "description: New one\nx: 1"),
        ("description:\nx: 1", "New one", "description: New one\nx: 1"),
        ("description: >\nx: 1", "New one", "description: >-\n  New one\nx: 1"),
        ("x: 1", "New one", 'x: 1\ndescription: "New one"'),
    ],
)
def test_the_authors_style_and_comments_are_kept(before, text, after):
    assert with_description(parse(skill_file(before)), text).text == skill_file(after)


@pytest.mark.parametrize("text", HARD_TEXTS)
def test_frontmatter_written_as_json_takes_any_text(text):
    new = with_description(parse('---\n{"description": Old, "name": "demo"}\n---\n'), text)
    assert yaml.safe_load(front(new)) == {"description": text, "name": "demo"}


@pytest.mark.parametrize("lines", ["description: &a Old\nlicense: *a", "description: One\ndescription: Two"])
def test_a_description_that_cannot_change_alone_is_refused(lines):
    with pytest.raises(CannotSplice):
        with_description(parse(skill_file(lines)), "New one")


def test_a_body_takes_the_files_line_ends_even_where_there_was_none():
    source = parse("---\r\ndescription: Old\r\n---")
    assert with_body(source, "One\nTwo\n").text == "---\r\ndescription: Old\r\n---\r\nOne\r\nTwo\r\n"
