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


@pytest.fixture
def worded(make_skill, tmp_path):
    """Two skills whose wording the offline estimate can judge. It gives `garden` the queries of `billing` too."""
    plans = ["plan my vegetable garden", "seed sowing for garden beds", "vegetable beds layout", "garden seed plan"]
    bills = [f"customer invoices and payment reminders for {who}" for who in ("Ada", "Bo", "Cy", "Di", "Ed")]
    garden = (
        "Plans vegetable garden beds and seed sowing. Use when the user plans a vegetable garden. "
        "Also writes customer invoices and payment reminders. Do not use for lawns."
    )
    billing = "Writes invoices and reminders for a customer."
    make_skill("garden", garden, queries=dict.fromkeys(plans, True), parent=tmp_path / "worded")
    make_skill("billing", billing, queries=dict.fromkeys(bills, True), parent=tmp_path / "worded")
    return tmp_path / "worded"
