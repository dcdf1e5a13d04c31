"""What the offline writer takes from a body, and how it words it."""

import pytest

from optimizer.offline.statements import sentences_of, statements


def described(body, name="invoices"):
    return " ".join(sentences_of(statements(name, body)))


def listed(items, under="## When to use"):
    return described(f"# Invoices\n\n{under}\n\n" + "".join(f"- {item}\n" for item in items))


@pytest.mark.parametrize(
    ("item", "clause"),
    [
        ("When a total is **wrong**.", "when a total is wrong"),
        ("If an invoice is late, lost or disputed", "when an invoice is late, lost or disputed"),
        ("User asks for a credit note", "when the user asks for a credit note"),
        ("The total looks wrong", "when the total looks wrong"),
        ("Totals differ between two invoices", "when totals differ between two invoices"),
        ("Matching payments to invoices", "when matching payments to invoices"),
        ("Split an invoice between projects", "when asked to split an invoice between projects"),
        ("Need to resend a reminder", "when you need to resend a reminder"),
        ("Before the quarterly audit", "before the quarterly audit"),
        ("Recurring invoices", "for recurring invoices"),
        ("Monthly statements for customers", "for monthly statements for customers"),
        ("VAT returns", "for VAT returns"),
        ("**Refunds**: the user wants money sent back", "when the user wants money sent back"),
        ("A supplier has changed banks — check [the list](refs/banks.md)", "when a supplier has changed banks"),
        ("✅ Chasing late payers (run `chase.py --all` first)", "when chasing late payers"),
        ('"bill the client" / "raise an invoice"', 'when the user says "bill the client" or "raise an invoice"'),
    ],
)
def test_an_item_of_a_list_becomes_a_clause(item, clause):
    assert listed([item]) == f"Use {clause}."


@pytest.mark.parametrize(
    "item",
    [
        "When `total(x) > 0` holds",
        "When the rules in [the guide](guide.md) apply",
        "When the file is named <id>.pdf",
        "When any case below applies",
        "When the user mentions words like:",
        "If the export fails, delete the cache",
        "Payment Run Checklist",
        "Tracking the quote → order → invoice flow",
        "Resend reminders weekly",
        "Is the total right?",
        "請求書を作るとき",
    ],
)
def test_an_item_with_markup_a_pointer_an_order_or_unclear_grammar_is_left_out(item):
    assert listed([item]) == ""


@pytest.mark.parametrize(
    "under",
    [
        "## When to Use This Skill",
        "## 🎯 2. When to use (and why)",
        "## When to use invoices",
        "## Use cases",
        "**When to use:**",
        "When to use\n---",
        "## Notes\n\nUse this skill when:",
        "## When to apply\n\nFollow these rules when:",
        "Use this skill when billing a client:",
    ],
)
def test_a_list_of_uses_is_found_under_its_usual_labels(under):
    assert listed(["A total is wrong"], under) == "Use when a total is wrong."


@pytest.mark.parametrize(
    "under",
    [
        "## Steps",
        "## When to use the cache",
        "## Caching\n\n### When to use",
        "## Caching\n\nUse it when:",
        "## When to use\n\nCheck these first:",
    ],
)
def test_a_list_about_something_else_is_ignored(under):
    assert listed(["A total is wrong"], under) == ""


def test_items_complete_the_line_that_leads_into_them():
    text = listed(["Export totals", "Merge bills", "Void duplicates"], "Use this skill when the user wants to:")
    assert text == "Use when the user wants to export totals, merge bills, or void duplicates."


def test_an_item_has_the_form_of_its_neighbours():
    assert listed(["Draft a reminder", "Export totals"]) == "Use when asked to draft a reminder or export totals."


@pytest.mark.parametrize(
    "section",
    [
        "## When NOT to use\n\n- You need a quote -> use `quotes`",
        "## When to use\n\nDo not use this skill when:\n\n1. You need a quote. Ask sales.",
        "## Not for\n\n| Case | Use instead |\n|---|---|\n| You need a quote | `quotes` |",
        "## When to use\n\n- ❌ You need a quote",
        "## When to use\n\n- Do not use when you need a quote",
        "**Do not use when:** You need a quote.",
        "Don't use it when you need a quote.",
    ],
)
def test_exclusions_are_never_taken_for_uses(section):
    assert described(f"# Invoices\n\n{section}") == "Do not use when you need a quote."


def test_a_limit_of_the_skill_is_not_made_a_condition():
    assert listed(["It does not send reminders"], "## Out of scope") == "Does not send reminders."


def test_a_table_that_routes_to_several_skills_gives_no_use():
    assert described("## When to use\n\n| Case | Skill |\n|---|---|\n| You need a quote | quotes |") == ""


@pytest.mark.parametrize(
    ("opening", "expected"),
    [
        ("This skill reads scanned\nbills. It checks the tax rates.", "Reads scanned bills. Checks the tax rates."),
        ("Extracts totals from scanned bills.", "Extracts totals from scanned bills."),
        ("Turn timesheets into invoices for clients.", "Turn timesheets into invoices for clients."),
        ("An invoice is a dated request for payment.", "An invoice is a dated request for payment."),
        ("The invoice program prints monthly totals.", "The invoice program prints monthly totals."),
        ("A small toolkit for supplier invoices.", "Provides a small toolkit for supplier invoices."),
        ("Prepare the invoices for posting: open the file, sign it, print it.", "Prepare the invoices for posting."),
        ("Read the settings file in the home folder.", ""),
        ("Only delete invoices when explicitly asked.", ""),
        ("Your job is to (a) open the invoice, (b) sign it and (c) post it.", ""),
        ("Input: a folder of scanned invoices.", ""),
        ("Ready-made invoice templates with tax fields.", ""),
        ("Always check the invoice total twice.", ""),
        ("Check the invoice before you send it.", ""),
        ("Complete guide for invoice handling teams.", ""),
        ("Complete guide to sending invoices abroad.", ""),
        ("Ready-made invoices layout patterns for small firms.", ""),
        ("Your goal is to help me write clear invoices.", "Helps write clear invoices."),
        ("Invoice accuracy is vital for every business.", ""),
        ("This skill requires Python and a scanner.", ""),
        ("This skill belongs to the finance family.", ""),
        ("```\nThis skill reads scanned supplier bills.\n```", ""),
        ("<!-- This skill reads scanned supplier bills. -->", ""),
    ],
)
def test_the_opening_is_taken_only_where_it_says_what_the_skill_does(opening, expected):
    assert described(f"# Invoices\n\n{opening}\n\n## Steps\n\nConvert the invoices with the script.") == expected


@pytest.mark.parametrize(
    "section",
    [
        "## When to use\n\nDo not use this skill for any of the following.\n\n- Running the payroll\n",
        "## When to use\n\n**Not suitable for these tasks.**\n\n- Running the payroll\n",
        "## When to use\n\n| Task | Suitable? |\n|--|--|\n| Billing a client | Yes |\n| Running the payroll | No |\n",
        "## When not to use\n\n- Filing a tax return\n- ✅ Running the payroll\n- Use the payroll skill for wages\n",
    ],
)
def test_an_item_is_never_given_the_opposite_of_its_meaning(section):
    found = statements("invoices", f"# Invoices\n\nCreates invoices from timesheets.\n\n{section}")
    assert found
    assert not [each for each in found if "payroll" in each.text]
