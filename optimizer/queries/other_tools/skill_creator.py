"""Read the files that skill-creator writes as it works.

Its two files for authors need no reader: its trigger set is this project's clean form, and its `evals/evals.json` is
the form of output cases.
"""

from typing import Any

from optimizer.queries.formats.files import Parsed
from optimizer.queries.other_tools.suite import Suite, Test, mapping
from optimizer.queries.rows import as_text, listed

_SIDES = {"train_results": "train", "test_results": "held_out"}


def recognises(parsed: Parsed) -> bool:
    document = mapping(parsed.document)
    return {"eval_id", "prompt"} <= document.keys() or "train_results" in _last_iteration(document)


def read(parsed: Parsed, suite: Suite) -> None:
    """Read a case from its `eval_metadata.json`, or the queries and their split from a description search's result."""
    document = parsed.document
    if "prompt" in document:
        fields = {name: value for name, value in document.items() if name not in ("eval_id", "eval_name", "prompt")}
        test = Test("the case", as_text(document.get("eval_name")), document["prompt"])
        test.assertions, test.fields = listed(fields.pop("assertions", None)), {"id": document.get("eval_id"), **fields}
        suite.add(test)
        return
    for name, side in _SIDES.items():
        for number, row in enumerate(map(mapping, listed(_last_iteration(document).get(name))), 1):
            fields = {field: value for field, value in row.items() if field != "query"} | {"split": side}
            suite.add(Test(f"{name}, row {number}", prompt=row.get("query"), fields=fields))


def _last_iteration(document: dict[str, Any]) -> dict[str, Any]:
    """Every iteration of a search lists the same queries."""
    return mapping((listed(document.get("history")) or [None])[-1])
