"""A small trigger set, and the rule that an ideal agent would follow on it."""

from tests.support.agent import loads_when

POSITIVES = [
    "reconcile the march ledger",
    "why is the ledger off by 40 euros",
    "ledger totals by vendor please",
    "close out the quarter in our ledger",
    "flag odd entries in the ledger",
]
NEGATIVES = [
    "write a haiku about rain",
    "rename these variables",
    "book a table for four",
    "explain tcp slow start",
    "which report covers churn",
]
QUERIES = dict.fromkeys(POSITIVES, True) | dict.fromkeys(NEGATIVES, False)

ideal = loads_when(lambda query, skill: "ledger" in query and skill["name"] == "ledger-report")
