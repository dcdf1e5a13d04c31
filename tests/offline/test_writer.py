import pytest

from optimizer.offline.writer import statements
from optimizer.writer.descriptions import OfflineWriter
from optimizer.writer.protocol import Brief, EarlierCandidate, NothingNew, TrainResult
from tests.support.replying import skill_value

WHAT = "This skill removes duplicate rows from spreadsheets and normalizes their dates."
WHEN = "Use it when an export has garbled characters or broken quoting."
OFF_TARGET = "It produces a bar chart of monthly revenue for each region."
BODY = f"""# Cleanup

{WHAT.replace("duplicate", "**duplicate**")} You must always back up. {OFF_TARGET}

{WHEN} Check the logs for duplicate rows after each run.

```
Use this skill when duplicate rows are in a code block.
```

| Use this skill when duplicate rows are in a table. |
|---|

## Checklist

- [ ] duplicate rows removed, dates normalized
- Fix garbled characters in the spreadsheet export.

Convert the dates in the spreadsheet with the script.
"""
TRAIN = (
    TrainResult("remove the duplicate rows in this spreadsheet", True, False),
    TrainResult("my export has garbled characters and broken quoting", True, False),
    TrainResult("bar chart of monthly revenue by region", False, False),
    TrainResult("write a haiku", False, False),
)
ORIGINAL = "Helps with data files. Do not use for databases."


def brief(body=BODY, description=ORIGINAL, **rest):
    return Brief(skill_value("tidy", description, body), description, TRAIN, **rest)


def test_only_whole_sentences_on_what_and_when_are_offered():
    assert statements("tidy", BODY) == [WHAT, OFF_TARGET, WHEN]


def test_an_opening_that_defines_the_skills_subject_is_offered():
    opening = "A postmortem records what went wrong in an incident and why."
    assert statements("write-postmortem", f"# Title\n\n{opening}") == [opening]
    assert statements("write-runbook", f"# Title\n\n{opening}") == []


@pytest.mark.slow
def test_it_adds_the_sentences_that_help_and_keeps_the_exclusion_last():
    assert OfflineWriter().propose(brief()) == f"Helps with data files. {WHAT} {WHEN} Do not use for databases."


@pytest.mark.slow
def test_it_drops_a_sentence_that_draws_wrong_queries():
    description = f"{WHAT} {OFF_TARGET} Not for databases."
    assert OfflineWriter().propose(brief("", description)) == f"{WHAT} Not for databases."


@pytest.mark.slow
def test_it_keeps_to_the_limit_never_repeats_and_says_when_it_runs_dry():
    attempts = []
    with pytest.raises(NothingNew, match="no further choice"):
        for _ in range(8):
            attempts.append(EarlierCandidate(OfflineWriter().propose(brief(attempts=tuple(attempts), max_chars=130))))
    texts = [attempt.description for attempt in attempts]
    assert len(set(texts)) == len(texts) == 2
    assert all(len(text) <= 130 for text in texts)


@pytest.mark.slow
def test_a_body_of_debris_gives_nothing():
    with pytest.raises(NothingNew, match="the body has none"):
        OfflineWriter().propose(brief("- [ ] remove duplicate rows\n- [ ] garbled characters"))
