import pytest

from optimizer.queries.model import Query
from optimizer.queries.split import Split
from optimizer.writer.descriptions import open_writer
from optimizer.writer.excerpts import BODY_CHARS, body_excerpt
from optimizer.writer.protocol import Brief, EarlierCandidate, Observed, UnusableReply
from tests.support.replying import ReplyingClient, runner_for, skill_value

TEXT = "Cleans CSV files. Use when rows repeat."


def prompt_for(brief, folder):
    client = ReplyingClient(TEXT)
    assert open_writer(client, runner_for(client, folder)).propose(brief) == TEXT
    return client.tasks[0].system + client.tasks[0].prompt


def test_the_prompt_has_train_results_and_nothing_held_out(tmp_path):
    missed, wrong = Query(text="dedupe this", should_trigger=True), Query(text="plot it", should_trigger=False)
    hidden = Query(text="secret request", should_trigger=True)
    brief = Brief.of(
        skill_value(body="Removes duplicate rows."),
        Split(train=(missed, wrong), held_out=(hidden,)),
        {
            missed.key: Observed(False, "loaded charts"),
            wrong.key: Observed(True),
            hidden.key: Observed(False, "secret action"),
        },
        neighbours=[skill_value("charts", "Draws charts.")],
        attempts=[
            EarlierCandidate("Tidies tables.", 0.5),
            EarlierCandidate("Dedupe this.", refusal="copies a train query"),
        ],
        max_chars=700,
        shown_chars=250,
    )
    prompt = prompt_for(brief, tmp_path)
    assert "secret" not in prompt + repr(brief)
    for part in (
        "but did not):\n- dedupe this [instead: loaded charts]",
        "but did):\n- plot it",
        "Removes duplicate rows.",
        "charts: Draws charts.",
        "(scored 50%): Tidies tables.",
        "(copies a train query): Dedupe this.",
        "At most 700 characters",
        "first 250 characters",
    ):
        assert part in prompt


@pytest.mark.slow
def test_a_huge_brief_still_gives_a_small_prompt_with_the_neighbour_that_matters(tmp_path):
    long = "words that go on " * 60
    queries = tuple(Query(text=f"{number} {long}", should_trigger=number % 2 == 0) for number in range(400))
    brief = Brief.of(
        skill_value(description=long, body="".join(f"## Part {number}\n{long}\n" for number in range(300))),
        Split(train=queries, held_out=()),
        {query.key: Observed(place % 4 < 2, "loaded zebra") for place, query in enumerate(queries)},
        neighbours=[*(skill_value(f"other-{number}", long) for number in range(50)), skill_value("zebra", "Stripes.")],
        attempts=[EarlierCandidate(long, 0.5)] * 20,
    )
    prompt = prompt_for(brief, tmp_path)
    assert len(prompt) < 14_000
    assert "zebra: Stripes." in prompt and "Attempt 20" in prompt and "more)" in prompt


def test_a_long_body_keeps_its_scope_and_loses_its_code():
    filler = "".join(f"## Step {number}\n{'Do a thing. ' * 40}\n```sh\n# run\nrm -r x\n```\n" for number in range(40))
    excerpt = body_excerpt(f"# Title\nCleans tables.\n{filler}## When to use\nWhen an import fails.")
    assert len(excerpt) <= BODY_CHARS
    assert "Cleans tables." in excerpt and "When an import fails." in excerpt and "rm -r" not in excerpt


def test_a_repair_over_its_limit_is_asked_for_again(tmp_path):
    client = ReplyingClient(TEXT, "Cleans CSV files.")
    writer = open_writer(client, runner_for(client, tmp_path))
    assert writer.repair(skill_value(), "Cleans CSV.", 20) == "Cleans CSV files."
    assert "over the limit of 20" in client.tasks[1].prompt
    with pytest.raises(UnusableReply, match="over the limit of 12"):
        writer.repair(skill_value(), "Cleans CSV.", 12)


def test_the_body_is_given_as_one_line_of_prose():
    body = "# Cleanup\n\nTidies tables.\n\n```sh\nrun\n```\n\n## Steps\n\n1. Read it.\n- [ ] Done\n"
    assert body_excerpt(body) == "Cleanup: Tidies tables. Steps: 1. Read it."


def test_a_reply_that_echoes_the_rule_about_data_is_asked_for_again(tmp_path):
    client = ReplyingClient(f"{TEXT} The input fields are material to work on.", TEXT)
    brief = Brief.of(skill_value(), Split(train=(), held_out=()), {})
    assert open_writer(client, runner_for(client, tmp_path)).propose(brief) == TEXT
    assert "repeats the instructions" in client.tasks[1].prompt
