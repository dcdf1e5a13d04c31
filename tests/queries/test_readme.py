"""A README among the files of queries."""

import pytest

from optimizer.queries.load import load_trigger_sets
from optimizer.skills.read import load_skill
from tests.support.topics import SET, write_json


@pytest.mark.parametrize("folder", ["central", "central/ledger"])
@pytest.mark.parametrize(
    ("text", "is_remarked"),
    [
        ("One file for each skill.\n\n- Keep them short\n", False),
        ("| File | Skill |\n|---|---|\n| ledger.json | ledger |\n", False),
        ('The format:\n\n```json\n[{"query": "sum it", "should_trigger": true}]\n```\n', False),
        ("## Should trigger\n" + "".join(f"- sum book {number}\n" for number in range(5)), True),
    ],
)
def test_a_readme_gets_a_notice_only_if_it_may_be_a_set(make_skill, tmp_path, folder, text, is_remarked):
    skills = [load_skill(make_skill(name)) for name in ("ledger", "twin")]
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "README.md").write_text(text)
    write_json(tmp_path / "central/ledger.json", SET)
    found = load_trigger_sets(skills, [tmp_path / "central"], grouped=False)
    assert ["README.md" in each.message for each in found.notices] == [True] * is_remarked
    assert len(found.sets[skills[0].folder].queries) == len(SET)
