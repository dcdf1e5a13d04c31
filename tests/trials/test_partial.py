"""What a table holds, and what a report says, when a run is stopped."""

import pytest

from optimizer.base.documents import RunDocument
from optimizer.base.errors import Error
from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.clients.events import Failed, Finished, Load
from optimizer.reports.blocks import Report
from optimizer.reports.markdown import document
from optimizer.reports.partial import marked_if_partial
from optimizer.skills.read import load_skill
from optimizer.trials.measurements import Question
from optimizer.trials.runner import Runner
from optimizer.trials.settings import TrialSettings
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import trigger_measurements
from tests.support.in_process import InProcess


def measure(skill, failures, **flags):
    """Run the queries a to d twice each. Returns the runner, the table, its cells and the error that ended the run."""

    def script(task):
        yield from [failures[task.prompt]] if task.prompt in failures else [Load(skill.name, "reported"), Finished()]

    settings = TrialSettings(runs=2, jobs=1, **flags)
    runner = Runner("check", settings, Workspace.beside(skill), Monitor(), [InProcess(script)])
    table = trigger_measurements(runner, settings, until_stopped=True)
    cells = table.cells([Setup((load_skill(skill),))], [Question(text, text) for text in "abcd"])
    with pytest.raises(Error) as stopped, runner:
        table.repeat(cells, "")
        finished = len(cells) - len(table.unfinished)
        runner.raise_stop(RunDocument(kind="check", partial=runner.partial(finished, len(table.unfinished))))
    return runner, table, cells, stopped.value


def test_a_limit_keeps_what_was_run_and_the_same_command_goes_on(make_skill):
    skill = make_skill()
    _, table, cells, error = measure(skill, {}, max_trials=4)
    assert [table.outcomes(cell) for cell in cells] == [[True], [True], [True], []]
    assert (table.unfinished, list(table.votes), error.exit_code) == (set(cells), cells[:3], 4)

    runner, table, cells, error = measure(skill, {}, max_trials=2)
    assert (runner.is_resumed, runner.spend.cached, table.unfinished) == (True, 3, set(cells[1:]))
    text = document(marked_if_partial(Report(error.result, "Routing")))
    assert text.startswith("# Partial result. Routing\n\nThis result is partial: the run finished 1 of 4 queries.")


def test_a_limit_that_the_control_meets_leaves_every_cell_untried(make_skill):
    _, table, cells, error = measure(make_skill(), {}, max_trials=0)
    assert (table.unfinished, table.votes, error.exit_code) == (set(cells), {}, 4)


def test_after_an_outage_the_failed_trial_is_unknown_and_the_rest_were_never_run(make_skill):
    _, table, cells, error = measure(make_skill(), {"b": Failed("rate_limit", "Used up.", 9000)})
    assert [table.outcomes(cell) for cell in cells] == [[True], [None], [], []]
    assert (error.exit_code, error.result.partial.exit_code) == (3, 3)
