"""Any queries, in any mix of spelling, layout, format and encoding, are read back as they were written."""

import csv
import io
import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from optimizer.base.errors import InputError

pytestmark = pytest.mark.slow
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=HealthCheck)

TEXTS = st.text(st.sampled_from("ab ,;|\t\n\"'#/\\{}[]:-é“日😀"), max_size=12).map(lambda text: f"{text} x".strip())
CASES = st.sampled_from(
    [str, str.upper, str.title, lambda key: key.replace("_", " "), lambda key: key.replace("_", "")]
)


def delimited(delimiter):
    def write(rows):
        writer = csv.DictWriter(stream := io.StringIO(), list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
        return stream.getvalue()

    return write


WRITERS = [
    ("a.json", json.dumps),
    ("a.json", lambda rows: "// note\n" + json.dumps({"cases": rows}, indent=1, ensure_ascii=False)[:-1] + ",}"),
    ("a.jsonl", lambda rows: "\r\n".join(map(json.dumps, rows))),
    ("a.yaml", lambda rows: yaml.safe_dump({"evals": rows}, allow_unicode=True)),
    ("a.csv", delimited(",")),
    ("a.csv", delimited(";")),
    ("a.tsv", delimited("\t")),
]


@seeded
@given(
    queries=st.lists(st.tuples(TEXTS, st.booleans()), min_size=1, max_size=5),
    text_key=st.sampled_from(["query", "user_prompt", "input"]),
    labels=st.sampled_from(
        [
            ("should_trigger", False, True),
            ("should_not_fire", "yes", "no"),
            ("label", 0, 1),
            ("expected", "no-trigger", "trigger"),
            ("expected_skill", "receipts", "ledger-report"),
        ]
    ),
    case=CASES,
    writer=st.sampled_from(WRITERS),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_round_trip(read, queries, text_key, labels, case, writer, encoding):
    rows = [{case(text_key): text, case(labels[0]): labels[1 + label]} for text, label in queries]
    reading = read(writer[0], writer[1](rows).encode(encoding))
    assert [(query.text, query.should_trigger) for _, query in reading.found] == queries


KEYS = st.sampled_from(
    [
        "query",
        "input",
        "expect",
        "should_trigger",
        "negative",
        "skills",
        "name",
        "group",
        "split",
        "files",
        "role",
        "a b",
    ]
)
LEAVES = st.sampled_from([None, True, 0, 1.5, "", "a b", "none", "trigger", "train", "ledger-report", "../x"])


@seeded
@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)))
def test_any_document_is_read_or_refused(read, document):
    try:
        reading = read("a.json", json.dumps(document))
    except InputError as error:
        assert "a.json" in error.message
    else:
        assert all(query.text and json.dumps(query.text) in json.dumps(document) for _, query in reading.found)
