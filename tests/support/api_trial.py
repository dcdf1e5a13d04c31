"""One session of an API client, with the ledger skill installed."""

from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.ledger import NAME, write_skill

DEFAULT = {"window": Window.of(None), "until": NAME}
"""The fields of a request that `eval` makes by default."""


def trial_on(harness, folder):
    setup = Setup((write_skill(folder),))

    def run(query="Sum up", request=None, timeout=60, **options):
        return run_session(harness.open(**options), setup, Request(query, timeout=timeout, **request or {}))

    return run
