import pytest

from optimizer.jobs.check.baseline import BASELINE_FILE
from tests.support.agent import loads_when
from tests.support.cases import POSITIVES, QUERIES


@pytest.fixture
def skills(make_skill, tmp_path):
    """The folder of a tree that holds ledger-report."""
    return make_skill(queries=QUERIES, parent=tmp_path / "skills").parent


@pytest.fixture
def check(cli, skills, agent):
    """An agent that is right on every query, except that a description with "Narrow" loses the first two."""

    def decide(query, skill):
        return skill["name"] == "ledger-report" and query in POSITIVES[2 * ("Narrow" in skill["description"]) :]

    agent.script = loads_when(decide)
    return lambda *flags: cli("check", skills, "--client", agent.spec, "--runs", 1, "--json", *flags)


@pytest.fixture
def baseline(check, skills):
    assert check("--update-baseline").code == 0
    return skills / "ledger-report/evals" / BASELINE_FILE
