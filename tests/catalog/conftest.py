import pytest

from optimizer.clients.registry import open_client
from tests.support import shop


@pytest.fixture
def client(monkeypatch):
    """`--client shop`, a paid client that this process answers."""
    scripted = shop.ShopClient()

    def opened(spec, model, options):
        return scripted if spec == "shop" else open_client(spec, model, options)

    monkeypatch.setattr("optimizer.trials.choice.open_client", opened)
    return scripted


@pytest.fixture
def clean(make_skill, tmp_path):
    return shop.build(make_skill, tmp_path / "skills")


@pytest.fixture
def colliding(make_skill, tmp_path):
    """`fruit` comes first and also claims every metal, so it takes all of `metal`'s queries."""
    return shop.build(make_skill, tmp_path / "skills", fruit=shop.TOPICS["metal"])
