from collections import defaultdict

import pytest

from optimizer.clients import registry
from tests.support.topics import SET, TopicClient, covering, write_json


@pytest.fixture
def clients(monkeypatch):
    """Scripted clients in this process, by the name that --client or --writer gives."""
    made = defaultdict(lambda: TopicClient(f"scripted-{len(made)}"))

    def open_client(spec, model, options):
        return made[spec] if spec.startswith("scripted") else registry.open_client(spec, model, options)

    monkeypatch.setattr("optimizer.trials.choice.open_client", open_client)
    return made


@pytest.fixture
def client(clients):
    return clients["scripted-0"]


@pytest.fixture
def skill(make_skill):
    return make_skill(description=covering("apple"), queries=SET)


@pytest.fixture
def optimize(cli, client, skill, tmp_path):
    """Optimize `skill` on `client`. `candidates` are the user's. It drafts only with `drafts`."""

    def run(*flags, candidates=None, json=True, drafts=0):
        own = ["--candidates", write_json(tmp_path / "candidates.json", candidates)] if candidates else []
        return cli(
            skill, "--client", client.info.name, "--jobs", 1, "--drafts", drafts, *own, *flags, *["--json"] * json
        )

    return run
