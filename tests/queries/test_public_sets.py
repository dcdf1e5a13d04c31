"""Public trigger sets, against the counts and readings in their indexes."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import pytest

from optimizer.queries.formats.files import Parsed
from optimizer.queries.load import load_trigger_set
from optimizer.queries.split import split_queries
from optimizer.queries.trigger_file import read_queries
from optimizer.skills.read import load_skill
from tests.support.routes import load_routes


@pytest.mark.slow
def test_each_format_gives_its_counts(shared_data, skill):
    index = json.loads((shared_data / "formats/index.json").read_text())
    assert len(index) >= 45
    for entry in index:
        parsed = Parsed.of(shared_data / "formats" / entry["file"])
        if "routes" in entry:
            routes = Counter(query.expected_skill for query in load_routes(parsed.path))
            assert routes == {name.strip("()"): count for name, count in entry["routes"].items()}, entry["file"]
            for name in entry["routes"].keys() - {"(none)"}:
                assert read_queries(parsed, replace(skill, name=name)).source.positives == routes[name], entry["file"]
            continue
        names = [part["name"] for part in parsed.document["skills"]] if "per skill" in entry["shape"] else [skill.name]
        sources = [read_queries(parsed, replace(skill, name=name)).source for name in names]
        found = (sum(source.positives for source in sources), sum(source.negatives for source in sources))
        assert found == (entry["positives"] or 0, entry["negatives"] or 0), entry["file"]
        if len(names) == 1 and entry["kind"] == "trigger":
            assert len(sources[0].skipped) == entry["unlabelled"], entry["file"]


@pytest.mark.slow
def test_each_corpus_set_is_found_read_and_split(shared_data):
    corpus = shared_data / "corpus"
    index = [entry for entry in json.loads((corpus / "index.json").read_text()) if entry.get("normalized")]
    assert len(index) >= 121
    for entry in index:
        queries = load_trigger_set(load_skill(corpus / entry["skill_dir"])).queries
        expected = json.loads((corpus / entry["normalized"]).read_text())
        assert [{"query": q.text, "should_trigger": q.should_trigger} for q in queries] == expected, entry["skill"]
        assert len({query.should_trigger for query in split_queries(queries).held_out}) == 2


CASES = "promptfoo-equals-route promptfoo-skill-used vally-skill-invocation plugin-eval-case-yaml tsv-comment-header "
CASES += "expect-activation-default japanese-headings multi-turn-history"


@pytest.fixture
def run_case(shared_data, cli, monkeypatch, tmp_path):
    """Run one of the small cases beside the public data, on a copy."""

    def run(name):
        cases = shared_data.parent / "cases"
        (entry,) = (each for each in json.loads((cases / "index.json").read_text()) if each["name"] == name)
        monkeypatch.chdir(shutil.copytree(cases / name, tmp_path / name))
        ran = cli(*entry["args"])
        assert ran.code == 0, ran.err
        return ran

    return run


@pytest.mark.parametrize("name", CASES.split())
def test_each_case_gives_three_positives_and_two_negatives(run_case, name):
    queries = run_case(name).json["queries"]
    assert Counter(query["should_trigger"] for query in queries) == {True: 3, False: 2}
    assert any(query["history"] for query in queries) == (name == "multi-turn-history")


def test_the_case_of_promptfoo_tests_gives_three_output_cases(run_case):
    assert "Read 3 case(s)" in run_case("quality-promptfoo-vars").err
