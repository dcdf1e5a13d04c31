"""No candidate gets a trial, or reaches SKILL.md, with a text that Anthropic's upload refuses."""

import pytest

from optimizer.skills.read import load_skill
from tests.support.topics import HELD_YES, SET, TRAIN_YES, covering

GOOD = covering(*TRAIN_YES, *HELD_YES)


def test_a_users_candidate_with_a_tag_is_refused_and_not_applied(optimize, skill):
    before = load_skill(skill).description
    _, candidate = optimize("--apply", candidates=[f"{GOOD} Takes a <basket>."]).json["candidates"]
    assert candidate["status"] == "refused"
    assert "<basket>" in candidate["refusal"] and "square brackets" in candidate["refusal"]
    assert load_skill(skill).description == before


@pytest.mark.slow
def test_a_writer_never_sees_the_originals_tag_and_is_told_when_it_writes_one(cli, client, make_skill):
    skill = make_skill(description=f"{covering('apple')} Takes a <basket>.", queries=SET)
    client.replies = [f"{GOOD} Takes a <crate>.", f"{GOOD} Takes a [crate]."]
    result = cli(skill, "--client", client.info.name, "--jobs", 1, "--drafts", 0, "--json").json
    assert "[basket]" in client.prompts[0] and "<basket>" not in client.prompts[0]
    assert "upload refuses: <crate>" in client.prompts[1]
    assert result["description"].endswith("[crate].")


@pytest.mark.slow
def test_a_shortened_text_does_not_inherit_a_tag(cli, make_skill):
    description = f"Sorts each <basket> of fruit. {GOOD} It is quick, tidy and very well liked by all who try it."
    result = cli(make_skill(description=description, queries=SET), "--client", "offline", "--shorten", "--json").json
    shorter = result["candidates"][1:]
    assert shorter and all("[basket]" in each["description"] and not each["refusal"] for each in shorter)
