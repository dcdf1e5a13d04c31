"""Usage limits, paid overage, `--wait` and refusals."""

import time

import pytest

from optimizer.base.errors import Interrupted, LimitReached
from optimizer.base.monitor import Monitor
from optimizer.base.settings import declared
from optimizer.base.workspace import Workspace
from optimizer.clients.events import Action, Failed, Finished, Load, Quota, Said, TurnEnded
from optimizer.trials.runner import Runner
from optimizer.trials.settings import SpendSettings
from tests.support.in_process import InProcess, run_trials

LOAD = Load("ledger-report", "skill_tool")


class User(Monitor):
    def __init__(self, agrees=False):
        super().__init__()
        self.agrees, self.notes, self.questions = agrees, [], []

    def note(self, message):
        self.notes.append(message)

    def ask(self, question):
        self.questions.append(question)
        return self.agrees


@pytest.fixture
def skill(make_skill, monkeypatch):
    monkeypatch.setattr("optimizer.trials.pacing.CLOCK_MARGIN", 0)
    monkeypatch.setattr("optimizer.trials.supervisor.LONGEST_PAUSE", 0.01)
    monkeypatch.setattr("optimizer.trials.supervisor.WAITING_PAUSES", (0.001,) * 33)
    return make_skill()


def standing_at(state, started, lasts=3600):
    """A script whose trials see this state of the limit until it resets."""
    resets = time.time() + lasts

    def script(task):
        started.append(time.time())
        limited = not task.control and time.time() < resets
        return [*[Quota(state, "five-hour limit", resets, 0.99)] * limited, LOAD, Finished()]

    return script


def test_a_limit_that_is_near_is_warned_of_once_with_its_reset(skill):
    user = User()
    run_trials(skill, standing_at("near", []), "abcdef", user)
    [note] = user.notes
    assert "99% of its plan's five-hour limit" in note
    assert "in 1 h 0 min" in note


@pytest.mark.parametrize("state", ["overage_next", "overage"])
@pytest.mark.parametrize("yes", [False, True])
def test_the_run_stops_at_overage_and_goes_on_with_the_flag(skill, state, yes):
    started, user = [], User(agrees=yes)
    with pytest.raises(LimitReached, match=r"resets at .*--wait.*--allow-overage"):
        run_trials(skill, standing_at(state, started), "abcd", user, jobs=1, yes=yes)
    assert (len(started), len(user.questions)) == (2, 0 if yes else 1)

    runner = run_trials(skill, standing_at(state, started), "abcd", user, yes=yes, allow_overage=True)
    assert (runner.is_resumed, len(started), "overage" in user.notes[-1]) == (True, 5, True)


def test_the_user_is_asked_once_and_may_agree(skill):
    user = User(agrees=True)
    runner = run_trials(skill, standing_at("overage", []), "abcdefgh", user, jobs=3)
    assert (len(user.questions), runner.spend.trials) == (1, 9)


def test_overage_in_the_last_trial_stops_nothing_and_is_told(skill):
    user = User()
    run_trials(skill, standing_at("overage", []), "a", user)
    assert (user.questions, ["on paid overage" in note for note in user.notes]) == ([], [True])


def test_only_the_user_can_agree_to_overage():
    declaration = declared(SpendSettings)["allow_overage"]
    assert not (declaration.file or declaration.request)


def test_a_session_takes_no_further_turn_on_overage(skill):
    paid = []

    def script(task):
        for turn in range(4):
            paid.append(turn)
            yield from (Quota("overage", "five-hour limit"), Action("Read"), TurnEnded())

    with pytest.raises(LimitReached, match="overage"):
        run_trials(skill, script, "a")
    assert paid == [0]


def test_with_wait_overage_is_slept_through(skill):
    started, user = [], User()
    before = time.time()
    runner = run_trials(skill, standing_at("overage", started, lasts=2), "abc", user, jobs=1, wait=True)
    assert all(session.loads for session in runner.sessions)
    assert (user.questions, min(started[2:]) >= before + 2) == ([], True)


@pytest.mark.parametrize("retry_after", [0.05, 0, None])
def test_with_wait_no_trial_is_lost_to_a_limit(skill, retry_after):
    failures = [Failed("rate_limit", "429", retry_after)] * 14

    def script(task):
        return [failures.pop()] if failures and not task.control else [LOAD, Finished()]

    user = User()
    runner = run_trials(skill, script, "abc", user, jobs=1, wait=True)
    assert ([session.outcome(LOAD.skill) for session in runner.sessions], runner.outages) == (["triggered"] * 3, {})
    assert "Waiting until" in user.notes[0]


def test_without_wait_the_error_says_when_the_limit_resets(skill):
    [outage] = run_trials(skill, lambda task: [Failed("rate_limit", "429", 7500)], "a").outages.values()
    assert ("in 2 h 5 min" in outage.message, "--wait" in outage.next_step) == (True, True)


def test_a_wait_can_be_interrupted(skill):
    user = User()
    user.note = lambda message: user.cancelled.set()
    with pytest.raises(Interrupted):
        run_trials(skill, lambda task: [Failed("rate_limit", "429", 86_400)], "a", user, wait=True)


def test_a_writer_call_waits_too(skill):
    sessions = iter([[Failed("rate_limit", "429", 0.05)], [Said("A draft."), Finished()]])
    client = InProcess(lambda task: next(sessions))
    with Runner("queries", SpendSettings(wait=True), Workspace.beside(skill), Monitor(), [client]) as runner:
        assert runner.complete(client, "", "Write") == "A draft."


def test_a_refusal_is_not_retried_and_is_no_outage(skill):
    def script(task):
        return [LOAD, Finished()] if task.control else [Failed("refusal", "Declined.")]

    runner = run_trials(skill, script, "abcd", wait=True)
    assert (runner.spend.trials, runner.outages) == (5, {})
    assert {session.outcome(LOAD.skill) for session in runner.sessions} == {"unknown"}
