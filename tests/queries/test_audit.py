from dataclasses import replace

import pytest

from optimizer.queries.audit import audit
from optimizer.queries.model import Query

DESCRIPTION = "Builds monthly reports from a bookkeeping ledger. Use when closing the books for a quarter."
POSITIVES = [f"ledger totals a{n} b{n}" for n in range(8)]
NEGATIVES = [f"ledger wallet c{n} d{n}" for n in range(8)]


def make(texts, label, group=""):
    return [Query(text=text, should_trigger=label, group=group or text) for text in texts]


GOOD = make(POSITIVES, True) + make(NEGATIVES, False)
REWORDED = ["sum up the ledger for March", "please sum my March ledger"]

CASES = {
    "conflicting_labels": (GOOD + make([POSITIVES[0]], False), GOOD + make(["ledger wallet a0 e"], False)),
    "near_duplicates": (GOOD + make([POSITIVES[0].upper() + "?"], True), GOOD),
    "one_label": (GOOD[:8], GOOD),
    "cannot_split": (make(POSITIVES, True, "one") + GOOD[8:], make(POSITIVES[:7], True, "one") + GOOD[7:]),
    "unbalanced": (GOOD[:10], GOOD),
    "too_few": (GOOD[1:], GOOD),
    "paraphrases_apart": (GOOD + make(REWORDED, True), GOOD + make(REWORDED, True, "stated")),
    "paraphrases": (GOOD + make(REWORDED, True, "auto-1"), GOOD + make(REWORDED, True, "stated")),
    "names_skill": (GOOD + make(["run /ledger-report"], True), GOOD + make(["a ledger report, please"], True)),
    "echoes_description": (
        GOOD + make(["I want monthly reports from a bookkeeping ledger, Sam said"], True),
        GOOD + make(["monthly numbers from my ledger"], True),
    ),
    "far_negatives": (
        GOOD[:12] + make(["write a haiku", "plan a trip", "sort this list", "tell a joke"], False),
        GOOD + make(["write a haiku", "plan a trip"], False),
    ),
}


@pytest.mark.parametrize("code", CASES)
def test_each_finding_has_a_case_and_a_near_case(skill, code):
    skill = skill.with_description(DESCRIPTION)
    faulty, sound = CASES[code]
    (finding,) = audit(skill, faulty)
    assert finding.code == code
    assert finding.next_step
    assert audit(skill, sound) == []


def test_a_name_that_is_an_ordinary_word_counts_only_as_a_skill(skill):
    queries = GOOD + make(["merge this pdf", "use the PDF skill", "open docs/pdf"], True)
    (finding,) = audit(replace(skill, name="pdf"), queries)
    assert finding.evidence == ("use the PDF skill",)
