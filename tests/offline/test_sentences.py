import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optimizer.offline.sentences import is_exclusion, quoted_phrases, read_scope, split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["Writes notes.", "Is it a release?", "Then use it!"],
        ["Reads tables, e.g. CSV or .xlsx files, in Node.js 3.1 projects.", "Fast."],
        ['Use when asked "is it safe?" or "will it lock?" by anyone.', "Nothing else."],
        ['Use on "ship it."', "Nothing else."],
        ["生成发布说明。", "不要用于提交信息。"],
    ],
)
def test_text_splits_at_sentence_ends_only(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_a_wrapped_line_goes_on_but_a_bullet_label_or_paragraph_starts_anew():
    text = "Cleans\nfiles\nUSE FOR: tables\n- rows\n\nand more"
    assert split_sentences(text) == ["Cleans files", "USE FOR: tables", "- rows", "and more"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*"a.?\"'\n-。;,) ", "not for ", "Do not use ", "e.g.", "For x, use y-z"])).map("".join)
)
def test_no_text_is_lost_or_added(text):
    scope = read_scope(text)
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())
    assert sorted("".join("".join(scope.offered + scope.excluded).split())) == sorted("".join(text.split()))


@pytest.mark.parametrize(
    "sentence",
    [
        "Do not use for charts.",
        "DO NOT USE FOR: charts, maps",
        "Don’t trigger on charts.",
        "Not for charts.",
        "This skill does not cover charts.",
        "For charts, use chart-maker.",
        "For charts, see the plotting skill.",
        "Use chart-maker instead for charts.",
        "Charts belong to chart-maker instead.",
        "Skip when the file is a chart.",
        "不适用于图表。",
        "グラフには使わない。",
        "No usar para gráficos.",
    ],
)
def test_exclusions_are_recognised(sentence):
    assert is_exclusion(sentence)
    assert read_scope(sentence).offered == []


@pytest.mark.parametrize(
    "sentence",
    [
        "Use when the file will not load.",
        "Use even if the user does not say CSV.",
        "Use instead of a spreadsheet.",
        "For messy tables, use this skill.",
        "When a table is messy, use it.",
        "Never skip this for a table.",
        "Not only for CSV files.",
        "Notes on a release.",
        'Use when the user says "stop, do not use tabs".',
    ],
)
def test_an_invitation_with_a_negative_word_is_no_exclusion(sentence):
    assert not is_exclusion(sentence)


def test_a_closing_clause_is_divided_from_its_sentence():
    assert read_scope("Cleans tables; not for charts.") == (["Cleans tables"], ["; not for charts."])
    assert is_exclusion("Cleans tables; not for charts.")


def test_bullets_belong_to_the_exclusion_that_introduces_them():
    scope = read_scope("Do not use for:\n- charts\n- maps\nUse for:\n- tables")
    assert scope == (["Use for:", "- tables"], ["Do not use for:", "- charts", "- maps"])


def test_quoted_phrases_are_found_and_apostrophes_are_not_quotes():
    text = "The user's and admins' words: \"ship it\", 'what's new', “cut a tag”, 「发布说明」."
    assert quoted_phrases(text) == ["ship it", "what's new", "cut a tag", "发布说明"]
