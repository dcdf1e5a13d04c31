"""`--budget` and `--fit`, with no agent CLI."""

import itertools
import random

import pytest

from optimizer.jobs.catalog.budget import entry_chars, needed_chars
from optimizer.jobs.catalog.fit import Version, least_loss
from optimizer.offline.shortening import openings
from optimizer.skills.discover import find_skills
from tests.support.shop import TOPICS, covering, query, rows

PADDING = " It keeps a tidy record of each step, with dates, owners and notes. It is patient with long jobs."
SHOP = ("--fit", "--client", "shop", "--runs", 1, "--json")


@pytest.fixture
def wordy(make_skill, tmp_path):
    for name, topics in TOPICS.items():
        make_skill(name, covering(*topics) + PADDING, queries=rows(topics), parent=tmp_path / "skills")
    return tmp_path / "skills"


def size(folder):
    return needed_chars(find_skills([folder]).skills)


def test_a_budget_alone_says_who_is_cut_for_free(cli, wordy, make_skill):
    file = make_skill("manual", "Only on request.", parent=wordy) / "SKILL.md"
    needed = size(wordy) - entry_chars("manual", "Only on request.")
    file.write_text(file.read_text().replace("---\nname", "---\ndisable-model-invocation: true\nname"))
    for available, cut in ((needed, []), (needed - 1, ["timber"])):
        result = cli("catalog", wordy, "--budget", available, "--json").json
        [budget] = result["budgets"]
        assert ([each["skill"] for each in budget["cut"]], budget["needed"], result["spend"]) == (cut, needed, None)


@pytest.mark.slow
def test_a_shortened_description_does_not_inherit_a_tag(cli, make_skill, tmp_path):
    folder = make_skill("crates", "Packs each <crate> for the van." + PADDING, parent=tmp_path / "skills")
    result = cli("catalog", folder.parent, "--fit", "--budget", 70, "--json").json
    assert "[crate]" in result["fit"]["shortened"][0]["after"]
    assert cli("apply", result["run_dir"]).code == 0


@pytest.mark.slow
def test_with_no_agent_cli_a_fit_is_a_draft_that_apply_writes(cli, wordy):
    result = cli("catalog", wordy, "--fit", "--budget", 330, "--apply", "--json").json
    assert (result["verdict"], result["fit"]["status"], result["applied"]) == ("draft", "fits", False)
    assert size(wordy) == result["fit"]["needed"] > 330
    assert "No agent CLI has confirmed" in cli("report", result["run_dir"]).out
    assert (cli("apply", result["run_dir"]).code, size(wordy)) == (0, result["fit"]["after"])
    assert 280 < size(wordy) <= 330
    assert cli("catalog", wordy, "--fit", "--budget", 330, "--json").json["fit"]["status"] == "already_fits"


@pytest.mark.slow
def test_a_fit_is_measured_and_one_that_routes_worse_is_not_offered(cli, client, wordy):
    fits = cli("catalog", wordy, *SHOP, "--budget", 330, "--writer", "offline").json
    assert (fits["verdict"], fits["spend"]["trials"]) == ("likely", 31)
    client.decide = lambda text, shown: ["fruit"] if shown["fruit"].endswith(PADDING) else []
    worse = cli("catalog", wordy, *SHOP, "--budget", 220, "--writer", "offline", "--fresh", "--apply").json
    assert (worse["verdict"], worse["edits"], len(worse["fit"]["comparisons"][0]["broke"])) == ("kept", [], 5)
    assert "the shorter ones route worse" in cli("report", worse["run_dir"]).out


@pytest.mark.slow
def test_a_model_writes_what_no_cut_can_reach_and_half_a_sentence_is_never_offered(cli, client, make_skill, tmp_path):
    rambling = (
        "Handles work on apple crates that the northern orchards send down the river on barges every autumn week."
    )
    skills = make_skill("fruit", rambling, queries=rows(["apple"]), parent=tmp_path / "skills").parent
    client.replies = ["Handles work on apple crates from the orchards."]
    result = cli("catalog", skills, *SHOP, "--budget", 80).json
    assert [edit["after"] for edit in result["edits"]] == client.replies
    client.replies = [rambling]
    refused = cli("catalog", skills, *SHOP, "--budget", 80, "--fresh").json
    assert (refused["fit"]["status"], refused["spend"]["trials"]) == ("cannot_fit", 0)


@pytest.mark.slow
def test_a_client_that_cannot_write_still_gets_the_cuts(cli, client, wordy):
    ran = cli("catalog", wordy, *SHOP, "--budget", 220)
    assert (ran.code, ran.json["verdict"], len(ran.json["edits"])) == (0, "likely", 3)
    assert [each["code"] for each in ran.json["notices"]] == ["writer_failed"]


def test_a_catalog_that_cannot_fit_is_told_what_to_merge_and_disable(cli, wordy, make_skill):
    make_skill("fruit-copy", covering(*TOPICS["fruit"]) + PADDING, parent=wordy)
    result = cli("catalog", wordy, "--fit", "--budget", 130, "--client", "offline", "--json").json
    assert (result["fit"]["status"], result["verdict"], result["edits"]) == ("cannot_fit", "kept", [])
    said = cli("report", result["run_dir"]).out
    assert "The catalog cannot fit" in said
    assert [line.strip() for line in said.splitlines() if line.startswith(("  Merge", "  Disable"))] == [
        "Merge fruit-copy into fruit",
        "Disable timber",
    ]


@pytest.mark.slow
def test_a_description_with_no_clause_to_cut_is_ended_early(cli, make_skill, tmp_path):
    opening = "Reviews database migrations for locking risks"
    rest = ", which teams tend to find only in production, where a rollback is slow and costly."
    skills = make_skill("migrations", opening + rest, parent=tmp_path / "skills").parent
    result = cli("catalog", skills, "--fit", "--budget", 70, "--client", "offline", "--json").json
    assert [edit["after"] for edit in result["edits"]] == [f"{opening}."]


def test_no_opening_ends_inside_a_quotation_an_exclusion_a_condition_or_a_list_of_verbs():
    sentences = [
        "This skill is for any user who needs to create, edit, or merge files.",
        'Tidies text files when the user says "make this neat and tidy, please".',
        "For spreadsheets and other tables, use the sheets skill.",
        "When the file is very large, it works in parts.",
    ]
    assert openings(" ".join(sentences)) == [" ".join(sentences[:count]) for count in (1, 2, 3)]


def test_the_choice_of_versions_is_the_best_of_all_that_fit():
    chance = random.Random(1)
    menu = {name: [Version("x" * chance.randint(5, 60), chance.random()) for _ in range(4)] for name in "abcde"}

    def chars(choice):
        return sum(entry_chars("a", version.text) for version in choice)

    def cost(choice):
        return sum(version.loss + 4 * version.loss**2 for version in choice)

    choices = list(itertools.product(*menu.values()))
    least = min(map(chars, choices))
    assert least_loss(menu, dict.fromkeys(menu, ""), least - 1) is None
    for available in (least, least + 30, least + 70):
        best = min((choice for choice in choices if chars(choice) <= available), key=cost)
        assert tuple(least_loss(menu, dict.fromkeys(menu, ""), available).values()) == best


def routes_by_length(long, short):
    """A client that is right, except on these topics while the descriptions are long, and on those once cut."""

    def decide(text, shown):
        wrong = long if all(each.endswith(PADDING) for each in shown.values()) else short
        owners = [name for name, topics in TOPICS.items() for topic in topics if query(topic) == text]
        return wrong.get(text.split()[-2], owners)

    return decide


@pytest.mark.slow
@pytest.mark.parametrize(
    ("long", "short", "verdict", "code"),
    [
        ({"apple": []}, {"cherry": []}, "kept", "fit_harms"),
        ({"apple": [], "cherry": []}, {"iron": []}, "kept", "fit_harms"),
        ({}, {"iron": None}, "draft", "fit_undecided"),
        ({"apple": [], "cherry": []}, {"grape": []}, "likely", None),
    ],
    ids=["breaks-as-many-as-it-fixes", "harms-one-skill", "might-harm", "gains"],
)
def test_a_fit_is_likely_only_where_it_is_known_to_harm_no_skill(cli, client, wordy, long, short, verdict, code):
    client.decide = routes_by_length(long, short)
    result = cli("catalog", wordy, *SHOP, "--budget", 220, "--writer", "offline", "--apply").json
    assert (result["verdict"], result["applied"]) == (verdict, verdict == "likely")
    assert [each["code"] for each in result["notices"]] == ([code] if code else [])


@pytest.mark.slow
def test_a_fit_is_not_compared_with_the_routing_of_an_earlier_run(cli, client, wordy):
    client.decide = lambda text, shown: []
    cli("catalog", wordy, "--client", "shop", "--runs", 1)
    client.decide = routes_by_length({}, {"apple": []})
    assert cli("catalog", wordy, *SHOP, "--budget", 220, "--writer", "offline").json["verdict"] == "kept"


@pytest.mark.slow
def test_a_fit_that_shortens_a_skill_with_no_queries_is_a_draft(cli, client, wordy, make_skill):
    make_skill("yarn", covering("wool", "silk") + PADDING, parent=wordy)
    result = cli("catalog", wordy, *SHOP, "--budget", 280, "--writer", "offline").json
    assert (result["verdict"], [each["evidence"] for each in result["notices"]]) == ("draft", [["yarn"]])
