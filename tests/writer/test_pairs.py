import re
from dataclasses import replace

import pytest

from optimizer.writer.excerpts import ABRIDGED
from optimizer.writer.pairs import PairBrief, TrainRoute, rewrite_pair
from tests.support.replying import ReplyingClient, runner_for, skill_value
from tests.support.shop import rewrite

BODY = "## Steps\n\n" + "- Weigh each crate, and note it.\n" * 400
FRUIT = skill_value("fruit", "Sorts and grades apples, pears, plums and other orchard fruit.", f"# Fruit\n{BODY}End.")
METAL = skill_value("metal", "Sorts and grades copper, iron, zinc and other scrap metal.", f"# Metal\n{BODY}End.")
TIMBER = skill_value("timber", "Saws logs. " * 80 + "And planks.")


def route(query, *loaded):
    return TrainRoute(query, {"fruit": True}, loaded, loaded == ("fruit",))


def by_strategy(prompt):
    strategy = re.search(r"<strategy>\n(\w+):", prompt)[1]
    return rewrite(f"Sorts fruit, by {strategy}.", f"Sorts metal, by {strategy}.")


def ask(folder, *train, count=1, reply=by_strategy, **settings):
    client = ReplyingClient(reply)
    brief = PairBrief(
        (replace(FRUIT, description="Sorts fruit."), METAL), train, (TIMBER,), (), {"fruit": FRUIT.description}
    )
    pairs = rewrite_pair(brief, client, runner_for(client, folder, **settings), 0, count)
    return pairs, f"{client.tasks[0].system}\n{client.tasks[0].prompt}"


@pytest.mark.parametrize(
    ("loaded", "heading", "strategy"),
    [
        ((), "Loaded nothing", "intent"),
        (("metal",), "Taken by the other skill", "boundary"),
        (("metal", "fruit"), "Both skills loaded", "boundary"),
        (("timber",), "Taken by a third skill", "boundary"),
    ],
)
def test_the_prompt_says_what_happened_and_no_more(tmp_path, loaded, heading, strategy):
    [(first, _)], prompt = ask(tmp_path, route("grade these", *loaded), route("weigh those", "fruit"))
    [results] = re.findall(r"<results>\n(.*)\n</results>", prompt, re.DOTALL)
    said, failed, *passed = results.splitlines()
    assert said.startswith(heading)
    assert failed == f"1. grade these [for fruit; loaded {', '.join(loaded) or 'nothing'}]"
    assert passed == ["Must stay as it is:", "2. weigh those [for fruit]"]
    assert ("confus" in prompt, first.strategy) == (False, strategy)


def test_the_prompt_is_sized_by_the_writer(tmp_path):
    _, prompt = ask(tmp_path, route("grade these", "timber"))
    assert all(text in prompt for text in (FRUIT.body, METAL.body, FRUIT.description, TIMBER.description))
    _, prompt = ask(tmp_path, route("grade these", "timber"), writer_context=4096)
    assert (len(prompt) < 3 * 3700, prompt.count(ABRIDGED), FRUIT.description in prompt) == (True, 2, True)


def test_several_pairs_come_at_once_and_a_bad_reply_loses_no_other(tmp_path):
    def reply(prompt):
        return rewrite("The same.", "The same.") if "<strategy>\norder" in prompt else by_strategy(prompt)

    pairs, _ = ask(tmp_path, route("grade these"), count=3, reply=reply)
    assert [(one.strategy, other.description) for one, other in pairs] == [
        ("intent", "Sorts metal, by intent."),
        ("looks_simple", "Sorts metal, by looks_simple."),
    ]
