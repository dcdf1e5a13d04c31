from collections import Counter
from pathlib import Path

import pytest

from optimizer.jobs.catalog.screen import screen
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import Query
from optimizer.skills.discover import find_skills
from optimizer.skills.model import Skill

BILLING = "Create invoices for customers, send payment reminders and track overdue balances in the ledger."
OTHERS = {
    "baking": "Plan sourdough bread recipes with hydration tables.",
    "travel": "Book flights and hotels for a business trip.",
    "garden": "Choose vegetables to plant in each season.",
}
BOILERPLATE = (
    "Part of the Acme internal platform toolkit, maintained by the developer experience team. Requires corporate "
    "single sign-on, follows company security policy and writes audit logs. Start with 'acme platform login'."
)


def skill(name, description, folder=None):
    return Skill(Path(folder or name), name, description, "", {}, "")


def catalog(**descriptions):
    return [skill(name, description) for name, description in (OTHERS | descriptions).items()]


def found(skills, queries=None):
    return [(*collision.skills, collision.kind) for collision in screen(skills, queries or {})]


@pytest.mark.parametrize("skills", [[], [skill("billing", BILLING)], catalog(), [skill("a", "..."), skill("b", "")]])
def test_nothing_competes(skills):
    assert found(skills) == []


def test_one_name_is_the_worst_clash_whatever_the_descriptions():
    skills = [*catalog(billing=BILLING, accounts=BILLING), skill("Garden", "Compiles firmware.", "other/garden")]
    worst, second = screen(skills, {})
    assert (worst.kind, worst.score, set(worst.paths)) == ("same_name", 1, {Path("garden"), Path("other/garden")})
    assert (second.skills, second.kind) == (("accounts", "billing"), "near_copy")


def test_a_reworded_twin_is_caught_with_the_words_to_mark():
    twin = "Use when a customer's payment is overdue, or someone must be invoiced or reminded of their balance."
    [collision] = screen(catalog(billing=BILLING, receivables=twin), {})
    assert (collision.skills, collision.kind) == (("billing", "receivables"), "same_topic")
    assert {"invoices", "invoiced", "overdue"} <= set(collision.phrases)
    assert all(phrase in BILLING or phrase in twin for phrase in collision.phrases)


def test_one_shared_trigger_phrase_is_enough():
    [collision] = screen(catalog(billing=BILLING + ' Use on "wrap it up".', gifts="Picks presents: 'Wrap it up!'"), {})
    assert (collision.skills, collision.kind) == (("billing", "gifts"), "trigger_phrases")
    assert '"wrap it up"' in collision.reason


def test_unspaced_scripts_collide_too():
    skills = catalog(one="根据合并记录生成版本发布说明。", other="撰写面向客户的新版本发布说明。")
    [collision] = screen(skills, {})
    assert collision.skills == ("one", "other")
    assert "版本发布说明" in collision.phrases


@pytest.mark.parametrize(("family", "unmarked"), [(0, 0), (5, 30)])
def test_boilerplate_is_no_collision_and_hides_none(family, unmarked):
    subjects = OTHERS | {f"tool{n}": f"Runs alpha{n} beta{n} gamma{n}." for n in range(family)}
    skills = [skill(name, f"{text} {BOILERPLATE}") for name, text in subjects.items()]
    skills += [skill(f"plain{n}", f"delta{n} epsilon{n}") for n in range(unmarked)]
    assert found(skills) == []
    twin = skill("trips", f"Find hotels and flights for a trip. {BOILERPLATE}")
    [collision] = screen([*skills, twin], {})
    assert collision.skills == ("travel", "trips")
    assert not any(phrase in BOILERPLATE for phrase in collision.phrases)


def test_a_template_filled_in_with_each_subject_is_no_collision():
    template = "Automate {} through the shared connector gateway, and always fetch current schemas first."
    assert found([skill(name, template.format(name)) for name in ("slack", "jira", "notion", "figma")]) == []


@pytest.mark.parametrize("endings", [["", "", ""], ["Fast.", "Simple.", "Free."]])
def test_many_copies_are_not_taken_for_boilerplate(endings):
    skills = [skill(f"copy{number}", f"{BILLING} {ending}") for number, ending in enumerate(endings)]
    assert [kind for *_, kind in found(skills)] == ["near_copy"] * 3


def test_sending_requests_to_the_other_skill_is_no_collision():
    subject = "customer invoices, payment reminders and overdue balances"
    assert found(catalog(billing=BILLING, payroll=f"Pays salaries. For {subject}, use the billing skill.")) == []
    assert len(found(catalog(billing=BILLING, payroll=f"Pays salaries. Handles {subject}."))) == 1


def test_queries_show_a_collision_that_descriptions_do_not():
    skills = catalog(expenses="Files receipts.")
    texts = ["claim the flights from my trip", "get the hotel paid back", "file this receipt"]
    [collision] = screen(skills, {Path("expenses"): [Query(text=text, should_trigger=True) for text in texts]})
    assert (collision.skills, collision.kind) == (("expenses", "travel"), "queries_fit")
    assert collision.queries == tuple(texts[:2])
    assert "travel fits 2 of 3 queries for expenses" in collision.reason
    near_misses = [Query(text=text, should_trigger=False, expected_skill="travel") for text in texts]
    assert found(skills, {Path("expenses"): near_misses}) == []


def test_each_skill_keeps_a_few_pairs_and_not_all():
    collisions = screen([skill(f"copy{number}", BILLING) for number in range(40)], {}, per_skill=2)
    appearances = Counter(name for collision in collisions for name in collision.skills)
    assert len(collisions) <= 2 * 40
    assert len(appearances) == 40
    assert min(appearances.values()) >= 2


def test_the_examples_collide_whatever_the_order_or_block_size(monkeypatch):
    skills = find_skills([Path(__file__).parents[2] / "trigger_sets"]).skills
    queries = {each.folder: load_trigger_set(each).queries for each in skills}
    collisions = screen(skills, queries)
    assert collisions[0].skills == ("changelog-tooling", "release-notes")
    assert {name for c in collisions for name in c.skills} == {"changelog-tooling", "commit-messages", "release-notes"}
    assert [c.score for c in collisions] == sorted((c.score for c in collisions), reverse=True)
    monkeypatch.setattr("optimizer.jobs.catalog.screen._BLOCK_CELLS", 4 * len(skills))
    assert screen(skills[::-1], queries) == collisions
