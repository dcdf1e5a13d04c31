"""A scripted writer for the prompts that draft queries and label them again."""

import itertools
import json
import re
from collections import Counter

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
    """A bare JSON list, which is what a `command:` writer may give."""
    return json.dumps(drafted_rows(count, start))


def is_drafting(prompt):
    return bool(re.search(r"<wanted>\nBatch \d", prompt))


def is_labelling(prompt):
    return "</requests>" in prompt and "<answers>" in prompt


def drafting_writer(supply, otherwise=None):
    """A function from a writer's prompt to its reply.

    `supply` is a list of rows: `query`, `should_trigger` or `expected_skill`, and perhaps `group`, `files` (contents by
    path) and `second`, the label that the second labelling gives in place of the first. Every drafting prompt gets all
    the rows, and the drafter takes the first that are new.

    Or `supply` is a function `(number, wanted, prompt)` that gives a batch's rows, with `wanted` like
    `{"yes": 15, "no": 5}`. The writer remembers them for the labelling, so give a resumed run the same writer.

    Any other prompt gets `otherwise(prompt)`.
    """
    offered = {} if callable(supply) else {_one_line(row["query"]): row for row in supply}

    def reply(prompt):
        if is_labelling(prompt):
            listed = re.findall(r"(?m)^(\d+)\. (.*?)(?: \[in the folder: .*\])?$", field_of(prompt, "requests"))
            items = ({"number": n, "label": _label(offered[text], "second")} for n, text in listed if text in offered)
            return _as_xml("answers", items)
        if not is_drafting(prompt):
            return otherwise(prompt)
        asked = field_of(prompt, "wanted")
        wanted = Counter({label: int(n) for n, label in re.findall(r"(\d+) with the label ([^\s,]+)", asked)})
        rows = supply(int(re.match(r"Batch (\d+)", asked)[1]), wanted, prompt) if callable(supply) else supply
        offered.update({_one_line(row["query"]): row for row in rows})
        return _as_xml("queries", map(_item, rows))

    return reply


def field_of(prompt, name):
    """The text of one of a prompt's inputs."""
    return re.search(rf"<{name}>\n(.*?)\n</{name}>", prompt, re.DOTALL)[1]


def _one_line(text):
    return " ".join(text.split())


def _label(row, first_choice=None):
    label = row.get(first_choice, row.get("expected_skill", row.get("should_trigger")))
    return {True: "yes", False: "no"}.get(label, label)


def _item(row):
    files = "\n".join(f'<entry key="{name}">\n{text}\n</entry>' for name, text in row.get("files", {}).items())
    return {"query": row["query"], "files": files, "group": row.get("group") or "", "label": _label(row)}


def _as_xml(name, items):
    rows = ("\n".join(f"<{tag}>\n{value}\n</{tag}>" for tag, value in item.items()) for item in items)
    return "\n".join([f"<{name}>", *(f"<item>\n{row}\n</item>" for row in rows), f"</{name}>"])
