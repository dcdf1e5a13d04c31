"""The search loop on simulated trials. A query is a letter, and a text is the string of those that it gets right."""

from types import SimpleNamespace

import pytest
from search_worlds import question, session

from optimizer.clients.events import Failed
from optimizer.search.loop import SCHEDULES, Search
from optimizer.search.scores import Rules
from optimizer.search.verdict import Guard
from optimizer.trials.measurements import Measurements
from optimizer.trials.session import Session

TRAIN, HELD = "abcdefghijkl", "MNOPQRST"
both_schedules = pytest.mark.parametrize("schedule", ["lean", "full"])


def cases(letters):
    return [question(letter, letter, number % 2 == 0) for number, letter in enumerate(letters)]


def steady(ask):
    return ask.question.text in ask.variant


def is_first(ask):
    return (ask.round, ask.repeat) == ("", 0)


class Trials:
    def __init__(self, right=steady):
        self.right, self.asks = right, []

    def __call__(self, asks, phase):
        self.asks += asks
        return [self.session(ask) for ask in asks]

    def session(self, ask):
        right = self.right(ask)
        if right is None:
            return Session(failure=Failed("crash", "simulated"))
        return session(ask.question, right)


def search_for(original, schedule, trials, clients=("one",), runs=3, pool=None, by_user=True, **rules):
    table, rules = Measurements(trials, clients, runs, threshold=0.5), Rules(len, by_user=lambda text: by_user, **rules)
    return Search(table, original, cases(TRAIN), cases(HELD), SCHEDULES[schedule], rules, pool)


def run(
    original, candidates, schedule="lean", trials=None, clients=("one",), guards=(), confirm=(), worn=False, **rest
):
    search = search_for(original, schedule, trials or Trials(), clients, **rest)
    search.start()
    search.find_failures()
    search.enter(candidates)
    conclusion = search.conclude(lambda text: [Guard(original, text, guards)], confirm=confirm, is_worn=lambda: worn)
    return SimpleNamespace(**vars(conclusion), scored=[search.scored(each) for each in candidates], search=search)


def statuses(outcome):
    return [scored.status for scored in outcome.scored]
