"""Replies for a scripted writer that is asked to draft queries."""

import itertools
import json

_VERBS = ("merge", "audit", "shrink", "label", "mirror", "archive", "verify", "translate", "index", "publish")
_NOUNS = ("invoices", "receipts", "payroll", "budgets", "refunds", "taxes", "loans", "stock", "wages", "debts")


def drafted_rows(count, start=0):
    """Rows of alternating labels, no two of which are paraphrases. There are 100 in all."""
    pairs = itertools.islice(itertools.product(_NOUNS, _VERBS), start, start + count)
    return [
        {"query": f"{verb} our {noun}", "should_trigger": place % 2 == 0, "group": f"need {start + place}"}
        for place, (noun, verb) in enumerate(pairs)
    ]


def drafted_reply(count, start=0):
    return json.dumps(drafted_rows(count, start))
