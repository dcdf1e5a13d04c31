import itertools
import random
import threading

import pytest

from tests.support.agent import loads_when
from tests.support.program import start
from tests.support.topics import covering, on_topic, rows, write_json

pytestmark = pytest.mark.slow

YES, NO = [f"plant{number}" for number in range(10)], [f"stone{number}" for number in range(10)]
CANDIDATES = [covering(*YES[:5]), covering(*YES[3:], *NO[:2]), covering(*YES[:9]), covering(*NO)]
SAME = ("verdict", "description", "gain", "worn", "split", "candidates", "diagnosis")


@pytest.fixture
def command(agent, make_skill, tmp_path):
    agent.script = loads_when(lambda query, skill: on_topic(query, skill["description"]))
    skill = make_skill(description=covering(*YES[:2]), queries=rows(YES, NO))
    return [skill, "--client", agent.spec, "--candidates", write_json(tmp_path / "own.json", CANDIDATES), "--json"]


def asked(agent):
    return sorted((trial["query"], trial["skills"][0]["description"]) for trial in agent.trials)


def test_lean_pays_for_the_same_trials_with_eight_jobs_as_with_one_and_uses_them(cli, agent, command):
    alone, paid = cli(*command, "--jobs", 1, "--workspace", "one").json, asked(agent)
    script, together, arrivals = agent.script, threading.Barrier(8, timeout=60), itertools.count()

    def waits_for_all_workers(request):
        if request["skills"][0]["description"] in CANDIDATES and next(arrivals) < 8:
            together.wait()
            met.append(True)
        return script(request)

    agent.requests, agent.script, met = [], waits_for_all_workers, []
    eight = cli(*command, "--jobs", 8, "--workspace", "eight").json
    assert (asked(agent), [eight[key] for key in SAME]) == (paid, [alone[key] for key in SAME])
    assert len(met) == 8
    assert eight["spend"]["trials"] < 0.4 * 5 * 20 * 3


def test_a_run_killed_at_twelve_random_points_ends_the_same_and_pays_twice_only_for_trials_in_flight(
    cli, agent, command
):
    whole, needed, jobs = cli(*command, "--workspace", "whole").json, len(agent.trials), 2
    script, agent.requests = agent.script, []
    for point in sorted(random.Random(0).sample(range(1, needed - jobs), 12)):
        arrived, killed = threading.Event(), threading.Event()

        def stalls(request, point=point, arrived=arrived, killed=killed):
            if len(agent.trials) >= point:
                arrived.set()
                killed.wait(60)
            return script(request)

        agent.script = stalls
        with start(*command, "--jobs", jobs) as process:
            reached = arrived.wait(60)
            process.kill()
        killed.set()
        assert reached
    agent.script = script
    resumed = cli(*command, "--jobs", jobs).json
    assert [resumed[key] for key in SAME] == [whole[key] for key in SAME]
    assert resumed["spend"]["cached"] > needed / 4
    assert needed <= len(agent.trials) <= needed + 12 * jobs
