"""Each job on the local client. The tiny model knows nothing, so most of these tests script its two answers."""

import json
import re
from pathlib import Path

import pytest

from optimizer.clients.local.client import create
from optimizer.clients.local.judge import SAMPLES
from optimizer.trials.local_work import RIVALS
from optimizer.trials.setup import Setup
from optimizer.writer.descriptions import open_writer
from optimizer.writer.protocol import Brief, TrainResult
from optimizer.writer.query_drafts import Drafter
from tests.support.agent import loads_when
from tests.support.quality import contains, with_cases
from tests.support.replying import runner_for, skill_value
from tests.support.served import Served

pytestmark = pytest.mark.slow

TOPICS = ("ledgers", "invoices", "payroll", "refunds", "budgets")
OTHERS = ("cakes", "tulips", "kayaks", "violins", "comets")
QUERIES = {f"see to the {word}": word in TOPICS for word in TOPICS + OTHERS}
WHOLE = f"Sums {', '.join(TOPICS)}. Use when the books must balance."


class Mind:
    """Says Yes where the request's last word is in the description, and writes what `write` gives."""

    def __init__(self, spec):
        self.spec, self.judged, self.batches = spec, [], []
        self.write = lambda prompt, position: f"{WHOLE} Form {position}.</description>"

    def prefer(self, prompt):
        self.judged.append(prompt)
        for pair, wanted in SAMPLES.items():
            if pair.request in prompt and pair.description in prompt:
                return -3 if wanted else -9
        word = re.findall(r"see to the (\w+)", prompt)[-1]
        return -3 if word in prompt.rpartition(f"see to the {word}")[0] else -9

    @property
    def on_queries(self):
        return [prompt for prompt in self.judged if "see to the" in prompt]


@pytest.fixture
def mind(tiny_model, monkeypatch):
    from optimizer.clients.local.model import ChatModel

    scripted = Mind(f"local:{tiny_model}")

    def preferences(model, prompts, *words):
        for position, prompt in enumerate(prompts):
            yield {position: scripted.prefer(model.tokenizer.decode(prompt))}

    def replies(model, prompts, *limits):
        scripted.batches.append(texts := [model.tokenizer.decode(prompt) for prompt in prompts])
        yield {position: scripted.write(text, position) for position, text in enumerate(texts)}

    monkeypatch.setattr(ChatModel, "preferences", preferences)
    monkeypatch.setattr(ChatModel, "replies", replies)
    return scripted


@pytest.fixture
def skill(make_skill):
    return make_skill("books", "Sums ledgers.", queries=QUERIES)


def test_the_real_network_gives_labelled_probabilities_and_a_warning(cli, skill, tiny_model):
    ran = cli("eval", skill, "--client", f"local:{tiny_model}", "--json")
    [result] = ran.json["results"]
    assert (ran.code, result["client"]["evidence"], ran.json["spend"]["trials"]) == (0, "local", 0)
    assert all(0 < query["probability"] < 1 for query in result["queries"])
    again = cli("eval", skill, "--client", f"local:{tiny_model}", "--json").json["results"][0]
    assert "near chance" in result["client"]["notes"][0]
    assert again["client"]["notes"] == result["client"]["notes"]
    assert "estimate from the name and description" in Path(ran.json["run_dir"], "report.html").read_text()


def test_the_real_networks_nonsense_is_never_taken_for_queries(cli, make_skill, tiny_model):
    skill = make_skill()
    ran = cli("queries", skill, "--draft", 2, "--writer", f"local:{tiny_model}", "--json")
    assert (ran.code, "no usable reply" in ran.json["error"]["message"]) == (3, True)
    assert not (skill / "evals").exists()


def test_a_model_that_leans_to_no_is_calibrated_and_each_query_is_judged_once(cli, skill, mind):
    [result] = cli("eval", skill, "--client", mind.spec, "--json").json["results"]
    assert result["confusion"] == {"tp": 1, "fn": 4, "fp": 0, "tn": 5, "unknown": 0}
    assert [query["probability"] > 0.5 for query in result["queries"]] == [True] + [False] * 9
    assert len(mind.on_queries) == len(QUERIES)

    mind.judged.clear()
    with (skill / "SKILL.md").open("a") as stream:
        stream.write("Another step.\n")
    assert "probability 0." in cli("eval", skill, "--client", mind.spec).out
    assert mind.judged == []


def test_a_stopped_run_goes_on_from_its_judgements(cli, skill, mind, monkeypatch):
    prefer = mind.prefer

    def stop_at_the_fifth(prompt):
        if len(mind.on_queries) == 4:
            raise KeyboardInterrupt
        return prefer(prompt)

    mind.prefer = stop_at_the_fifth
    assert cli("eval", skill, "--client", mind.spec).code == 130
    mind.prefer = prefer
    ran = cli("eval", skill, "--client", mind.spec)
    assert (ran.code, len(mind.on_queries), "paid" in ran.out) == (0, len(QUERIES), False)


def test_earlier_turns_reach_the_model_and_a_query_beyond_its_context_is_unknown(cli, make_skill, mind):
    history = [{"role": "user", "content": "about comets"}, {"role": "assistant", "content": "Shall I look?"}]
    rows = [{"query": query, "should_trigger": label} for query, label in QUERIES.items()]
    rows += [{"query": "now see to the comets", "should_trigger": True, "history": history}]
    rows += [{"query": "see to the cakes " * 500, "should_trigger": False}]
    [result] = cli("eval", make_skill(queries=rows), "--client", mind.spec, "--json").json["results"]
    *_, follow_up, long = result["queries"]
    assert (follow_up["passed"], long["passed"]) == (True, None)
    assert "context has 8,192" in long["failures"][0]


def test_optimize_writes_one_batch_and_gives_only_a_draft(cli, skill, mind):
    before = (skill / "SKILL.md").read_bytes()
    result = cli(skill, "--client", mind.spec, "--drafts", 0, "--apply", "--max-cost", 0, "--json").json
    assert (result["verdict"], result["applied"], result["writer"]["evidence"]) == ("draft", False, "local")
    assert result["description"].startswith(WHOLE)
    assert (skill / "SKILL.md").read_bytes() == before
    [batch] = mind.batches
    assert len(batch) == 4
    assert not [query for query in result["split"]["held_out"] if query in batch[0]]
    again = cli(skill, "--client", mind.spec, "--drafts", 0)
    assert "The local model's estimate found a better" in " ".join(again.out.split())
    assert len(mind.batches) == 1


def test_a_tie_on_held_out_goes_to_the_better_on_train(cli, skill, mind):
    split = cli(skill, "--client", mind.spec, "--json").json["split"]
    lost = next(word for word in TOPICS if f"see to the {word}" in split["train"])
    Path("own.json").write_text(json.dumps([WHOLE.replace(lost, "x"), WHOLE]))
    assert cli(skill, "--client", mind.spec, "--candidates", "own.json", "--json").json["description"] == WHOLE


def test_a_sentence_that_retells_the_prompt_is_cut_and_quoted(cli, skill, mind):
    advice = "Keep the description to one plain paragraph of about 70 words."
    mind.write = lambda prompt, position: f"{WHOLE} {advice} Use it even for a quick request."
    result = cli(skill, "--client", mind.spec, "--drafts", 0, "--json").json
    assert result["description"] == f"{WHOLE} Use it even for a quick request."
    assert advice in result["candidates"][1]["altered"]


def test_what_a_model_rambles_on_with_is_cut_from_its_description(cli, make_skill, mind):
    skill = make_skill("books", "Sums ledgers.", "Sums the books. It never files tax returns.", queries=QUERIES)
    kept = f"{WHOLE} Not for audits. Not for tax returns."
    mind.write = lambda prompt, position: f"{kept} Not for large files. Always back up first. And then it"
    assert cli(skill, "--client", mind.spec, "--json").json["description"] == kept


def test_a_batch_differs_only_in_its_strategy_and_reports_an_unfinished_end(mind, tmp_path):
    client = create(mind.spec.partition(":")[2], {})
    brief = Brief(skill_value("books"), "Sums ledgers.", (TrainResult("see to the payroll", True, False),))
    replies = [f"{WHOLE} And then it", "Sorry, I cannot.", f"Always use it. {WHOLE}</description>"]
    with runner_for(client, tmp_path) as runner:
        mind.write = lambda prompt, position: replies[position]
        cut, whole = open_writer(client, runner).propose(brief, 3)
        mind.write = lambda prompt, position: ["Load it.", "Load books, and", "Load books first.</line>"][position]
        assert open_writer(client, runner).propose_instruction(brief) == "Load books first."
    assert (cut.description, cut.strategy, whole.strategy, whole.altered) == (WHOLE, "intent", "looks_simple", "")
    assert "And then it" in cut.altered
    beginnings, ends = zip(*(prompt.split("<strategy>") for prompt in mind.batches[0]), strict=True)
    assert (len(set(beginnings)), len(set(ends))) == (1, 3)


def test_a_batch_that_is_all_refused_is_written_anew_by_the_next_run(cli, skill, mind):
    good, mind.write = mind.write, lambda prompt, position: "Sorry, I cannot help with that."
    assert cli(skill, "--client", mind.spec).code == 3
    mind.write = good
    assert cli(skill, "--client", mind.spec, "--json").json["verdict"] == "draft"


def test_it_writes_for_a_real_client_and_has_no_say_beside_one(cli, skill, mind, agent):
    agent.script = loads_when(lambda query, staged: query.split()[-1] in staged["description"])
    result = cli(skill, "--client", agent.spec, "--client", mind.spec, "--writer", mind.spec, "--json").json
    assert result["verdict"] in ("likely", "confirmed")
    assert [each["client"]["name"] for each in result["results"]] == ["command"]
    assert (result["spend"]["writer_calls"], mind.judged) == (0, [])


def test_drafts_are_written_side_by_side_and_a_doubted_label_is_dropped(cli, make_skill, mind):
    def write(prompt, position):
        if need := re.search(r"<task>\s*check (\w+)", prompt):
            return f'"{need[1][::-1]} {need[1].upper()}x: see to the {need[1]}"</request>'
        job = "Clerk</job><tasks>\n" if prompt.endswith("<job>\n") else ""
        words = ("refunds", *OTHERS) if job else ("violins", *TOPICS)
        # The list runs out of tokens, and is never closed.
        return job + "".join(f"{number}. **check {word}**\n" for number, word in enumerate(words, 1)) + "7. chec"

    mind.write = write
    skill = make_skill("books", "Helps.", f"{WHOLE}\n" * 5)
    ran = cli("queries", skill, "--draft", 6, "--writer", mind.spec, "--json")
    labels = {query["text"].split()[-1]: query["should_trigger"] for query in ran.json["drafted"]["queries"]}
    assert labels == dict.fromkeys(TOPICS[:3], True) | dict.fromkeys(OTHERS[:3], False)
    assert all(query["unreviewed"] for query in ran.json["drafted"]["queries"])
    assert "dropped 2 whose label" in ran.err
    assert list(map(len, mind.batches)) == [1, 1, 8]
    assert all(WHOLE in prompt and "Helps." in prompt for prompt in mind.on_queries)


def test_a_round_with_no_near_misses_skips_that_half_and_is_replayed(mind, tmp_path):
    def write(prompt, position):
        need = re.search(r"<task>\s*check (\w+)", prompt)
        return f"see to the {need[1]}</request>" if need else "1. check refunds\n2. check cakes\n</tasks>"

    mind.write, client = write, create(mind.spec.partition(":")[2], {})
    for _ in range(2):
        drafter = Drafter(skill_value("books", "Helps.", WHOLE), client, runner_for(client, tmp_path), Setup(), "Czech")
        drafts = drafter.round(1, 2, 0, failures=[TrainResult("close the year", True, False)])
        assert ([query.text for query in drafts.queries], drafts.dropped) == (["see to the refunds"], 1)
    [listing], requests = mind.batches
    assert "close the year" in listing and all("in Czech" in prompt for prompt in requests)


def test_a_draft_that_adds_nothing_is_tried_anew_in_each_round_and_run(cli, make_skill, mind):
    mind.write = lambda prompt, position: "see to the cakes</request>" if "<task>" in prompt else "1. Bake.</tasks>"
    skill = make_skill(queries={"see to the cakes": False, "see to the tulips": False})
    for run in (1, 2):
        assert cli("queries", skill, "--draft", 2, "--writer", mind.spec).code == 3
        assert sum("<tasks>\n" in batch[0][-10:] for batch in mind.batches) == 3 * run


def test_a_catalog_is_routed_without_a_pass_for_every_skill(cli, make_skill, mind, tmp_path):
    for word in TOPICS + OTHERS:
        description = "Looks after cakes and ledgers." if word == "cakes" else f"Looks after {word}."
        make_skill(f"for-{word}", description, queries={f"see to the {word}": True}, parent=tmp_path / "skills")
    result = cli("catalog", tmp_path / "skills", "--client", mind.spec, "--json").json
    assert len(mind.on_queries) == (RIVALS + 1) * len(QUERIES)
    [pair] = [each for each in result["collisions"] if each["status"] == "estimated"]
    assert set(pair["skills"]) == {"for-cakes", "for-ledgers"}
    assert pair["reason"].startswith("By the local model's estimate")


def test_a_querys_own_skill_is_judged_though_its_wording_is_the_furthest(cli, make_skill, mind, tmp_path):
    for word in OTHERS:
        make_skill(f"for-{word}", f"Chases unpaid overdue {word}.", parent=tmp_path / "skills")
    make_skill("zeta", "Sums.", queries={"unpaid and overdue: see to the things": True}, parent=tmp_path / "skills")
    prefer, mind.prefer = mind.prefer, lambda prompt: -3 if "name: zeta" in prompt else prefer(prompt)
    [routing] = cli("catalog", tmp_path / "skills", "--client", mind.spec, "--json").json["routing"]
    assert routing["queries"][0]["loaded"] == ["zeta"]
    assert "only the 3 neighbours" in routing["client"]["notes"][0]


def test_check_holds_a_baseline_and_loads_no_model_when_nothing_changed(cli, make_skill, mind, tmp_path):
    skill = make_skill("books", WHOLE, queries=QUERIES)
    assert cli("check", skill, "--client", mind.spec, "--update-baseline").code == 0
    assert (
        json.loads((skill / "evals/optimize-description.baseline.json").read_text())["clients"][0]["evidence"]
        == "local"
    )
    mind.judged.clear()
    assert (cli("check", skill, "--client", mind.spec, "--workspace", tmp_path / "new").code, mind.judged) == (0, [])
    make_skill("books", "Sums ledgers.")
    assert cli("check", skill, "--client", mind.spec, "--junit", "out.xml").code == 1
    assert "books (local model's estimate)" in Path("out.xml").read_text()


def test_quality_refuses_it(cli, make_skill, tiny_model):
    skill = with_cases(make_skill(), {"id": 1, "prompt": "Sum it", "assertions": [contains("tidy")]})
    ran = cli("quality", skill, "--client", f"local:{tiny_model}", "--json")
    assert (ran.code, "does no work" in ran.json["error"]["message"]) == (2, True)


def test_a_request_cannot_choose_a_local_model(skill, tiny_model):
    with Served(skill.parent, "--client", f"local:{tiny_model}") as server:
        for chosen in ({"client": "local"}, {"client": "local:acme/huge"}, {"writer": "local"}):
            reply = server.http.post("/api/runs", json={"kind": "optimize", "skill": "books", "yes": True, **chosen})
            assert reply.status_code == 403
