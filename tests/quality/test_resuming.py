import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from optimizer import api
from optimizer.jobs.settings import QualitySettings
from tests.support.program import start
from tests.support.quality import contains, tasks, with_cases, worker

pytestmark = pytest.mark.slow


def writes(request, body):
    (request["cwd"] / "out.txt").write_text("good" if body else "poor")
    return "Done."


@pytest.fixture
def skill(make_skill, agent):
    agent.script = worker(writes)
    return with_cases(make_skill(), {"prompt": "Go", "assertions": [contains("good", file="out.txt")]})


def iterations(skill):
    return sorted(path.name for path in skill.with_name(f"{skill.name}-workspace").glob("*iteration*") if path.is_dir())


def test_a_killed_run_pays_again_only_for_the_session_in_flight(quality, agent, skill):
    arrived, killed = threading.Event(), threading.Event()

    def stalls(request, body):
        if len(tasks(agent, "run")) == 5:
            arrived.set()
            killed.wait(120)
            return 1
        return writes(request, body)

    agent.script = worker(stalls)
    with start("quality", skill, "--client", agent.spec, "--jobs", 1) as process:
        assert arrived.wait(120)
        process.kill()
    killed.set()
    assert iterations(skill) == []
    result = quality(skill, "--runs", 3).json
    assert (result["spend"]["cached"], result["spend"]["trials"], len(agent.requests)) == (4, 5, 11)
    assert (result["lift"], iterations(skill)) == (1, ["iteration-1"])
    assert (Path(result["run_dir"]) / "eval-1/with_skill/run-1/outputs/out.txt").read_text() == "good"


def test_a_limit_stops_the_run_and_changed_assertions_cost_no_trial(quality, skill):
    assert (quality(skill, "--max-trials", 2).code, iterations(skill)) == (4, [])
    assert quality(skill).json["spend"]["trials"] == 2
    result = quality(with_cases(skill, {"prompt": "Go", "assertions": [contains("poor", file="out.txt")]})).json
    assert (result["spend"]["trials"], result["lift"]) == (0, -1)


@pytest.mark.parametrize("harm", [shutil.rmtree, lambda store: [file.write_text("x") for file in store.iterdir()]])
def test_runs_whose_outputs_were_lost_run_again_once(quality, skill, harm):
    harm(Path(quality(skill).json["run_dir"]).parent / "store")
    result = quality(skill).json
    assert (result["lift"], result["spend"]["trials"], quality(skill).json["spend"]["trials"]) == (1, 4, 0)


def test_an_iteration_appears_whole_or_not_at_all(quality, skill, monkeypatch):
    def fails(*arguments):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("optimizer.jobs.quality.job.write_snapshot", fails)
        assert (quality(skill).code, iterations(skill)) == (2, [])
    left_by_a_kill = skill.with_name(f"{skill.name}-workspace") / ".unfinished-iteration/eval-stale"
    left_by_a_kill.mkdir(parents=True)
    folder = Path(quality(skill).json["run_dir"])
    assert (iterations(skill), (folder / "eval-stale").exists()) == (["iteration-1"], False)


def test_runs_at_once_take_an_iteration_each(agent, skill):
    settings = QualitySettings(skill=skill, client=agent.spec, runs=1)
    api.run(settings)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(api.run, [settings] * 4))
    assert sorted(result.iteration for result in results) == [2, 3, 4, 5]
    assert all((result.run_dir / "benchmark.md").is_file() for result in results)
