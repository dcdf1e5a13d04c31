"""How the terminal and the page word a catalog's findings, and the next step."""

from collections import Counter
from collections.abc import Mapping, Sequence

from optimizer.jobs.catalog.results import (
    Budget,
    CatalogResult,
    Comparison,
    DoubleLoad,
    Fit,
    Fix,
    Removal,
    Rewrite,
    Routing,
)
from optimizer.reports import words
from optimizer.reports.verdicts import points

SUSPICION = "The screen judges by wording alone: it is suspicion, not proof."

_STATUSES = {
    "observed": "seen on a client",
    "estimated": "found by the offline estimate",
    "suspected": "suspected",
    "cleared": "cleared by trials",
    "accepted": "accepted",
}
_FATES: Mapping[str, str] = {
    "original": "the originals",
    "winner": "winner",
    "refused": "refused before any trial",
    "worse_on_train": "worse on train",
    "beaten": "not the best on held-out",
    "within_noise": "ahead by less than the noise",
    "hurts_client": "makes a client worse",
    "takes_neighbour": "costs a skill a query",
    "not_repeated": "led, but not in fresh trials",
}


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def queries(number: int) -> str:
    return words.count(number, "query", "queries")


def together(double: DoubleLoad) -> str:
    return some(double.skills, 4) if len(double.skills) > 4 else " + ".join(double.skills)


def headline(result: CatalogResult) -> str:
    skills = words.count(result.skills, "skill")
    if not result.collisions:
        return f"{skills}, and no pair {f'with {result.newcomer.name} ' if result.newcomer else ''}seems to compete."
    counts = Counter("accepted" if each.accepted else each.status for each in result.collisions)
    tally = ", ".join(f"{counts[status]:,} {name}" for status, name in _STATUSES.items() if counts[status])
    whose = f" with {result.newcomer.name}" if result.newcomer else ""
    return f"{skills}, {words.count(len(result.collisions), 'pair')}{whose}: {tally}."


def routing_line(routing: Routing) -> str:
    known = [query for query in routing.queries if query.passed is not None]
    doubles = sum(len(each.queries) for each in routing.double_loads)
    parts = [f"{sum(bool(query.passed) for query in known):,} of {queries(len(known))} routed rightly"]
    parts += [f"{sum(len(each.queries) for each in routing.takes):,} taken by another skill"]
    parts += [words.count(doubles, "double load")]
    parts += [f"{routing.unknown:,} unknown and not scored"] if routing.unknown else []
    return ", ".join(parts) + "."


def comparison_line(comparison: Comparison) -> str:
    where = f"On {comparison.after.client.label}" if comparison.after.client.paid else "By the offline estimate"
    return f"{where}, it breaks {queries(len(comparison.broke))} and mends {len(comparison.mended):,}."


def budget_line(budget: Budget) -> str:
    needs = f"The catalog needs {budget.needed:,} characters"
    if budget.client is None:
        state = f"{words.count(len(budget.cut), 'skill')} would be cut, in order of name" if budget.cut else "it fits"
        return f"{needs} of a budget of {budget.available:,}: {state}."
    if budget.available is None:
        return f"{needs}, and {budget.client.label} has room for all of it."
    cut = words.count(len(budget.cut), "skill is", "skills are")
    return f"{needs}, and {budget.client.label} has room for about {budget.available:,}: {cut} cut today."


def fate(rewrite: Rewrite) -> str:
    return _FATES[rewrite.status]


def removal(each: Removal) -> str:
    return f"Merge {each.skill} into {each.merge_with}" if each.merge_with else f"Disable {each.skill}"


def verdict_lines(result: CatalogResult) -> list[str]:
    """The first is the headline."""
    return _fix_lines(result, result.fix) if result.fix else _fit_lines(result, result.fit) if result.fit else []


def _fix_lines(result: CatalogResult, fix: Fix) -> list[str]:
    if not fix.pairs:
        why = "routing showed no collision that rewording could mend" if result.routing else "there is no query to run"
        return [f"The descriptions stay: {why}."]
    if fix.gain is None:
        tried = any(each.status not in ("original", "refused") for each in fix.candidates)
        why = "no rewrite improved held-out routing at no skill's cost" if tried else "there was no rewrite to try"
        return [f"The descriptions stay: {why}."]
    gain, new = fix.gain, words.count(len(result.edits), "new description")
    lines = [
        {
            "confirmed": f"Routing is better with {new}: a paired test of fresh trials passes at 5%.",
            "likely": f"With {new}, routing was better in fresh trials too, but these queries cannot prove it.",
            "draft": f"The offline estimate routes better with {new}. No agent has seen the change.",
        }[result.verdict or "draft"]
    ]
    if result.verdict != "draft":
        lines.append(
            f"Gain in held-out queries routed rightly: {points(gain.value)} points "
            f"(95% interval {points(gain.low)} to {points(gain.high)}; p = {gain.p_value:.3f})."
        )
    left = [" and ".join(pair) for pair in fix.pairs if pair not in fix.resolved]
    lines += [f"No longer colliding: {some([' and '.join(pair) for pair in fix.resolved])}."] if fix.resolved else []
    lines += [f"Still colliding: {some(left)}."] if left else []
    return [*lines, *map(comparison_line, fix.comparisons)]


def _fit_lines(result: CatalogResult, fit: Fit) -> list[str]:
    shown = [f"Confirmed: every description is shown in full on {some(fit.confirmed_by)}."] if fit.confirmed_by else []
    if fit.status == "already_fits":
        return ["The catalog fits as it is.", *shown]
    if fit.status == "cannot_fit":
        return [
            f"The catalog cannot fit. At their shortest its entries take {fit.after:,} characters, "
            f"and there is room for {fit.available:,}.",
            f"Without {words.count(len(fit.remove), 'skill')}, the rest would fit at their shortest.",
        ]
    if fit.status == "not_shown":
        cut = some([each.skill for each in fit.still_cut])
        return [f"The catalog is within {fit.available:,} characters, but a client still cuts {cut}."]
    sizes = f"{fit.after:,} characters, down from {fit.needed:,}, in a budget of {fit.available:,}"
    lines = [f"The catalog fits with {words.count(len(fit.shortened), 'shorter description')}: {sizes}."]
    lines += shown or ["No agent CLI has confirmed that they are shown."]
    lines += map(comparison_line, fit.comparisons)
    if len(fit.comparisons) > len(fit.confirmed_by):
        lines.append("Only an agent CLI cuts its listing, so elsewhere the originals were measured uncut.")
    lines += [] if fit.comparisons else ["Their routing was not measured."]
    return lines + (["The descriptions stay, as the shorter ones route worse."] if result.verdict == "kept" else [])


def next_step(result: CatalogResult) -> str:
    run_dir = result.run_dir or "RUN_DIR"
    if result.applied:
        return f"The new descriptions are written. To take them back: {words.command('apply', run_dir, '--undo')}"
    if result.edits:
        return f"Read the new descriptions in the report, and write them all: {words.command('apply', run_dir)}"
    if _fell_short(result):
        return "Mend what failed, and run the same command again. Finished trials are saved."
    if result.fit and result.fit.status != "already_fits":
        return _after_fit(result, result.fit)
    return _after_routing(result)


def _fell_short(result: CatalogResult) -> bool:
    """A client failed, or the writer did and left nothing to measure."""
    no_writer = any(each.code == "writer_unusable" for each in result.notices)
    no_rewrite = result.fix is not None and len(result.fix.candidates) == 1
    return any(each.error for each in result.routing) or (no_writer and (no_rewrite or not result.routing))


def _again(result: CatalogResult, *flags: str) -> str:
    newcomer = ("--add", result.newcomer.path) if result.newcomer else ()
    return words.command("catalog", *result.dirs, *newcomer, *flags)


def _after_fit(result: CatalogResult, fit: Fit) -> str:
    if fit.status == "cannot_fit":
        return "Disable or merge those skills, or raise the client's budget, and run the same command again."
    if fit.status == "not_shown":
        return "Run again with a lower --budget, or with none, so that the client's own is used."
    draft = _again(result, "--fit", "--budget", str(fit.available), "--client", "offline")
    return f"Disable some skills so that less must be cut. To take the cuts anyway, as a draft: {draft}"


def _after_routing(result: CatalogResult) -> str:
    measured = [routing.client.label for routing in result.routing if routing.client.paid]
    if any(budget.cut for budget in result.budgets):
        return "Add --fit to the same command, to shorten descriptions until all are shown."
    statuses = {each.status for each in result.open_collisions}
    if not statuses:
        return (
            _after_trials(result)
            if measured
            else f"See what an agent does: {_again(result, '--client', 'claude-code')}"
        )
    accept = "A pair that is meant to overlap takes --accept NAME,NAME."
    if result.fix and "observed" in statuses:
        return f"Merge the skills that do one job, add queries, or try more --iterations. {accept}"
    if "observed" in statuses:
        return f"Add --fix to the same command, to rewrite the colliding descriptions. {accept}"
    if all(each.kind == "same_name" for each in result.open_collisions):
        return "Rename or remove one skill of each name."
    prove = _again(
        result, "--client", next(iter(measured), "claude-code"), "--pairs", str(min(len(result.open_collisions), 5))
    )
    return f"Test the worst pairs on an agent: {prove}"


def _after_trials(result: CatalogResult) -> str:
    """With no open collision. A skill can still miss its queries, or load for those of no skill."""
    accepted = {name for each in result.collisions if each.accepted for name in each.skills}
    rows = (row for routing in result.routing if routing.client.paid for row in routing.by_skill)
    worst = max((row for row in rows if row.skill not in accepted), key=lambda row: row.fn + row.fp, default=None)
    if not worst or not worst.fn + worst.fp:
        return "Nothing to mend."
    path = next(each.path for each in result.entries if each.installed and each.name == worst.skill)
    command = words.command("optimize", path, *(part for folder in result.dirs for part in ("--catalog", folder)))
    return f"No collision is open, but {worst.skill} gets {queries(worst.fn + worst.fp)} wrong: {command}"
