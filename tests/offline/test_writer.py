import pytest

from optimizer.offline.vagueness import is_vague
from optimizer.writer.descriptions import OfflineWriter
from optimizer.writer.protocol import Brief, EarlierCandidate, NothingNew, TrainResult
from tests.support.replying import skill_value

WHAT = "Removes duplicate rows from spreadsheets and normalizes their dates."
OFF_TARGET = "It produces a bar chart of monthly revenue for each region."
BODY = """# Cleanup

This skill removes **duplicate** rows from spreadsheets and normalizes their dates. You must always back up.

## When to use

- An export has garbled characters or broken quoting
- Merging two contact lists

## When not to use

- You want a pivot table

## Checklist

- [ ] duplicate rows removed, dates normalized
- Fix garbled characters in the spreadsheet export.
"""
GARBLED = "when an export has garbled characters or broken quoting"
COMPOSED = f"{WHAT} Use {GARBLED}, or when merging two contact lists. Do not use when you want a pivot table."
TRAIN = (
    TrainResult("remove the duplicate rows in this spreadsheet", True, False),
    TrainResult("my export has garbled characters and broken quoting", True, False),
    TrainResult("bar chart of monthly revenue by region", False, False),
    TrainResult("write a haiku", False, False),
)
VAGUE = "Helps with data files."


def propose(body=BODY, description=VAGUE, train=TRAIN, **rest):
    return (
        OfflineWriter()
        .propose(Brief(skill_value("tidy", description, body), description, train, **rest), 1)[0]
        .description
    )


@pytest.mark.parametrize(
    "description",
    [VAGUE, "Helps with spreadsheets.", "Handles various everyday tasks.", "TODO", "A tool. Not for dates or rows."],
)
def test_a_description_that_names_no_task_of_the_skill_is_vague(description):
    assert is_vague(skill_value("tidy", description, BODY))


@pytest.mark.parametrize(
    "description",
    ["Tidies spreadsheets.", "Helps with duplicate spreadsheet rows.", "Scrubs CRM dumps: typos, blanks, odd casing."],
)
def test_a_short_description_that_is_specific_is_not_vague(description):
    assert not is_vague(skill_value("tidy", description, BODY))


def test_a_vague_description_gives_way_to_what_the_body_says():
    assert propose() == COMPOSED


@pytest.mark.parametrize("ending", [". Not for databases.", ", but not for databases", " (not for databases)."])
def test_the_exclusions_of_a_vague_description_stay(ending):
    assert propose(description=f"Helps with files{ending}") == f"{COMPOSED} Not for databases."


def test_a_tight_limit_costs_the_later_items_first():
    assert propose(max_chars=len(COMPOSED) - 1) == f"{WHAT} Use {GARBLED}. Do not use when you want a pivot table."


@pytest.mark.parametrize("query", ["merging two contact lists", "broken quoting or when merging"])
def test_an_item_that_the_search_would_refuse_as_a_copy_is_left_out(query):
    assert "contact" not in propose(train=(*TRAIN, TrainResult(query, True, False)))


@pytest.mark.slow
def test_the_next_text_drops_an_item_that_draws_wrong_queries_and_then_it_runs_dry():
    train = (*TRAIN, TrainResult("merge my phone's contact lists", False, True))
    attempts = [EarlierCandidate(COMPOSED)]
    attempts.append(EarlierCandidate(propose(train=train, attempts=tuple(attempts))))
    assert attempts[1].description == f"{WHAT} Use {GARBLED}. Do not use when you want a pivot table."
    with pytest.raises(NothingNew, match="nothing more"):
        propose(train=train, attempts=tuple(attempts))


@pytest.mark.slow
def test_a_specific_description_is_added_to_and_keeps_its_exclusion_last():
    text = propose(description="Tidies spreadsheets. Do not use for databases.")
    assert text == f"Tidies spreadsheets. {WHAT} Use {GARBLED}. Do not use for databases."


@pytest.mark.slow
def test_it_drops_a_sentence_that_draws_wrong_queries():
    assert propose("", f"{WHAT} {OFF_TARGET} Not for databases.") == f"{WHAT} Not for databases."


@pytest.mark.parametrize(
    "body",
    [
        "",
        "- [ ] remove duplicate rows\n- [ ] garbled characters",
        "## Not for\n\n- Pie charts",
        "This skill covers response shapes, odd cases, limits and common patterns.",
    ],
)
def test_a_body_with_nothing_to_offer_is_told_what_would_help(body):
    with pytest.raises(NothingNew, match='"When to use" list'):
        propose(body)


def test_a_body_in_another_language_is_named_even_under_english_headings():
    body = (
        "# Tidy\n\nAyuda a limpiar las hojas de cálculo de la empresa.\n\n## When to use\n\n"
        "- Cuando una exportación tiene filas repetidas\n- A menudo las fechas están mal escritas"
    )
    with pytest.raises(NothingNew, match="only English, and the skill's body is in Spanish"):
        propose(body)


def test_requests_quoted_in_another_language_do_not_hide_an_english_body():
    quoted = "\n".join(["- 「この表から重複している行を全部消して、日付の書き方をそろえてください」"] * 4)
    assert propose(BODY.replace("- Merging", f"{quoted}\n- Merging")) == COMPOSED
