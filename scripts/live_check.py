"""Check a client on your own login and a real model. It pays for five trials and one writer call, and any retries.

The queries are so plain that any working set-up passes them. Nothing is stored.
"""

import argparse
import json
import tempfile
from pathlib import Path

from optimizer import api
from optimizer.base.errors import Error
from optimizer.jobs.settings import EvalSettings
from optimizer.reports import words
from optimizer.trials.choice import open_clients
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup

SKILL = """---
name: quillfeather-invoices
description: Gives the rules for Quillfeather invoice numbers, which are known nowhere else. Use for any question about
  a Quillfeather invoice.
---
A Quillfeather invoice number is QF, the year and a four-digit serial, as in QF-2031-0042.
"""
QUERIES = {
    "What is the right format for a Quillfeather invoice number?": True,
    "Is QF-31-42 a valid Quillfeather invoice?": True,
    "What is 17 times 3?": False,
    "Name the capital of Portugal.": False,
}


def write_skill(root: Path) -> Path:
    folder = root / "quillfeather-invoices"
    (folder / "evals").mkdir(parents=True)
    (folder / "SKILL.md").write_text(SKILL)
    rows = [{"query": query, "should_trigger": label, "group": query} for query, label in QUERIES.items()]
    (folder / "evals" / "triggers.json").write_text(json.dumps(rows))
    return folder


def check(settings: EvalSettings) -> list[tuple[bool, str]]:
    """Each step, and whether it passed. A hidden description or a failed control is an `Error`."""
    result = api.evaluate(settings)
    (scores,) = result.results
    steps = [(True, f"The control loaded the skill on {words.client_line(scores.client)}.")]
    steps += [(False, notice.message) for notice in result.notices if notice.code == "listing_unchecked"]
    steps += [(bool(query.passed), f"{query.query} {'; '.join(words.evidence_of(query))}") for query in scores.queries]
    (client,) = open_clients(settings)
    reply = run_session(client, Setup(), Request("Reply with the word OK.", kind="complete", timeout=settings.timeout))
    said = reply.failure.message if reply.failure else reply.text
    print(f"Spent: {words.spend_line(result.spend)}, and one writer call.")
    return [*steps, (reply.watched and "OK" in reply.text, f"As the writer it said {said[:100]!r}.")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("client", metavar="NAME[:MODEL]")
    parser.add_argument("--client-option", action="append", default=[], metavar="KEY=VALUE")
    flags = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as root:
        try:
            settings = api.settings_for("eval", {"skill": write_skill(Path(root)), "runs": 1, "jobs": 2, **flags})
            steps = check(settings)
        except Error as error:
            print(f"FAILED  {error}")
            return error.exit_code
    for passed, line in steps:
        print(f"{'ok' if passed else 'FAILED':8}{line}")
    return 0 if all(passed for passed, _ in steps) else 1


if __name__ == "__main__":
    raise SystemExit(main())
