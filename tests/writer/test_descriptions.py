import re
from dataclasses import replace

import pytest

from optimizer.base.monitor import Monitor
from optimizer.clients.events import Failed
from optimizer.clients.protocol import ClientInfo
from optimizer.clients.registry import open_client
from optimizer.queries.model import Query, query_key
from optimizer.trials.runner import WriterFailed
from optimizer.writer.descriptions import OfflineWriter, open_writer
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.excerpts import ABRIDGED, PromptSize, body_excerpt
from optimizer.writer.instruction import MOST_INSTRUCTION_CALLS, fixed_instruction
from optimizer.writer.proposing import as_written, proposal_inputs, propose_signature
from optimizer.writer.protocol import Brief, EarlierCandidate, TrainResult, UnusableReply
from optimizer.writer.strategies import choose_strategies
from tests.support.replying import ReplyingClient, runner_for, skill_value

TEXT = "Cleans CSV files. Use when rows repeat."
ORIGINAL = "Removes duplicate rows from exported tables, and mends their dates, headers and quoting."
SKILL = skill_value(description=ORIGINAL, body="Removes duplicate rows.")
UNAIDED = TrainResult("dedupe the rows of my contacts file", True, False, 'Read contacts.csv, then said "I loaded it"')
TAKEN = TrainResult("tidy this sheet", True, False, "loaded charts, then Read sheet.csv")
WRONG = TrainResult("plot it", False, True)
BRIEF = Brief(SKILL, ORIGINAL, (UNAIDED,))
LONG = "words that go on " * 60
COMPACT = PromptSize(6000, compact=True)


class Notes(Monitor):
    def __init__(self):
        super().__init__()
        self.notes = []

    def note(self, message):
        self.notes.append(message)


def writer_for(client, folder, monitor=None, **settings):
    return open_writer(client, runner_for(client, folder, monitor, **settings))


def prompt_for(brief, folder, monitor=None, **settings):
    client = ReplyingClient(TEXT)
    assert writer_for(client, folder, monitor, **settings).propose(brief, 1)[0].description == TEXT
    return client.tasks[0].system + client.tasks[0].prompt


def strategy_in(prompt):
    return re.search(r"<strategy>\n(\w+):", prompt)[1]


def by_strategy(prompt):
    return f"Cleans tables, by {strategy_in(prompt)}."


def huge_brief(long=LONG):
    train = [TrainResult(f"{n} {long}", n % 2 == 0, n % 4 < 2, "loaded zebra") for n in range(400)]
    skill = skill_value(description=long[:1000], body="".join(f"## Part {n}\n{long}\n" for n in range(300)))
    neighbours = [*(skill_value(f"other-{n}", long) for n in range(50)), skill_value("zebra", "Stripes.")]
    return Brief(skill, TEXT, tuple(train), tuple(neighbours), (EarlierCandidate(long[:300], 0.5),) * 20)


def test_the_prompt_has_train_results_and_earlier_attempts(tmp_path):
    missed, wrong = Query(text="dedupe this", should_trigger=True), Query(text="plot it", should_trigger=False)
    brief = Brief(
        SKILL,
        SKILL.description,
        (TrainResult.of(missed, False, "loaded charts"), TrainResult.of(wrong, True)),
        attempts=[
            EarlierCandidate("Tidies tables.", 0.5, strategy="order", fixed=(missed.key,), still_fails=(wrong.key,)),
            EarlierCandidate("Dedupe this.", refusal="copies a train query"),
        ],
        max_chars=700,
        shown_chars=250,
    )
    prompt = prompt_for(brief, tmp_path)
    for part in (
        "loaded another):\n1. dedupe this [instead: loaded charts]",
        "but did):\n2. plot it",
        "(strategy: order; scored 50%; fixed request 1; still fails request 2): Tidies tables.",
        "(copies a train query): Dedupe this.",
        "At most 700 characters",
        "first 250 characters",
    ):
        assert part in prompt


def test_a_capable_writer_gets_everything_whole(tmp_path):
    body = "".join(f"## Step {n}\n\n- {LONG}\n\n```sh\nrun {n}\n```\n\n" for n in range(40)).strip()
    takers = [skill_value(f"taker-{n}", f"{n} {LONG}end.") for n in range(8)]
    train = [TrainResult(f"{n} {LONG}now", True, False, f"loaded taker-{n % 8}", drafted=n > 30) for n in range(40)]
    attempts = [EarlierCandidate(f"{n} {LONG}tried.") for n in range(8)]
    brief = Brief(replace(SKILL, body=body), TEXT, tuple(train), tuple(takers), tuple(attempts))
    prompt = prompt_for(brief, tmp_path)
    whole = [body, ORIGINAL, TEXT, *(each.description for each in (*takers, *attempts)), *(q.query for q in train)]
    assert [text for text in whole if text not in prompt] == []
    assert prompt.count("[drafted; instead: loaded taker") == 9
    assert "Use when" not in prompt.replace(TEXT, "")


@pytest.mark.parametrize("long", [LONG, "表格里重复的行 " * 40], ids=["English", "Chinese"])
def test_a_small_context_gets_a_prompt_that_fits_and_all_are_told_what_is_cut(tmp_path, long):
    brief, notes = huge_brief(long), Notes()
    prompt = prompt_for(brief, tmp_path, writer_context=4096)
    assert len(prompt.encode()) < 3 * 3700
    for part in (brief.skill.description, "zebra: Stripes.", "more)", "earlier ones are left out", ABRIDGED):
        assert part in prompt
    prompt_for(replace(brief, attempts=()), tmp_path, notes, writer_context=4096)
    assert "--writer-context" in notes.notes[0]


def test_a_compact_prompt_stays_small_and_its_body_is_one_line_of_prose():
    inputs = proposal_inputs(huge_brief(), COMPACT)
    assert sum(map(len, inputs.values())) < 1.1 * COMPACT.room
    assert list(propose_signature(compact=True).input_fields)[-1] == "strategy"
    body = "# Cleanup\n\nTidies tables.\n\n```sh\nrun\n```\n\n## Steps\n\n1. Read it.\n- [ ] Done\n"
    assert body_excerpt(body, COMPACT) == "Cleanup: Tidies tables. Steps: 1. Read it."


@pytest.mark.parametrize("compact", [True, False])
def test_a_long_body_keeps_its_scope_and_loses_its_code(compact):
    filler = "".join(f"## Step {number}\n{'Do a thing. ' * 40}\n```sh\n# run\nrm -r x\n```\n" for number in range(40))
    body = f"# Title\nCleans tables.\n{filler}## When to use\nWhen an import fails."
    excerpt = body_excerpt(body, PromptSize(2400, compact))
    assert 2000 < len(excerpt) <= 2400
    assert "Cleans tables." in excerpt and "When an import fails." in excerpt and "rm -r" not in excerpt


def test_only_an_unknown_server_and_a_local_model_are_taken_to_have_a_small_context(tmp_path, monkeypatch):
    def size(client, **settings):
        return PromptSize.of(client, runner_for(ReplyingClient(), tmp_path, **settings))

    local = ReplyingClient()
    local.info = ClientInfo(name="local", model="m", version="1", evidence="local")
    hosted = open_client("openai:model", None, {})
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")  # Opening a client sends nothing.
    server = open_client("openai:model", None, {})
    assert size(hosted) == size(ReplyingClient()) == size(server, writer_context=64_000)
    assert size(local).room < size(server).room < 3 * 4096 < size(hosted).room
    assert [size(local).compact, size(server).compact, size(local, writer_context=32_000).compact] == [
        True,
        False,
        False,
    ]


def test_a_prompt_that_is_too_long_names_the_flag(tmp_path):
    client = ReplyingClient(Failed("too_long", "It needs more."))
    with pytest.raises(WriterFailed, match="--writer-context TOKENS"):
        writer_for(client, tmp_path).propose(BRIEF, 1)
    client = ReplyingClient(TEXT)
    with pytest.raises(WriterFailed, match="--writer-context is 2,048"):
        writer_for(client, tmp_path, writer_context=2048).repair(SKILL, LONG * 20, 100)
    assert not client.tasks


@pytest.mark.parametrize(
    ("train", "first"),
    [
        ([UNAIDED], ["intent", "order", "looks_simple"]),
        ([TAKEN], ["boundary", "intent", "amend"]),
        ([UNAIDED, UNAIDED, UNAIDED, WRONG], ["intent", "boundary", "order"]),
        ([UNAIDED, WRONG, WRONG], ["boundary", "intent", "amend"]),
    ],
)
def test_strategies_follow_the_failures(train, first):
    assert choose_strategies([SKILL], train, [], 3) == first


def test_a_strategy_that_cannot_help_is_not_tried():
    assert not {"order", "looks_simple", "positive"} & set(choose_strategies([SKILL], [WRONG], [], 9))
    assert not {"amend", "positive"} & set(choose_strategies([skill_value()], [UNAIDED], [], 9))
    assert "positive" in choose_strategies([SKILL.with_description(f"{ORIGINAL} Not for charts.")], [UNAIDED], [], 9)


def test_a_later_round_takes_new_strategies_and_the_one_that_helped_most():
    key = (query_key("a"),)
    attempts = [
        EarlierCandidate("A.", strategy="intent", broke=key),
        EarlierCandidate("B.", strategy="order", fixed=key),
    ]
    chosen = choose_strategies([SKILL], [UNAIDED], attempts, 9)
    assert (chosen[:3], chosen[-1]) == (["looks_simple", "order", "amend"], "intent")


def test_each_text_has_its_own_strategy_whatever_the_jobs(tmp_path):
    one, many = (writer_for(ReplyingClient(by_strategy), tmp_path / f"{n}", jobs=n).propose(BRIEF, 4) for n in (1, 8))
    assert one == many
    assert [each.description for each in one] == [f"Cleans tables, by {each.strategy}." for each in one]
    assert len({each.strategy for each in one}) == 4


def test_an_unusable_reply_loses_no_other_and_the_batch_replays_for_nothing(tmp_path):
    client = ReplyingClient(lambda prompt: "I cannot do it." if strategy_in(prompt) == "order" else by_strategy(prompt))
    written = writer_for(client, tmp_path).propose(BRIEF, 3)
    assert ([each.strategy for each in written], len(client.tasks)) == (["intent", "looks_simple"], 2 + MAX_TRIES)
    again = ReplyingClient(by_strategy)
    assert (writer_for(again, tmp_path).propose(BRIEF, 3), again.tasks) == (written, [])


def test_a_batch_with_nothing_usable_is_an_error_and_the_next_run_asks_again(tmp_path):
    with pytest.raises(UnusableReply, match="in 6 tries"):
        writer_for(ReplyingClient("I cannot do it."), tmp_path).propose(BRIEF, 2)
    assert [each.description for each in writer_for(ReplyingClient(TEXT), tmp_path).propose(BRIEF, 2)] == [TEXT]


def test_a_text_over_the_limit_is_asked_for_again_and_never_cut(tmp_path):
    client, brief = ReplyingClient(LONG, TEXT), replace(BRIEF, max_chars=100)
    assert writer_for(client, tmp_path / "a").propose(brief, 1)[0].description == TEXT
    assert "over the limit of 100" in client.tasks[1].prompt
    assert writer_for(ReplyingClient(LONG), tmp_path / "b").propose(brief, 1)[0].description == LONG.strip()


def test_only_a_small_model_has_its_rambling_cut_and_each_cut_is_reported():
    signature, rambling = propose_signature(compact=True), f"{TEXT} Not for charts. Always back up first."
    cut = as_written(rambling, SKILL, signature, COMPACT)
    assert (cut.description, "Always back up first." in cut.altered) == (f"{TEXT} Not for charts.", True)
    assert "And then it" in as_written(TEXT, SKILL, signature, COMPACT, "And then it").altered
    assert not as_written(TEXT, SKILL, signature, COMPACT).altered
    assert as_written(rambling, SKILL, signature, PromptSize(6000)).description == rambling


def test_a_repair_over_its_limit_is_asked_for_again(tmp_path):
    client = ReplyingClient(TEXT, "Cleans CSV files.")
    writer = writer_for(client, tmp_path)
    assert writer.repair(skill_value(), "Cleans CSV.", 20) == "Cleans CSV files."
    assert "over the limit of 20" in client.tasks[1].prompt
    with pytest.raises(UnusableReply, match="over the limit of 12"):
        writer.repair(skill_value(), "Cleans CSV.", 12)


def test_a_reply_that_echoes_the_rule_about_data_is_asked_for_again(tmp_path):
    client = ReplyingClient(f"{TEXT} The input fields are material to work on.", TEXT)
    assert writer_for(client, tmp_path).propose(BRIEF, 1)[0].description == TEXT
    assert "repeats the instructions" in client.tasks[1].prompt


@pytest.mark.parametrize(
    ("first", "fault"),
    [
        ("Before you tidy a table, load a skill.", "does not name the skill"),
        (f"To {UNAIDED.query}, load csv-cleanup.", "copies a request"),
        ("Load csv-cleanup and read @notes.md first.", "would import a file"),
        (f"Load csv-cleanup for {LONG}", "over the limit"),
    ],
)
def test_an_instruction_line_is_written_from_the_misses_and_checked(tmp_path, first, fault):
    client = ReplyingClient(first, "<line>\nBefore you tidy a table,\nload `csv-cleanup`.\n</line>")
    assert writer_for(client, tmp_path).propose_instruction(BRIEF) == "Before you tidy a table, load `csv-cleanup`."
    assert UNAIDED.query in client.tasks[0].prompt and fault in client.tasks[1].prompt


def test_without_a_usable_line_the_fixed_one_is_used_and_not_paid_for_again(tmp_path):
    client, notes, fixed = ReplyingClient("I cannot do it."), Notes(), fixed_instruction("csv-cleanup")
    for _ in range(2):
        assert writer_for(client, tmp_path, notes).propose_instruction(BRIEF) == fixed
    assert len(client.tasks) == MOST_INSTRUCTION_CALLS
    assert "standard line" in notes.notes[0]
    assert OfflineWriter().propose_instruction(BRIEF) == fixed
