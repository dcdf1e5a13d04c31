"""The report of `catalog`: competing skills, the listing's budget, and what `--fix`, `--fit` and `--add` found."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

from optimizer.base.errors import MeasureError
from optimizer.jobs.catalog.results import (
    CatalogEntry,
    CatalogResult,
    Collision,
    Fit,
    Fix,
    ListingBudget,
    Newcomer,
    Removal,
)
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Details,
    Heading,
    Inline,
    Items,
    Limit,
    Meter,
    Notices,
    Paragraph,
    Report,
    Section,
    SideBySide,
    Span,
    TableCell,
    TableColumn,
    advice,
)
from optimizer.reports.kinds import common, routing, search
from optimizer.reports.setup import query_flags, setup_flags, tree_flags, where_it_ran

_STATUSES: Mapping[str, Span] = {
    "observed": Span("seen on a client", "bad"),
    "estimated": Span("found by an estimate", "warn"),
    "suspected": Span("suspected", "warn"),
    "cleared": Span("cleared by trials", "good"),
    "accepted": Span("accepted", "info"),
}
SkillChange = Literal["edited", "renamed", "gone", "added"]
_CHANGES: Mapping[SkillChange, str] = {
    "edited": "Changed description",
    "renamed": "Renamed",
    "gone": "Removed or unreadable",
    "added": "Added",
}
_ON_AN_AGENT = ("--client", "claude-code")
_TOP = 10
_OPEN = 5
"""How many entries of a long list the page shows unfolded."""


def report(result: CatalogResult) -> Report:
    subject = "Installed skills" if result.selection.installed else words.some([folder.name for folder in result.dirs])
    return Report(
        result,
        title=f"{subject}: collisions and routing",
        intro=[
            Paragraph(headline(result), "strong"),
            *_caveat(result),
            *(where_it_ran(result.setup) if result.spend else ()),
            Items(list(_gate(result)), detail=True),
        ],
        conclusion=_conclusion(result),
        body=_body(result),
        spent=words.spent_lines(result.spend),
        next_step=_next_step(result),
    )


def headline(result: CatalogResult) -> str:
    skills = words.count(result.skills, "skill")
    whose = f" with {result.newcomer.name}" if result.newcomer else ""
    if not result.collisions and (named := result.selection.pair):
        pairs = words.some([" and ".join(pair) for pair in named])
        return f"{skills}. Nothing {'so far ' if result.partial else ''}shows that {pairs} compete."
    if not result.collisions:
        return f"{skills}, and no pair{whose} seems to compete."
    counts = Counter(map(_status, result.collisions))
    tally = ", ".join(f"{counts[status]:,} {status.text}" for status in _STATUSES.values() if counts[status])
    return f"{skills}, {words.count(len(result.collisions), 'pair')}{whose}: {tally}."


def verdict_lines(result: CatalogResult) -> list[str]:
    """The headline of `--fix` or `--fit`, and then what it rests on. Empty for a run with neither."""
    if result.fix:
        return list(_fix_lines(result, result.fix))
    return list(_fit_lines(result, result.fit)) if result.fit else []


def findings(result: CatalogResult, find: str, path_of: Callable[[Path], str]) -> Iterator[Block]:
    """What the app shows of a catalog. With `find`, only what concerns the skills whose name holds that text."""
    yield from (routing.section(each, find=find, most_queries=None) for each in result.routing)
    pairs = [each for each in result.collisions if any(find.casefold() in name.casefold() for name in each.skills)]
    if pairs:
        yield _pairs(result, pairs, path_of)
    elif find:
        yield Section("", [Paragraph("No competing pair has such a skill.", "soft")])


def out_of_date_lines(changes: Iterable[tuple[SkillChange, str]]) -> Iterator[str]:
    """Which skills have changed since a run, and how."""
    names: dict[SkillChange, list[str]] = defaultdict(list)
    for change, name in changes:
        names[change].append(name)
    return (f"{_CHANGES[change]}: {words.some(each, 40)}." for change, each in names.items())


# The verdict


def _caveat(result: CatalogResult) -> Iterator[Block]:
    if result.partial and sum(len(each.queries) for each in result.routing) > result.partial.finished:
        yield Paragraph("A query that is not finished counts by the trials that it has had so far.", "soft")
    if not result.routing or any(each.status == "suspected" for each in result.collisions):
        yield Paragraph(
            "Where no query was run, a pair is judged by wording alone: it is suspicion, not proof.", "soft"
        )


def _gate(result: CatalogResult) -> Iterator[Block]:
    if result.partial:
        if result.gated:
            yield Paragraph([Span("Gate not passed", "warn", "Gate not passed."), " A partial result cannot pass it."])
    elif result.exit_code:
        failed = words.count(len(result.open_collisions), "collision is", "collisions are")
        yield Paragraph([Span("Gate failed", "bad", "Gate failed:"), f" {failed} neither accepted nor cleared."])
    elif result.gated:
        yield Paragraph(Span("Gate passed", "good", "Gate passed."))


def _conclusion(result: CatalogResult) -> Iterator[Block]:
    if result.verdict and (lines := verdict_lines(result)):
        yield Section(search.verdict_title(result.verdict, lines[0]), _verdict(result, lines[1:]))
    yield Items(list(_gate(result)), brief=True)


def _verdict(result: CatalogResult, lines: Sequence[str]) -> Iterator[Block]:
    yield from map(Paragraph, lines)
    if result.fit:
        yield from _fit(result.fit)
    for edit in result.edits if result.fix else ():
        new = [Heading(f"New description of {edit.path.parent.name}"), Paragraph(edit.after)]
        yield SideBySide([new, [Heading("Changes", detail=True), *common.changed_words(edit.before, edit.after)]])
    yield search.scope_notices(result.notices)


def _fix_lines(result: CatalogResult, fix: Fix) -> Iterator[str]:
    if not fix.pairs:
        why = "routing showed no collision that rewording could mend" if result.routing else "there is no query to run"
        yield f"The descriptions stay: {why}."
        return
    if fix.gain is None or result.verdict == "kept":
        no_gain = "no rewrite routed the held-out queries better without harming a skill"
        yield f"The descriptions stay: {search.why_none_won(fix.candidates) or no_gain}."
        return
    new = words.count(len(result.edits), "new description")
    if result.verdict == "draft":
        estimate = words.estimate_among(each.client for each in result.routing)
        yield f"The {estimate} routes better with {new}. No agent has seen the change."
    else:
        if result.verdict == "confirmed":
            yield f"Routing is better with {new}: a paired test of fresh trials passes at 5%."
        else:
            yield f"With {new}, routing was better in fresh trials too, but these queries cannot prove it."
        yield f"Gain in held-out queries routed rightly: {search.gain_with_interval(fix.gain)}."
        yield from search.own_and_drafted(fix.gain)
        yield search.paired_test(fix.gain)
    if fix.resolved:
        yield f"No longer colliding: {words.some([' and '.join(pair) for pair in fix.resolved])}."
    if left := [" and ".join(pair) for pair in fix.pairs if pair not in fix.resolved]:
        yield f"Still colliding: {words.some(left)}."
    yield from map(routing.comparison_line, fix.comparisons)


def _fit_lines(result: CatalogResult, fit: Fit) -> Iterator[str]:
    if fit.status == "already_fits":
        yield "The catalog fits as it is."
    elif fit.status == "cannot_fit":
        shortest = f"At their shortest its entries take {fit.after:,} characters"
        yield f"The catalog cannot fit. {shortest}, and there is room for {fit.available:,}."
    elif fit.status == "not_shown":
        cut = words.some([each.skill for each in fit.still_cut])
        yield f"The catalog is within {fit.available:,} characters, but a client still cuts {cut}."
    else:
        yield from _shortened_lines(fit, kept=result.verdict == "kept")
    if fit.confirmed_by and fit.status in ("already_fits", "fits"):
        other = " other" if any(budget.hidden for budget in result.budgets) else ""
        yield f"Every{other} description was seen to be shown in full on {words.some(fit.confirmed_by)}."


def _routes_worse(fit: Fit) -> bool:
    return any(len(each.broke) > len(each.mended) for each in fit.comparisons)


def _shortened_lines(fit: Fit, *, kept: bool) -> Iterator[str]:
    """What matters most is how the shorter texts route against the present ones, so a loss is in the headline."""
    shorter = words.count(len(fit.shortened), "shorter description")
    sizes = f"{fit.after:,} characters, down from {fit.needed:,}, in a budget of {fit.available:,}"
    worse = _routes_worse(fit)
    if kept:
        why = "route worse" if worse else "were not shown to route as well"
        yield f"The descriptions stay, because the shorter ones {why}."
        yield f"The catalog would fit with {shorter}: {sizes}."
    else:
        yield f"The catalog fits with {shorter}{', but it routes worse' if worse else ''}: {sizes}."
    yield from map(routing.comparison_line, fit.comparisons)
    if not fit.comparisons:
        yield "Their routing was not measured."
    if len(fit.comparisons) > len(fit.confirmed_by):
        yield "Only an agent CLI cuts its listing, so elsewhere the originals were measured uncut."
    if not fit.confirmed_by:
        yield "No agent CLI has confirmed that they are shown."


def _fit(fit: Fit) -> Iterator[Block]:
    if fit.available:
        scale = max(fit.needed, fit.available)
        yield Meter("Today", fit.needed, fit.available, scale, detail=True)
        if fit.after != fit.needed:
            yield Meter("Shortest" if fit.remove else "After", fit.after, fit.available, scale, detail=True)
    if fit.remove:
        summary = f"Without {words.count(len(fit.remove), 'skill')}, the rest would fit at their shortest:"
        yield Details(summary, [Items([_removal(each) for each in fit.remove], Limit(_TOP, 50))], open=True, look="row")
    items = []
    for place, each in enumerate(sorted(fit.shortened, key=lambda each: -each.loss)):
        sizes = f" {len(each.before)} → {len(each.after)} characters, estimated loss {words.percent(each.loss)}"
        title = [Span(each.skill, "strong"), Span(sizes, "soft")]
        items.append(Details(title, common.changed_words(each.before, each.after), place < _OPEN, "row"))
    yield Items(items, Limit(page=200), detail=True)


def _removal(removal: Removal) -> Block:
    advice = f"Merge {removal.skill} into {removal.merge_with}" if removal.merge_with else f"Disable {removal.skill}"
    return Paragraph([advice, Span(f" ({removal.chars} characters)", "soft", brief="")])


# The findings


def _body(result: CatalogResult) -> Iterator[Block]:
    if result.fix and len(result.fix.candidates) > 1:
        yield Section("Candidates", _candidates(result.fix))
    if (change := result.fix or result.fit) and change.comparisons:
        caveat = "These queries chose the new descriptions, so they flatter them."
        blocks = [*routing.before_and_after(change.comparisons), *([Paragraph(caveat, "soft")] if result.fix else [])]
        yield Section("Routing before and after the change", blocks, detail=True)
    if result.newcomer:
        yield Section(f"If {result.newcomer.name} is installed", _newcomer(result.newcomer))
    yield from map(routing.section, result.routing)
    yield Section("Listing budget", _budgets(result.budgets), detail=not result.budgets)
    if result.clusters:
        clusters = [Paragraph([[Span(name, "info"), " "] for name in cluster]) for cluster in result.clusters]
        title = f"{words.count(len(clusters), 'cluster')} of competing skills"
        yield Section(title, [Items(clusters, Limit(page=200), fold_after=8)], detail=True)
    yield from _name_clashes(result)
    if pairs := [each for each in result.collisions if each.kind != "same_name"]:
        yield _pairs(result, pairs, words.short_path)
    notices = [each for each in result.notices if each.code not in search.SCOPE_CODES]
    if notices or result.broken:
        left_out = [Paragraph(f"Left out: {each.message}", "warn") for each in result.broken]
        yield Section("Notices", [Items(left_out, Limit(_TOP, 100)), Notices(notices)])


def _candidates(fix: Fix) -> Iterator[Block]:
    rows: list[list[Inline | TableCell]] = []
    for number, each in enumerate(fix.candidates, 1):
        texts: list[Block] = [Details(name, [Paragraph(text)]) for name, text in each.descriptions.items()]
        if each.taken:
            texts += [Paragraph("It sends these to the wrong skill:", "soft"), common.bullets(each.taken, 5)]
        names = Span("", brief=", ".join(each.descriptions)) if each.descriptions else "–"
        rows.append([str(number), TableCell(names, texts), *search.standing_cells(each, fix.candidates)])
    columns = [
        TableColumn("#", "number"),
        TableColumn("Rewrites", "prose"),
        *search.standing_columns(fix.split, fix.candidates),
    ]
    yield DataTable(columns, rows)
    guards = f" A winner may break none of {words.queries(fix.guards)} that guard the skills." if fix.guards else ""
    yield from search.legend(fix.candidates, f"Scores are the share of queries routed rightly.{guards}")
    if fix.drafts:
        yield Paragraph(search.drafts_line(fix.drafts), "soft")
    yield from search.footnotes(fix.candidates)


def _newcomer(newcomer: Newcomer) -> Iterator[Block]:
    if newcomer.replaces:
        yield Paragraph(f"It takes the place of {words.short_path(newcomer.replaces)}.")
    yield from (Paragraph(routing.comparison_line(each)) for each in newcomer.comparisons)
    if not newcomer.comparisons:
        yield Paragraph("Routing was not measured, so there is only the screen's suspicion to go on.")
    if newcomer.crowded_out:
        yield Paragraph(["It crowds these out of the listing: ", _names(newcomer.crowded_out), "."], "bad")
    yield from routing.before_and_after(newcomer.comparisons)


def _budgets(budgets: Sequence[ListingBudget]) -> Iterator[Block]:
    if not budgets:
        next_step = advice("To see who is cut, name an agent CLI with --client or pass --budget CHARS.")
        yield Paragraph(f"Not known. {next_step}", "soft")
    for budget in budgets:
        yield Paragraph(_budget_line(budget))
        if budget.available:
            yield Meter("Today", budget.needed, budget.available, max(budget.needed, budget.available))
        if budget.cut:
            yield Paragraph(["Cut: ", _names([each.skill for each in budget.cut]), "."])
        causes = dict.fromkeys(each.cause for each in budget.cut if each.cause)
        hidden = (f"Not shown, whatever the room: {each.skill}. {each.cause}" for each in budget.hidden)
        for lines in (causes, hidden):
            yield Items([Paragraph(line, "soft") for line in lines], Limit(_TOP, 20))


def _budget_line(budget: ListingBudget) -> str:
    needs = f"The catalog needs {budget.needed:,} characters"
    if budget.available is None:
        return f"{needs}, and {budget.client.label if budget.client else 'the listing'} has room for all of it."
    if budget.client is None:
        state = f"{words.count(len(budget.cut), 'skill')} would be cut, in order of name" if budget.cut else "it fits"
        return f"{needs} of a budget of {budget.available:,}: {state}."
    cut = words.count(len(budget.cut), "skill is", "skills are")
    return f"{needs}, and {budget.client.label} has room for about {budget.available:,}: {cut} cut today."


def _names(names: Sequence[str]) -> Span:
    return Span(words.some(names, 40), brief=words.some(names, _TOP))


def _name_clashes(result: CatalogResult) -> Iterator[Block]:
    """These have a list of their own, because a large catalog has enough of them to hide every other pair."""
    by_name: dict[str, list[CatalogEntry]] = defaultdict(list)
    for entry in result.entries:
        by_name[entry.name.casefold()].append(entry)
    pairs = {each.skills[0].casefold(): each for each in result.collisions if each.kind == "same_name"}
    clashes = {name: entries for name, entries in by_name.items() if len(entries) > 1}
    items = []
    for name, entries in clashes.items():
        status: Inline = ["  ", _status(pairs[name])] if name in pairs and not pairs[name].is_open else []
        copies = [Paragraph([words.short_path(e.path), Span(f"\n{e.description}", "soft", brief="")]) for e in entries]
        summary: Inline = [Span(name, "strong"), status]
        items.append(Details(summary, [Items(copies, Limit(3, 6))], len(clashes) <= _OPEN, "row"))
    if items:
        title = f"{words.count(len(items), 'name is', 'names are')} used twice or more"
        remark = Paragraph("A client may list only one skill of each name.", "soft")
        yield Section(title, [remark, Items(items, Limit(3, 200), fold_after=_OPEN)], detail=not pairs)


def _pairs(result: CatalogResult, pairs: Sequence[Collision], path_of: Callable[[Path], str]) -> Section:
    descriptions: dict[Path, str] = defaultdict(str, {entry.path: entry.description for entry in result.entries})
    places = {entry.path: str(place) for place, entry in enumerate(result.entries)}
    items, seen = [], set()
    for place, pair in enumerate(sorted(pairs, key=lambda each: not each.is_open)):
        merge: Inline = [" ", Span("merge?", "info", brief="")] if pair.merge else []
        summary: Inline = [f"{pair.score:.2f}  ", Span(" and ".join(pair.skills), "strong"), "  ", _status(pair), merge]
        blocks = _pair(pair, [descriptions[path] for path in pair.paths], path_of)
        key = " ".join(places[path] for path in pair.paths if path in places)
        # Copies of a skill repeat each of its pairs, and the terminal has room for one.
        items.append(Details(summary, blocks, place < _OPEN and pair.is_open, "row", key, detail=pair.skills in seen))
        seen.add(pair.skills)
    remark = Paragraph("Shared phrases are marked.", "soft", detail=True)
    return Section("Competing pairs, worst first", [remark, Items(items, Limit(_TOP, 300), fold_after=30)])


def _status(pair: Collision) -> Span:
    return _STATUSES["accepted" if pair.accepted else pair.status]


def _pair(pair: Collision, descriptions: Sequence[str], path_of: Callable[[Path], str]) -> Iterator[Block]:
    yield Paragraph(pair.reason)
    if pair.merge:
        yield Paragraph([Span("Consider merging them.", "strong"), f" {pair.merge}"])
    columns = (
        [Heading([name, Span(f"  {path_of(path)}", "soft")]), Paragraph(_marked(text, pair.phrases))]
        for name, path, text in zip(pair.skills, pair.paths, descriptions, strict=True)
    )
    yield SideBySide(columns, detail=True)
    if pair.queries:
        yield Details(f"{words.queries(len(pair.queries))} in dispute", [common.bullets(pair.queries, 50)], detail=True)


def _marked(text: str, phrases: Sequence[str]) -> Inline:
    text = " ".join(text.split())
    if not phrases:
        return text
    choices = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    # Only Latin letters mark the edge of a word, since some scripts have no spaces.
    pieces = re.split(f"(?<![a-z])({choices})(?![a-z])", text, flags=re.IGNORECASE)
    return [Span(piece, "mark") if place % 2 else piece for place, piece in enumerate(pieces)]


# The next step


def _next_step(result: CatalogResult) -> str:
    run_dir = result.run_dir or "RUN_DIR"
    if result.partial:
        first = "Fix what failed, and run" if result.partial.exit_code == MeasureError.exit_code else "Run"
        return f"{first} the same command again to go on. Finished trials are saved."
    if result.applied:
        return f"The new descriptions are written. To take them back: {words.command('apply', run_dir, '--undo')}"
    if result.edits and result.fit and _routes_worse(result.fit):
        take = words.command("apply", run_dir)
        return f"Read the queries that the cuts break, in the report. To take the cuts all the same: {take}"
    if result.edits:
        return f"Read the new descriptions in the report, and write them all: {words.command('apply', run_dir)}"
    if _fell_short(result):
        return "Fix what failed, and run the same command again. Finished trials are saved."
    if result.fix and search.is_undecided(result.fix.candidates):
        return search.AFTER_UNDECIDED
    if result.fit and result.fit.status != "already_fits":
        return _after_fit(result, result.fit)
    return _after_routing(result)


def _fell_short(result: CatalogResult) -> bool:
    """Whether a client failed, or the writer did and left nothing to measure."""
    no_writer = any(each.code == "writer_unusable" for each in result.notices)
    no_rewrite = result.fix is not None and len(result.fix.candidates) == 1
    return any(each.error for each in result.routing) or (no_writer and (no_rewrite or not result.routing))


def _after_fit(result: CatalogResult, fit: Fit) -> str:
    if fit.status == "cannot_fit":
        return "Disable or merge those skills, or raise the client's budget, and run the same command again."
    if fit.status == "not_shown":
        return "Run again with a lower --budget, or with none, so that the client's own is used."
    draft = _again(result, "--fit", "--budget", str(fit.available), "--client", "offline")
    return f"Disable some skills so that less must be cut. To take the cuts anyway, as a draft: {draft}"


def _after_routing(result: CatalogResult) -> str:
    agents = [each.client.label for each in result.routing if each.client.paid]
    if any(budget.cut for budget in result.budgets):
        return "Add --fit to the same command, to shorten descriptions until all are shown."
    if not result.open_collisions:
        return _with_no_collision(result) if agents else f"See what an agent does: {_again(result, *_ON_AN_AGENT)}"
    if any(each.status == "observed" for each in result.open_collisions):
        accept = "If a pair is meant to overlap, pass --accept NAME,NAME."
        if result.fix:
            return f"Merge the skills that do one job, add queries, or try more --iterations. {accept}"
        return f"Add --fix to the same command, to rewrite the colliding descriptions. {accept}"
    if all(each.kind == "same_name" for each in result.open_collisions):
        return "Rename or remove one skill of each name."
    client = ("--client", agents[0]) if agents else _ON_AN_AGENT
    if result.selection.pair:
        return f"Test it on an agent: {_again(result, *client)}"
    pairs = str(min(len(result.open_collisions), 5))
    return f"Test the worst pairs on an agent: {_again(result, *client, '--pairs', pairs)}"


def _with_no_collision(result: CatalogResult) -> str:
    """A skill can still miss its own queries, or load for those that belong to no skill."""
    accepted = {name for each in result.collisions if each.accepted for name in each.skills}
    paths = {each.name: each.path for each in result.entries if each.installed and each.name not in accepted}
    rows = (row for each in result.routing if each.client.paid for row in each.by_skill if row.skill in paths)
    worst = max(rows, key=lambda row: row.fn + row.fp, default=None)
    if not worst or not worst.fn + worst.fp:
        is_part = result.selection.pair or result.selection.pairs or any(x.code == "sampled" for x in result.notices)
        return "Nothing to mend among the queries that were run." if is_part else "Nothing to mend."
    neighbours = (word for folder in result.dirs for word in ("--catalog", folder))
    command = words.command(
        "optimize", paths[worst.skill], *neighbours, *_central_flags(result), *setup_flags(result.setup)
    )
    return f"No collision is open, but {worst.skill} gets {words.queries(worst.fn + worst.fp)} wrong: {command}"


def _again(result: CatalogResult, *flags: str) -> str:
    newcomer = ("--add", result.newcomer.path) if result.newcomer else ()
    chosen, dirs = result.selection, () if result.selection.installed else result.dirs
    named: list[tuple[str, str | Path]] = [
        *(("--pair", ",".join(pair)) for pair in chosen.pair),
        *((flag, str(value)) for flag, value in (("--sample", chosen.sample), ("--seed", chosen.seed)) if value),
    ]
    same = *tree_flags(chosen), *chain(*named), *setup_flags(result.setup)
    return words.command("catalog", *dirs, *newcomer, *same, *flags)


def _central_flags(result: CatalogResult) -> list[str | Path]:
    """For one skill, a file that is named would take the place of its own set, so only folders and globs are passed."""
    central = tuple(path for path in result.selection.queries if not path.is_file())
    return query_flags(result.selection.model_copy(update={"queries": central}))
