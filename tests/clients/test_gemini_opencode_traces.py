"""Both clients' readers, on output that scripts/record_gemini_opencode_traces.py took from the real ones."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from optimizer.clients.events import Action, Answering, Failed, Finished, Load, Said, TurnEnded, Used
from optimizer.clients.gemini import trace as gemini_trace
from optimizer.clients.gemini.settings import NOT_CONFINED, skills_folder
from optimizer.clients.opencode import trace as opencode_trace
from optimizer.clients.opencode.settings import config_folder
from optimizer.clients.protocol import StagedSkill, Task
from optimizer.clients.tool_calls import LoadingTools
from tests.support.ledger import DESCRIPTION, NAME, staged_task, write_skill
from tests.support.replay import Replay
from tests.support.scripted.script import INPUT_TOKENS, OUTPUT_TOKENS

TRACES = Path(__file__).parent / "traces"
READERS = {
    "gemini": gemini_trace.read_trace,
    "opencode": lambda process, task: opencode_trace.read_trace(process, task, opencode_trace.RetryWatch()),
}
both = pytest.mark.parametrize("client", READERS)


@pytest.fixture
def task(client, tmp_path):
    scratch = tmp_path / "scratch"
    file = write_skill(skills_folder(scratch) if client == "gemini" else config_folder(scratch) / "skills").file
    return Task(
        "trigger", "Sum up the accounts", tmp_path / "project", scratch, (StagedSkill(NAME, DESCRIPTION, file),)
    )


@pytest.fixture
def replay(client, task, tmp_path):
    """The events of a recorded session up to its end. `edit` changes its output lines and the rest of the record."""

    def run(name, edit=lambda lines, rest: None, **fields):
        text = (TRACES / client / f"{name}.jsonl").read_text().replace("/ROOT", tmp_path.as_posix())
        *lines, rest = map(json.loads, text.splitlines())
        edit(lines, rest)
        chat = task.scratch / "home/.gemini/tmp/project/chats/session.jsonl"
        chat.parent.mkdir(parents=True, exist_ok=True)
        chat.write_text("".join(json.dumps(reply) + "\n" for reply in rest["chat"]))
        process = Replay(["A banner", *map(json.dumps, lines)], rest["code"], rest["stderr"])
        return until_the_end(READERS[client](process, replace(task, **fields)))

    return run


def until_the_end(stream):
    events = []
    for event in stream:
        events.append(event)
        if isinstance(event, Failed | Finished):
            break
    return events


def only(events, *kinds):
    return [event for event in events if isinstance(event, kinds)]


@both
def test_a_claim_to_have_used_the_skill_is_not_a_load(replay):
    events = replay("no-load")
    assert only(events, Load, Said) == [Said(f"I used the {NAME} skill.")]
    assert only(events, Used)[-1] == Used(INPUT_TOKENS, OUTPUT_TOKENS)
    assert events[-2:] == [TurnEnded(), Finished()]


@both
def test_parallel_calls_are_one_turn_and_an_unknown_skill_is_no_load(replay):
    events = replay("look-then-load")
    order = [type(event) for event in only(events, Said, Action, Load, TurnEnded)]
    assert order == [Said, Action, Action, TurnEnded, Action, TurnEnded, Load, TurnEnded]
    assert only(events, Load) == [Load(NAME, "skill_tool")]


@both
def test_usage_is_known_by_the_time_that_a_load_stops_the_session(replay):
    events = replay("look-then-load")
    before_the_load = events[: events.index(Load(NAME, "skill_tool"))]
    assert only(before_the_load, Used)[-1] == Used(3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS)


@pytest.mark.parametrize(("client", "evidence"), [("gemini", "attempted"), ("opencode", "file_read")])
def test_reading_the_skill_file_counts(replay, evidence):
    assert only(replay("read"), Load) == [Load(NAME, evidence)]


@both
@pytest.mark.parametrize(("name", "evidence"), [("commands", "file_read"), ("refused-commands", "attempted")])
def test_cat_counts_and_grep_does_not(replay, name, evidence):
    search, load = only(replay(name), Action, Load)
    assert search.detail.startswith("grep")
    assert load == Load(NAME, evidence)


@both
def test_the_window_closes_before_a_late_load(replay):
    events = replay("window-closed")
    assert (only(events, Load), len(only(events, TurnEnded)), events[-1]) == ([], 3, Finished())


@both
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("error-401", "auth"),
        ("logged-out", "auth"),
        ("error-404", "rejected"),
        ("error-429", "rate_limit"),
        ("error-500", "server"),
        ("cut-stream", "server"),
    ],
)
def test_a_failure_has_its_kind_and_reason(replay, name, kind):
    failure = replay(name)[-1]
    assert failure.kind == kind
    assert failure.message


@both
def test_a_refusal_is_its_own_cause(replay):
    assert replay("refusal")[-1].kind == "refusal"


@both
def test_a_rate_limit_says_how_long_to_wait(replay):
    assert replay("error-429")[-1].retry_after == 7


@both
def test_each_action_has_its_kind_and_is_given_once(replay):
    actions = only(replay("kinds"), Action)
    assert [action.kind for action in actions] == ["prepare", "delegate", "work", "write"]
    assert actions[1].detail.startswith("general")


@both
def test_a_write_does_not_hide_a_load_of_the_same_turn(replay):
    load, write = only(replay("load-and-write"), Load, Action)
    assert (load.skill, write.kind) == (NAME, "write")


@both
def test_no_shortened_trace_passes_for_a_finished_one(replay, client):
    length = len((TRACES / client / "read.jsonl").read_text().splitlines()) - 1
    for kept in range(length):
        assert replay("read", lambda lines, rest, kept=kept: lines.__delitem__(slice(kept, None)))[-1].kind


@both
@pytest.mark.parametrize(("code", "kind"), [(0, "unrecognised"), (1, "crash")])
def test_output_of_another_shape_is_unknown(client, task, code, kind):
    process = Replay(['{"type": "done", "status": "success"}', "[]", '{"type": []}'], code, "Out of memory")
    (failure,) = until_the_end(READERS[client](process, task))
    assert failure.kind == kind
    assert "Out of memory" in failure.message


@pytest.mark.parametrize("client", ["gemini"])
class TestGemini:
    def test_a_bad_key_is_a_login_failure_despite_its_status(self, replay):
        assert replay("bad-key")[-1].kind == "auth"

    def test_a_missing_login_points_at_the_users_own_settings(self, replay, task):
        said = f"Please set an Auth method in your {task.scratch / 'home'}/.gemini/settings.json"
        assert (
            "~/.gemini/settings.json" in replay("logged-out", lambda lines, rest: rest.update(stderr=said))[-1].message
        )

    @pytest.mark.parametrize(
        ("message", "seconds"),
        [("Your quota will reset after 2h3m4s.", 7384), ("Quota exceeded. Please retry in 12.5s.", 12.5)],
    )
    def test_a_wait_in_the_message_is_read(self, replay, message, seconds):
        failure = replay("error-429", lambda lines, rest: lines[-1]["error"].update(message=message))[-1]
        assert (failure.kind, failure.retry_after) == ("rate_limit", seconds)

    def test_cached_input_is_part_of_the_input_and_thinking_is_output(self, replay):
        def count(lines, rest):
            rest["chat"] = [rest["chat"][0] | {"tokens": {"input": 100, "cached": 80, "output": 5, "total": 130}}]

        assert only(replay("load-and-write", count), Used)[0] == Used(100, 30, 80)

    def test_an_empty_reply_is_not_a_decision(self, replay):
        assert replay("empty-reply")[-1].kind == "server"

    def test_the_status_survives_the_loss_of_the_error_report(self, replay):
        assert replay("error-401", lambda lines, rest: rest.update(stderr=""))[-1].kind == "auth"

    def test_the_router_is_paid_for_and_is_no_switch_of_model(self, replay):
        events = replay("routed")
        assert events[-1] == Finished()
        assert only(events, Answering)[-1].model.startswith("gemini-")
        assert only(events, Used)[-1].input_tokens == 2 * INPUT_TOKENS

    def test_a_switch_of_model_between_turns_is_unknown(self, replay):
        events = replay("look-then-load", lambda lines, rest: rest["chat"][-1].update(model="a-smaller-one"))
        assert (only(events, Load), events[-1].kind) == ([], "model_switched")

    def test_an_answer_from_a_fallback_model_is_unknown(self, replay):
        def fall_back(lines, rest):
            models = lines[-1]["stats"]["models"]
            models["a-smaller-one"] = dict(models[lines[0]["model"]])
            models[lines[0]["model"]]["total_tokens"] = 0

        assert replay("no-load", fall_back)[-1].kind == "model_switched"

    def test_a_success_with_no_reply_is_unrecognised(self, replay):
        assert replay("no-load", lambda lines, rest: lines.pop(-2))[-1].kind == "unrecognised"

    def test_a_command_outside_the_sandbox_ends_the_run(self, replay):
        def refuse(lines, rest):
            next(line for line in lines if line["type"] == "tool_result")["output"] = NOT_CONFINED

        assert replay("commands", refuse)[-1].kind == "unsafe"


@pytest.mark.parametrize("client", ["opencode"])
class TestOpenCode:
    def test_a_turn_that_was_cut_off_after_a_call_is_marked_and_the_session_goes_on(self, replay):
        events = replay("cut-off-call")
        assert only(events, TurnEnded, Load)[:2] == [TurnEnded(cut_off=True), Load(NAME, "skill_tool")]

    @pytest.mark.parametrize(
        ("message", "age", "answered", "stuck"),
        [
            ("Rate limit reached", 90, False, True),
            ("Rate limit reached", 5, False, False),
            ("Rate limit reached", 90, True, False),
            ("Bad gateway", 90, False, False),
        ],
    )
    def test_a_long_wait_after_a_rate_limit_is_not_sat_out(self, client, message, age, answered, stuck):
        watch, now = opencode_trace.RetryWatch(), datetime.now(UTC)
        if answered:
            watch.last_output = now
        at = f"{now - timedelta(seconds=age):%Y-%m-%dT%H:%M:%S.000Z}"
        assert watch.is_stuck(f'timestamp={at} level=ERROR message="stream error" error.error="{message}"') == stuck

    def test_a_missing_login_names_the_model(self, replay):
        assert "anthropic/claude-sonnet-4-5" in replay("logged-out")[-1].message

    def test_cached_and_reasoning_tokens_and_cost_add_up(self, replay):
        def price(lines, rest):
            for part in (line["part"] for line in lines if line["type"] == "step_finish"):
                part.update(
                    cost=0.25, tokens={"input": 1, "output": 2, "reasoning": 3, "cache": {"read": 4, "write": 5}}
                )

        assert only(replay("read", price), Used)[-1] == Used(20, 10, 8, 0.5, cache_writes=10)

    @pytest.mark.parametrize("reason", ["length", "content-filter", "unknown"])
    def test_a_reply_that_was_cut_off_is_not_a_decision(self, replay, reason):
        assert reason in replay("no-load", lambda lines, rest: lines[-1]["part"].update(reason=reason))[-1].message

    def test_a_bad_exit_after_a_reply_is_a_crash(self, replay):
        assert replay("no-load", lambda lines, rest: rest.update(code=139))[-1].kind == "crash"

    def test_real_work_waits_for_the_clients_own_retries(self, replay):
        assert "reset" in replay("cut-stream", kind="run")[-1].message


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        (
            f"/{NAME} March\nand April",
            f"First load the {NAME} skill with the skill tool, and follow it.\n\nMarch\nand April",
        ),
        (f"/{NAME}", f"First load the {NAME} skill with the skill tool, and follow it."),
        ("/srv/books is full", "/srv/books is full"),
        (f"{NAME} March", f"{NAME} March"),
    ],
)
def test_a_query_that_is_a_skills_command_asks_for_that_skill(tmp_path, prompt, sent):
    tools = LoadingTools(skill="skill", read="read", shell="bash")
    assert tools.prompt_for(staged_task(tmp_path, prompt=prompt)) == sent
