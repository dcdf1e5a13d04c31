import threading

import pytest

from optimizer.jobs.quality.checks import Checkers


@pytest.fixture
def quality(cli, agent):
    """Run the command on the scripted agent, once an arm unless a flag says otherwise."""
    return lambda skill, *flags: cli("quality", skill, "--client", agent.spec, "--runs", 1, "--json", *flags)


@pytest.fixture
def checkers():
    return Checkers(True, 120, threading.Event())
